package shell

import (
	"io"
	"reflect"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// parse reads text as Bash, or else as zsh, which agents get on macOS.
func (w *walker) parse(text string) *syntax.File {
	file, err := w.parseAs(bash, text)
	if err == nil {
		return file
	}
	file, zshErr := w.parseAs(syntax.LangZsh, text)
	for i := 0; zshErr != nil && i < len(zshRewrites) && len(text) < longScript; i++ {
		text = strings.NewReplacer(zshRewrites[i]...).Replace(text)
		file, zshErr = w.parseAs(syntax.LangZsh, text)
	}
	if zshErr != nil {
		w.abort(err)
	}
	return file
}

func (w *walker) parseAs(language syntax.LangVariant, text string) (*syntax.File, error) {
	w.spend(parserCost + len(text))
	parser, _ := idleParsers.Get().(*syntax.Parser)
	if parser == nil {
		parser = syntax.NewParser()
	}
	syntax.Variant(language)(parser)
	input := &source{budget: &w.budget, parser: reflect.ValueOf(parser).Elem(), text: text}
	file, err := parser.Parse(input, "")
	input.budget = nil // an idle parser keeps its input, which must not keep the whole analysis
	if err != nil {
		return nil, err
	}
	if len(text) < shortScript { // a parser keeps its last tree
		idleParsers.Put(parser)
	}
	return file, nil
}

var idleParsers sync.Pool

const (
	bash = syntax.LangBash
	// parserCost is the work of setting a parser up.
	parserCost  = 256
	shortScript = 1 << 10
	// stackBytes is about the most stack that the parser takes for a level of brackets.
	stackBytes = 2 << 10
	// longScript is the size from which a script is probably a here-document.
	longScript = 32 << 10
)

// source gives the parser its text, and pays for the tree as it grows. The parser has no limit on
// memory, and a tree can be a hundred times its text, while a here-document of any size is one node.
// Only a private field of the parser tells these apart. TestLargeDocuments fails if it changes.
type source struct {
	*budget
	parser reflect.Value
	text   string
	// The parser has text[:end], and the nodes of text[:paid] are paid for.
	paid, end int
}

func (s *source) Read(p []byte) (int, error) {
	chunk := s.text[s.paid:s.end]
	if len(s.text) > len(p) {
		inLiteral := min(len(chunk), s.parser.FieldByName("litBs").Len())
		chunk = chunk[:len(chunk)-inLiteral]
	}
	s.Memory += stackBytes * (strings.Count(chunk, "(") + strings.Count(chunk, "["))
	s.keep(tokens(chunk))
	s.spend(stepCost)
	next := s.text[s.end:min(len(s.text), s.end+len(p))]
	if next == "" {
		s.paid = s.end
		return 0, io.EOF
	}
	if s.end > longScript {
		// Stop where a literal may end, while the parser still shows its length.
		if i := strings.IndexAny(next[1:], "$`"); i >= 0 {
			next = next[:1+i]
		}
	}
	s.paid = s.end
	s.end += len(next)
	return copy(p, next), nil
}

// tokens counts the characters that may start a node.
func tokens(text string) (count int) {
	var previous byte
	for i := range len(text) {
		c := text[i]
		if !isWordByte(c) && (c != previous || c > ' ') {
			count++
		}
		previous = c
	}
	return count
}

func isWordByte(c byte) bool { return c|0x20-'a' < 26 || c-'0' < 10 || c == '_' || c >= 0x80 }
