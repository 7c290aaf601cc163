// Package jsonscan checks that a JSON object has only one reading, and finds its members, in a
// single pass that does not allocate. Parsers disagree about repeated keys and letter case, so
// without this a policy and a tool could see different inputs.
package jsonscan

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// MaxDepth is how deeply objects and arrays may nest.
const MaxDepth = 256

// Member is a key of the outermost object, decoded, and its value as written.
type Member struct {
	Key, Value []byte
}

// Object checks data and appends its members to members. No object may repeat a key. In the
// outermost one, and in its member named folded, keys must also differ in more than case.
func Object(data []byte, folded string, members []Member) ([]Member, error) {
	return SmallObject(data, folded, members, len(data))
}

// SmallObject is [Object] for data that may hold only so many values, at all depths together.
func SmallObject(data []byte, folded string, members []Member, maxValues int) ([]Member, error) {
	s := scanner{data: data, folded: folded, maxValues: maxValues}
	return s.document(members)
}

// Members is [Object] for data whose inner objects may repeat their keys.
func Members(data []byte) ([]Member, error) {
	s := scanner{data: data, maxValues: len(data), innerRepeats: true}
	return s.document(nil)
}

func (s *scanner) document(members []Member) ([]Member, error) {
	at := s.space(0)
	if s.byteAt(at) != '{' {
		return nil, fmt.Errorf("expected a JSON object, found %s", s.found(at))
	}
	at, members = s.object(at, 1, true, members)
	if at >= 0 && s.space(at) < len(s.data) {
		s.unexpected(s.space(at), "the end")
	}
	return members, s.err
}

// Text decodes a checked value if it is a string. The result may share value's memory.
func Text(value []byte) ([]byte, bool) {
	if len(value) < 2 || value[0] != '"' {
		return nil, false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1], true
	}
	var text string
	err := json.Unmarshal(value, &text)
	return []byte(text), err == nil
}

// scanner's methods take a position and return the one after what they read, or -1 with err set.
type scanner struct {
	data   []byte
	folded string
	err    error

	values, maxValues int
	innerRepeats      bool
}

// object reads short plain strings and tight punctuation in line, since an event is mostly those
// and this is all that one which matches no hook costs.
func (s *scanner) object(at, depth int, fold bool, members []Member) (int, []Member) {
	data := s.data
	var keys keySet
	at = s.space(at + 1)
	if s.byteAt(at) == '}' {
		return at + 1, members
	}
	for {
		s.values++
		if s.values > s.maxValues {
			return s.tooMany(at), nil
		}
		at = s.seek(at, '"')
		if s.byteAt(at) != '"' {
			return s.unexpected(at, "a key"), nil
		}
		end := plainRun(data, at+1)
		key, unusual := data[at+1:end], s.byteAt(end) != '"'
		end++
		if unusual {
			end = s.text(end - 1)
			if end < 0 {
				return end, nil
			}
			key, _ = Text(data[at:end])
		}
		if unusual || !keys.addIfPlainlyNew(key) {
			if earlier, repeated := keys.add(key, fold); repeated && (depth == 1 || !s.innerRepeats) {
				return s.repeated(at, earlier, key), nil
			}
		}
		at = s.seek(end, ':')
		if s.byteAt(at) != ':' {
			return s.unexpected(at, `":"`), nil
		}
		at = s.seek(at+1, '"')
		if s.byteAt(at) != '"' {
			end = s.value(at, depth, depth == 1 && string(key) == s.folded)
		} else if plain := plainRun(data, at+1); s.byteAt(plain) == '"' {
			end = plain + 1
		} else {
			end = s.text(plain)
		}
		if end < 0 {
			return end, nil
		}
		if depth == 1 {
			members = append(members, Member{key, data[at:end]})
		}
		at = s.seek(end, ',')
		switch s.byteAt(at) {
		case ',':
			at++
		case '}':
			return at + 1, members
		default:
			return s.unexpected(at, `"," or "}"`), nil
		}
	}
}

// seek is space for a place where the likely byte is known.
func (s *scanner) seek(at int, likely byte) int {
	if s.byteAt(at) == likely {
		return at
	}
	return s.space(at)
}

func (s *scanner) array(at, depth int) int {
	at = s.space(at + 1)
	if s.byteAt(at) == ']' {
		return at + 1
	}
	for {
		s.values++
		if s.values > s.maxValues {
			return s.tooMany(at)
		}
		at = s.value(at, depth, false)
		if at < 0 {
			return at
		}
		at = s.space(at)
		switch s.byteAt(at) {
		case ',':
			at = s.space(at + 1)
		case ']':
			return at + 1
		default:
			return s.unexpected(at, `"," or "]"`)
		}
	}
}

func (s *scanner) value(at, depth int, fold bool) int {
	first := s.byteAt(at)
	switch {
	case first == '"':
		return s.text(at + 1)
	case first != '{' && first != '[':
		return s.scalar(at)
	case depth == MaxDepth:
		return s.fail(at, fmt.Sprintf("nesting past the limit of %d levels", MaxDepth))
	case first == '[':
		return s.array(at, depth+1)
	}
	end, _ := s.object(at, depth+1, fold, nil)
	return end
}

