package config

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// lines maps the path of each key in a file to its line. The TOML library keeps only the last
// place of a key that several [[hook]] entries have.
type lines map[string]int

// of returns the line of path, or of the nearest table around it.
func (l lines) of(path []string) int {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if line, ok := l[toml.Key(path).String()]; ok {
			return line
		}
	}
	return 0
}

// indexLines takes a text that has parsed, and parses each statement again by itself.
func indexLines(text string) lines {
	index := lines{}
	lengths := map[string]int{} // of the arrays of tables so far
	var table []string
	for line, statement := range statements(text) {
		meta, err := toml.Decode(statement, &map[string]any{})
		if err != nil || len(meta.Keys()) == 0 {
			continue
		}
		keys := meta.Keys()
		if header := strings.TrimSpace(statement); header[0] == '[' {
			table = nil
			for i, part := range keys[0] {
				table = append(table, part)
				name := toml.Key(table).String()
				if i == len(keys[0])-1 && strings.HasPrefix(header, "[[") {
					lengths[name]++
				}
				if length := lengths[name]; length > 0 {
					table = append(table, strconv.Itoa(length-1))
				}
			}
			keys = []toml.Key{nil}
		}
		for _, key := range keys {
			path := toml.Key(slices.Concat(table, key))
			for ; len(path) > 0 && index[path.String()] == 0; path = path[:len(path)-1] {
				index[path.String()] = line
			}
		}
	}
	return index
}

// statements splits TOML at the line ends that are outside strings and brackets.
func statements(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		line, start := 1, 0
		for i, depth := range structure(text) {
			if text[i] != '\n' || depth > 0 {
				continue
			}
			if !yield(line, text[start:i]) {
				return
			}
			line += strings.Count(text[start:i+1], "\n")
			start = i + 1
		}
		yield(line, text[start:])
	}
}

// tooDeep returns the line at which brackets and dotted keys nest beyond maxNesting, or zero.
// The TOML library's time and memory grow with the square of the depth.
func tooDeep(text string) int {
	var dots [maxNesting + 1]int // in the key or value at hand, for each open bracket
	total := 0
	for i, depth := range structure(text) {
		level := min(max(depth, 0), maxNesting)
		switch text[i] {
		case '.':
			dots[level]++
			total++
		case ',', '\n':
			for ; level <= maxNesting; level++ {
				total -= dots[level]
				dots[level] = 0
			}
		}
		if depth+total > maxNesting {
			return 1 + strings.Count(text[:i], "\n")
		}
	}
	return 0
}

// structure yields the offset and bracket depth of each byte outside strings and comments.
func structure(text string) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for i, depth := 0, 0; i < len(text); i++ {
			switch text[i] {
			case '[', '{':
				depth++
			case ']', '}':
				depth--
			case '#':
				comment, _, _ := strings.Cut(text[i:], "\n")
				i += len(comment) - 1
				continue
			case '"', '\'':
				i += stringLength(text[i:]) - 1
				continue
			}
			if !yield(i, depth) {
				return
			}
		}
	}
}

// stringLength measures the TOML string at the start of text, with its quotes.
func stringLength(text string) int {
	quote := text[:1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(text, triple) {
		quote = triple
	}
	for i := len(quote); i < len(text); i++ {
		if text[i] == '\\' && quote[0] == '"' {
			i++
		} else if strings.HasPrefix(text[i:], quote) {
			end := i + len(quote)
			for len(quote) == 3 && end < len(text) && text[end] == quote[0] {
				end++ // quotes just before the closing three belong to the string
			}
			return end
		}
	}
	return len(text)
}
