package webhook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
)

// source is a template's text. A table stands for its JSON.
type source string

func (s *source) UnmarshalJSON(text []byte) error {
	*s = source(guest.Parse(string(text)).String())
	return nil
}

// A template is text with ${field} and ${field:LIMIT} in it. An empty one sends the event.
type template struct {
	parts []part
	// tail follows the last field.
	tail string
}

type part struct {
	before, field string
	// limit is in characters, and zero for none.
	limit  int
	escape escaping
}

type escaping int

const (
	plain escaping = iota
	jsonValue
	jsonString
	form
	markup
)

func escapingFor(contentType string) (escaping, error) {
	media, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	media = strings.TrimSpace(media)
	switch {
	case strings.HasSuffix(media, "json"):
		return jsonValue, nil
	case media == "application/x-www-form-urlencoded":
		return form, nil
	case strings.HasSuffix(media, "xml") || media == "text/html":
		return markup, nil
	case media == "text/plain" || media == "text/markdown":
		return plain, nil
	}
	return 0, fmt.Errorf("cannot escape text for %q: use a JSON, form, XML, HTML or text/plain content_type",
		contentType)
}

func parseTemplate(text, contentType string) (*template, error) {
	if text == "" {
		return nil, nil
	}
	escape, err := escapingFor(contentType)
	if err != nil {
		return nil, err
	}
	t := &template{}
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			break
		}
		inside, rest, closed := strings.Cut(after, "}")
		if !closed {
			return nil, errors.New("a ${ has no closing }")
		}
		escape = escape.after(before)
		p := part{before: before, escape: escape}
		field, limit, limited := strings.Cut(inside, ":")
		p.limit, _ = strconv.Atoi(limit)
		if limited && p.limit < 1 {
			return nil, fmt.Errorf("${%s}: want a number of characters after the colon", inside)
		}
		if err := kit.CheckField(field); err != nil {
			return nil, err
		}
		p.field = field
		t.parts = append(t.parts, p)
		text = rest
	}
	t.tail = text
	if isJSON := escape == jsonValue || escape == jsonString; isJSON &&
		!json.Valid([]byte(t.render(guest.NewEvent("{}"), false))) {
		return nil, errors.New(`it is not JSON: write it as a table, such as { text = "${assistant_message}" }, ` +
			`or set content_type = "text/plain"`)
	}
	return t, nil
}

// after follows JSON text into and out of its strings.
func (e escaping) after(text string) escaping {
	for i := 0; i < len(text); i++ {
		switch {
		case e == jsonString && text[i] == '\\':
			i++
		case e == jsonString && text[i] == '"':
			e = jsonValue
		case e == jsonValue && text[i] == '"':
			e = jsonString
		}
	}
	return e
}

// render fills the template. secrets says that the engine will look for {{NAME}} in the result.
func (t *template) render(e *guest.Event, secrets bool) string {
	if t == nil {
		return e.JSON().Raw()
	}
	var body strings.Builder
	for _, p := range t.parts {
		body.WriteString(p.before)
		body.WriteString(p.fill(kit.Field(e, p.field), secrets))
	}
	body.WriteString(t.tail)
	return body.String()
}

func (p part) fill(value guest.Value, secrets bool) string {
	text, brace := shorten(value.String(), p.limit), ""
	switch p.escape {
	case jsonValue:
		if value.IsString() {
			value = guest.Text(text)
		}
		return cmp.Or(value.Raw(), "null")
	case form:
		return percentEncode(text)
	case jsonString:
		quoted := guest.Text(text).Raw()
		text, brace = quoted[1:len(quoted)-1], `\u007b`
	case markup:
		text = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;").Replace(text)
		brace = "&#123;"
	case plain:
		brace = "\u200b{\u200b" // plain text has no escapes, so zero-width spaces do
	}
	// The engine never fills a placeholder that is whole in the event. One that is put together
	// here would need braces that end this text, or join one of the template's own.
	if secrets && (strings.HasSuffix(text, "{") || strings.HasSuffix(p.before, "{")) {
		return strings.ReplaceAll(text, "{", brace)
	}
	return text
}

// shorten cuts text to limit characters, the last of which is then an ellipsis. The engine's
// marks are not counted and stay whole, since it takes them off again.
func shorten(text string, limit int) string {
	if limit == 0 {
		return text
	}
	count, last, markEnd := 0, 0, 0
	for i := range text {
		if strings.HasPrefix(text[i:], abi.LiteralMark) {
			markEnd = i + len(abi.LiteralMark)
		}
		if i < markEnd {
			continue
		}
		count++
		if count > limit {
			return text[:last] + "…"
		}
		last = i
	}
	return text
}

// percentEncode stands in for net/url, which would add its address parsers to every start.
func percentEncode(text string) string {
	const hex = "0123456789ABCDEF"
	out := make([]byte, 0, len(text))
	for _, c := range []byte(text) {
		if c|0x20-'a' < 26 || c-'0' < 10 || c == '-' || c == '_' || c == '.' {
			out = append(out, c)
		} else {
			out = append(out, '%', hex[c>>4], hex[c&15])
		}
	}
	return string(out)
}