func (s *scanner) scalar(at int) int {
	for _, word := range [...]string{"true", "false", "null"} {
		if len(s.data)-at >= len(word) && string(s.data[at:at+len(word)]) == word {
			return at + len(word)
		}
	}
	end := at
	if s.byteAt(end) == '-' {
		end++
	}
	if s.byteAt(end) == '0' {
		end++
	} else {
		end = s.digits(end, "a value")
	}
	if end >= 0 && s.byteAt(end) == '.' {
		end = s.digits(end+1, "a digit")
	}
	if end >= 0 && s.byteAt(end)|0x20 == 'e' {
		end++
		if s.byteAt(end) == '+' || s.byteAt(end) == '-' {
			end++
		}
		end = s.digits(end, "a digit")
	}
	return end
}

func (s *scanner) digits(at int, want string) int {
	end := at
	for s.byteAt(end)-'0' < 10 {
		end++
	}
	if end == at {
		return s.unexpected(at, want)
	}
	return end
}

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
	shortRun = 256
)

// plainRun skips ASCII that needs no escape, eight bytes at a time. It may stop early: in the
// last seven bytes of data, or after shortRun.
func plainRun(data []byte, at int) int {
	for end := min(len(data), at+shortRun); at+8 <= end; at += 8 {
		word := binary.LittleEndian.Uint64(data[at : at+8])
		quotes, backslashes := (word^(lowBits*'"'))-lowBits, (word^(lowBits*'\\'))-lowBits
		special := (quotes | backslashes | (word - lowBits*' ') | word) & highBits
		if special != 0 {
			return at + bits.TrailingZeros64(special)>>3
		}
	}
	return at
}

// longRun is plainRun for text that has been plain for a while, where the processor's vector
// search pays. It may stop up to 63 bytes early.
func longRun(data []byte, at int) int {
	const window = 4 << 10
	for {
		run := data[at:min(len(data), at+window)]
		for _, stop := range [...]byte{'\\', '"'} {
			if i := bytes.IndexByte(run, stop); i >= 0 {
				run = run[:i]
			}
		}
		start := at
		for ; len(run) >= 64 && printable((*[64]byte)(run)); run = run[64:] {
			at += 64
		}
		if at-start < window {
			return at
		}
	}
}

// printable reports whether b is ASCII without control characters.
func printable(b *[64]byte) bool {
	odd := func(at int) uint64 {
		word := binary.LittleEndian.Uint64(b[at:])
		return (word - lowBits*' ') | word
	}
	return (odd(0)|odd(8)|odd(16)|odd(24)|odd(32)|odd(40)|odd(48)|odd(56))&highBits == 0
}

// text reads the rest of a string.
func (s *scanner) text(at int) int {
	data := s.data
	for {
		start := at
		at = plainRun(data, at)
		if at-start == shortRun {
			at = plainRun(data, longRun(data, at))
		}
		if at >= len(data) {
			return s.unexpected(len(data), "the end of a string")
		}
		switch c := data[at]; {
		case c == '"':
			return at + 1
		case c == '\\':
			at = s.escape(at)
			if at < 0 {
				return at
			}
		case c < ' ':
			return s.fail(at, "an unescaped control character in a string")
		case c < utf8.RuneSelf:
			at++
		default:
			for s.byteAt(at) >= utf8.RuneSelf {
				_, size := utf8.DecodeRune(data[at:])
				if size == 1 {
					return s.fail(at, "text that is not UTF-8")
				}
				at += size
			}
		}
	}
}

func (s *scanner) escape(at int) int {
	switch s.byteAt(at + 1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return at + 2
	case 'u':
		end := at + 2
		for end < at+6 && (s.byteAt(end)-'0' < 10 || s.byteAt(end)|0x20-'a' < 6) {
			end++
		}
		if end == at+6 {
			return end
		}
	}
	return s.fail(at, "a bad escape in a string")
}

func (s *scanner) space(at int) int {
	for at < len(s.data) {
		if c := s.data[at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			break
		}
		at++
	}
	return at
}

func (s *scanner) byteAt(at int) byte {
	if uint(at) < uint(len(s.data)) {
		return s.data[at]
	}
	return 0
}

func (s *scanner) repeated(at int, earlier, key []byte) int {
	if bytes.Equal(earlier, key) {
		return s.fail(at, fmt.Sprintf("the key %.64q is given twice", key))
	}
	return s.fail(at, fmt.Sprintf("the key %.64q is given twice, also as %.64q", earlier, key))
}

func (s *scanner) tooMany(at int) int {
	return s.fail(at, fmt.Sprintf("more than the limit of %d values", s.maxValues))
}

func (s *scanner) unexpected(at int, want string) int {
	return s.fail(at, fmt.Sprintf("expected %s, found %s", want, s.found(at)))
}

func (s *scanner) found(at int) string {
	if at >= len(s.data) {
		return "the end of the input"
	}
	return fmt.Sprintf("%.16q", s.data[at:])
}

func (s *scanner) fail(at int, what string) int {
	s.err = fmt.Errorf("at byte %d: %s", at+1, what)
	return -1
}
