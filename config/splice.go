package config

import (
	"iter"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/wasmhooks/wasmhooks/internal/base/tomlscan"
)

// These change TOML that has parsed, and keep its comments and layout. Lines count from one.

func quote(value string) string {
	literal, _ := toml.Marshal(value) // a string always encodes
	return string(literal)
}

func lineEnd(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}

// lineStart returns the offset of a line, or the end of the text.
func lineStart(text string, line int) (offset int) {
	for each := range strings.Lines(text) {
		line--
		if line <= 0 {
			break
		}
		offset += len(each)
	}
	return offset
}

// indentAt returns the white space that starts the line with this offset.
func indentAt(text string, offset int) string {
	line := text[strings.LastIndex(text[:offset], "\n")+1:]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// insertLine adds a statement after a line, indented like it.
func insertLine(text string, after int, statement string) string {
	statement = indentAt(text, lineStart(text, after)) + statement
	at := lineStart(text, after+1)
	if !strings.HasSuffix(text[:at], "\n") {
		return text + lineEnd(text) + statement
	}
	return text[:at] + statement + lineEnd(text) + text[at:]
}

// afterHeading returns the offset past a byte order mark, and past opening comments that a blank line
// parts from the rest.
func afterHeading(text string) int {
	rest := strings.TrimPrefix(text, "\ufeff")
	start := len(text) - len(rest)
	offset := start
	for line := range strings.Lines(rest) {
		offset += len(line)
		switch words := strings.TrimSpace(line); {
		case words == "" && strings.HasSuffix(line, "\n"):
			return offset
		case !strings.HasPrefix(words, "#"):
			return start
		}
	}
	return start
}

// tokens yields the span of each string from an offset on, and of each other byte outside comments.
func tokens(text string, from int) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for start, end := from, 0; start < len(text); start = end {
			end = start + 1
			switch text[start] {
			case '#':
				comment, _, _ := strings.Cut(text[start:], "\n")
				end = start + len(comment)
				continue
			case '"', '\'':
				end = start + tomlscan.StringLength(text[start:])
			}
			if !yield(start, end) {
				return
			}
		}
	}
}

// findString returns the span of the first string with this value, from a statement's line on, or zeros.
func findString(text string, line int, value string) (start, end int) {
	for start, end := range tokens(text, lineStart(text, line)) {
		var found struct{ Value string }
		isString := end-start > 1 && toml.Unmarshal([]byte("Value = "+text[start:end]), &found) == nil
		if isString && found.Value == value {
			return start, end
		}
	}
	return 0, 0
}

func replaceString(text string, line int, old, value string) string {
	start, end := findString(text, line, old)
	if end == 0 {
		return text
	}
	return text[:start] + quote(value) + text[end:]
}

// listEnd looks at the list of strings in the statement at from. last is where its last item ends, or
// zero, and hasComma says that a comma follows that.
func listEnd(text string, from int) (last, closing int, hasComma bool) {
	for start, end := range tokens(text, from) {
		switch text[start] {
		case '[':
			last = 0 // the key may be a string too
		case '"', '\'':
			last, hasComma = end, false
		case ',':
			hasComma = true
		case ']':
			return last, start, hasComma
		}
	}
	return 0, len(text), false
}
