package console

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

// maxTextBytes is the most of one text that a page shows unasked.
const maxTextBytes = 16 << 10

// text shows other people's text. It spells out and marks each character that would be invisible, pass for
// a space, or reorder its neighbours, so that what a person reads is what would run.
func text(s string) g.Node {
	var nodes g.Group
	for {
		start := strings.IndexFunc(s, invisible)
		if start < 0 {
			return append(nodes, g.Text(s))
		}
		rest := strings.TrimLeftFunc(s[start:], invisible)
		spelled := strings.Trim(strconv.QuoteToASCII(s[start:len(s)-len(rest)]), `"`)
		nodes = append(nodes, g.Text(s[:start]), h.Mark(g.Text(spelled)))
		s = rest
	}
}

func invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return unicode.IsControl(r) && r != '\n' && r != '\t'
	}
	return !unicode.IsPrint(r) || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// escapedJSON is for a field that a person edits, in which nothing can be marked. The JSON means the same.
func escapedJSON(s string) string {
	var out strings.Builder
	for _, r := range s {
		if r < utf8.RuneSelf || !invisible(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// excerpt masks text and fits it on one line.
func excerpt(s string, most int) string { return records.Excerpt(s, most) }

// line is an excerpt for a list.
func line(s string) g.Node { return text(excerpt(s, 200)) }

// prose is for text that is stored with its secrets, or may be long.
func prose(s string) g.Node {
	if s == "" {
		return nil
	}
	return h.Span(h.Class("prose"), text(clip.Ends(mask.Masker{}.Text(s), maxTextBytes)))
}

func code(s string) g.Node {
	if s == "" {
		return nil
	}
	return h.Code(text(s))
}

func maskedCode(s string) g.Node { return h.Code(prose(s)) }

// plain is [text], or nil if there is none.
func plain(s string) g.Node { return g.If(s != "", text(s)) }

func capital(words string) string {
	first, length := utf8.DecodeRuneInString(words)
	return string(unicode.ToUpper(first)) + words[length:]
}

// sentence makes one of an error's message.
func sentence(message string) string { return capital(strings.TrimSuffix(message, ".") + ".") }

func number[N int | int64](n N) string { return humanize.Comma(int64(n)) }

func numeral[N int | int64](n N) g.Node { return g.Text(number(n)) }

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func micros(n int64) string {
	if n < 1000 {
		return fmt.Sprint(n, " µs")
	}
	return humanize.CommafWithDigits(float64(n)/1000, 1) + " ms"
}

func moment(t time.Time) g.Node {
	if t.IsZero() {
		return nil
	}
	layout := "Jan 2, 15:04:05"
	if t.Local().Year() != time.Now().Year() {
		layout = "Jan 2 2006, 15:04"
	}
	return h.Time(h.DateTime(t.UTC().Format(time.RFC3339)), g.Text(t.Local().Format(layout)))
}
