package guest

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The engine hands over valid JSON only, so the scanner skips without checking. On other text it
// gives unspecified values, and still ends. It looks at eight bytes at a time because each turn
// of a loop is dear in Go's WebAssembly.

const (
	ones  = 0x0101010101010101
	highs = 0x8080808080808080
)

func word(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// equal sets the high bit of the first byte of w that is c, and of no byte before it.
func equal(w uint64, c byte) uint64 {
	w ^= ones * uint64(c)
	return (w - ones) &^ w & highs
}

// special is like equal for quotes, backslashes, control characters and all that is not ASCII.
func special(w uint64) uint64 {
	return (w | (w - ones*' ') | (w ^ ones*'"' - ones) | (w ^ ones*'\\' - ones)) & highs
}

// nextQuote returns the index of the first quote from i on, or len(s).
func nextQuote(s string, i int) int {
	for ; i+32 <= len(s); i += 32 {
		block := s[i : i+32]
		if found := equal(word(block), '"'); found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
		if found := equal(word(block[8:]), '"'); found != 0 {
			return i + 8 + bits.TrailingZeros64(found)>>3
		}
		if found := equal(word(block[16:]), '"'); found != 0 {
			return i + 16 + bits.TrailingZeros64(found)>>3
		}
		if found := equal(word(block[24:]), '"'); found != 0 {
			return i + 24 + bits.TrailingZeros64(found)>>3
		}
	}
	for i < len(s) && s[i] != '"' {
		i++
	}
	return i
}

// nextSpecial returns the index of the first byte from i on that does not stand for itself in a
// JSON string, or is not ASCII, or len(s).
func nextSpecial(s string, i int) int {
	for ; i+16 <= len(s); i += 16 {
		block := s[i : i+16]
		if found := special(word(block)); found != 0 {
			return i + bits.TrailingZeros64(found)>>3
		}
		if found := special(word(block[8:])); found != 0 {
			return i + 8 + bits.TrailingZeros64(found)>>3
		}
	}
	for i < len(s) && s[i] >= ' ' && s[i] < utf8.RuneSelf && s[i] != '"' && s[i] != '\\' {
		i++
	}
	return i
}

// skipBlanks passes white space and the commas and colons between values.
func skipBlanks(s string, i int) int {
	for i < len(s) && (s[i] <= ' ' || s[i] == ',' || s[i] == ':') {
		i++
	}
	return i
}

// skipString returns the end of the string that opens at i.
func skipString(s string, i int) int {
	for {
		i = nextQuote(s, i+1)
		if i >= len(s) {
			return len(s)
		}
		slashes := 0
		for s[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes&1 == 0 {
			return i + 1
		}
	}
}

// skipValue returns the end of the value that starts at i.
func skipValue(s string, i int) int {
	switch s[i] {
	case '"':
		return skipString(s, i)
	case '{', '[':
		for depth := 0; i < len(s); i++ {
			switch s[i] {
			case '"':
				i = skipString(s, i) - 1
			case '{', '[':
				depth++
			case '}', ']':
				depth--
				if depth == 0 {
					return i + 1
				}
			}
		}
		return len(s)
	}
	for i++; i < len(s) && s[i] > ' ' && s[i] != ',' && s[i] != '}' && s[i] != ']'; {
		i++
	}
	return i
}

// nextKey reads an object's next key, still escaped, and finds the start of its value. That is
// zero at the end of the object.
func nextKey(s string, i int) (key string, value int) {
	i = skipBlanks(s, i)
	if i >= len(s) || s[i] != '"' {
		return "", 0
	}
	end := skipString(s, i)
	value = skipBlanks(s, end)
	if value >= len(s) {
		return "", 0
	}
	return s[i+1 : end-1], value
}

// unescape decodes the inside of a JSON string as encoding/json does. It copies only if it must.
func unescape(s string) string {
	i := nextSpecial(s, 0)
	if i == len(s) || strings.IndexByte(s[i:], '\\') < 0 && utf8.ValidString(s[i:]) {
		return s
	}
	out := append(reserve(len(s)), s[:i]...)
	for i < len(s) {
		out, i = unescapeASCII(out, s, i)
		if i == len(s) {
			break
		}
		r, size := utf8.DecodeRuneInString(s[i:])
		if r == '\\' {
			r, size = escaped(s[i:])
		}
		out = utf8.AppendRune(out, r)
		i += size
	}
	return asString(out)
}

// unescapeASCII goes on from i for as long as s is like source code, which has an escape every few
// bytes. It copies eight at a time, and keeps those before the escape.
func unescapeASCII(out []byte, s string, i int) ([]byte, int) {
	n, room := len(out), out[:cap(out)]
	for i+9 <= len(s) && n+8 <= len(room) {
		w := word(s[i:])
		binary.LittleEndian.PutUint64(room[n:], w)
		plain := bits.TrailingZeros64(special(w)) >> 3
		i += plain
		n += plain
		if plain == 8 {
			continue
		}
		if s[i] != '\\' || shortEscapes[s[i+1]] == 0 {
			break
		}
		room[n] = shortEscapes[s[i+1]]
		i += 2
		n++
	}
	return room[:n], i
}

var shortEscapes = [256]byte{'n': '\n', 't': '\t', 'r': '\r', 'b': '\b', 'f': '\f', '"': '"', '\\': '\\', '/': '/'}

// escaped decodes the escape sequence that s starts with.
func escaped(s string) (r rune, size int) {
	if len(s) < 2 {
		return utf8.RuneError, 1
	}
	if s[1] != 'u' {
		return rune(shortEscapes[s[1]]), 2
	}
	r = codeUnit(s)
	if r < 0 {
		return utf8.RuneError, 2
	}
	if !utf16.IsSurrogate(r) {
		return r, 6
	}
	r = utf16.DecodeRune(r, codeUnit(s[6:]))
	if r != utf8.RuneError {
		return r, 12
	}
	return r, 6
}

// codeUnit decodes the \uXXXX that s starts with, or returns -1.
func codeUnit(s string) rune {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return -1
	}
	digit := func(c byte) rune { return rune(c&15 + 9*(c>>6)) }
	return digit(s[2])<<12 | digit(s[3])<<8 | digit(s[4])<<4 | digit(s[5])
}
