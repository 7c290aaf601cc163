package redact

import (
	"math/bits"
	"strings"
)

// In Go's WebAssembly each call and each turn of a loop is dear. So words are found 64 bytes at a
// time, and most are dismissed by their first and last three bytes.

const (
	startsKey = 1 << iota
	startsOther
	// A name's last three bytes say that it may be a secret's: as they are, or if the three bytes
	// that start one or three before them are inName.
	endsName
	endsAfter1
	endsAfter3
	inName
)

// hints says, by the [hint] of three bytes, what a word with them may be.
var hints = func() (table [1 << 14]uint8) {
	for _, start := range keyStarts {
		table[hint(start.prefix)] |= startsKey
	}
	for _, hook := range webhooks {
		table[hint(hook.start)] |= startsKey
	}
	table[hint("eyJ")] |= startsKey
	for _, start := range append([]string{"Bearer", Mask[1:], HeldMask[1:]}, programs[:]...) {
		table[hint(start)] |= startsOther
	}
	addEnding := func(ending string) {
		n := len(ending)
		switch {
		case n == 3 || strings.HasSuffix(ending, "key"):
			table[hint(ending[n-3:])] |= endsName
		case n > len("password"):
			table[hint(ending[n-3:])] |= endsAfter3
			table[hint(ending[n-6:])] |= inName
		default:
			table[hint(ending[n-3:])] |= endsAfter1
			table[hint(ending[n-4:])] |= inName
		}
	}
	for _, ending := range endings {
		addEnding(ending.text)
	}
	for ending := range strings.FieldsSeq(looseEndings) {
		addEnding(ending)
	}
	return table
}()

// mayNameSecret is a quick test of how a word ends.
func mayNameSecret(word string) bool {
	n := len(word)
	if n < 3 {
		return false
	}
	last := hints[hint(word[n-3:])]
	return last&endsName != 0 || last&endsAfter1 != 0 && n >= 4 && hints[hint(word[n-4:])]&inName != 0 ||
		last&endsAfter3 != 0 && n >= 6 && hints[hint(word[n-6:])]&inName != 0
}

const (
	escapes = 1 << iota
	opensValue
	joinsKey
	assigns
)

// edges says what a byte may do to the word beside it.
var edges = func() (table [256]uint8) {
	meanings := [...]string{escapes: `\%`, opensValue: "\"'`=:>+/", joinsKey: ".:~/+|$!", assigns: "="}
	for meaning, bytes := range meanings {
		for _, c := range []byte(bytes) {
			table[c] |= uint8(meaning)
		}
	}
	for c := range byte(128) {
		if isUpper(c) || isDigit(c) {
			table[c] |= opensValue // it may end a variable's name, as in ENV TOKEN_2 value
		}
	}
	return table
}()

// hint hashes the first three bytes of s, in any letter case.
func hint(s string) uint32 {
	return (uint32(s[2])<<16 | uint32(s[1])<<8 | uint32(s[0]) | 0x202020) * 0x9e3779b1 >> 18
}

// words hands each word that may matter to [scanner.word].
func (s *scanner) words() {
	text := s.text
	var carry uint64 // 1 if the last block ended inside a word
	open := 0        // where that word began
	for base := 0; base <= len(text); base += 64 {
		inside := wordBits(text[base:])
		follows := inside<<1 | carry
		starts := inside &^ follows
		for ends := follows &^ inside; ends != 0; ends &= ends - 1 {
			start, end := open, base+bits.TrailingZeros64(ends)
			if carry == 0 {
				start = base + bits.TrailingZeros64(starts)
				starts &= starts - 1
			}
			carry = 0
			if start < 2 || end+2 > len(text) {
				s.word(start, end)
				continue
			}
			before, after, length := edges[text[start-1]], edges[text[end]], end-start
			opening := hints[hint(text[start:])]
			if before&escapes != 0 || text[start] == '-' || opening&startsOther != 0 ||
				after&joinsKey != 0 && (opening&startsKey != 0 || text[end] == '~' || text[end+1] == '/') ||
				length >= 3 && hints[hint(text[end-3:])] >= endsName && mayNameSecret(text[start:end]) ||
				after&assigns != 0 && length > len("TOKEN") && isUpper(text[start]) && isUpper(text[start+1]) ||
				length >= longWord && (length >= shortestUnprefixed || opening&startsKey != 0 ||
					(before|edges[text[start-2]])&opensValue != 0) {
				s.word(start, end)
			}
		}
		carry = inside >> 63
		if starts != 0 {
			open = base + bits.TrailingZeros64(starts)
		}
	}
}

// wordBits has a bit for each of the first 64 bytes of text that [isWord] accepts.
func wordBits(text string) (found uint64) {
	if len(text) < 64 {
		for i := range len(text) {
			if isWord(text[i]) {
				found |= 1 << i
			}
		}
		return found
	}
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	// between sets the high bit of each 7-bit byte of w that is in the range.
	between := func(w, low, high uint64) uint64 { return (w + ones*(0x80-low)) &^ (w + ones*(0x7f-high)) }
	for i := 0; i < 64; i += 8 {
		b := text[i : i+8]
		w := uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
			uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
		ascii := w &^ highs
		word := between(ascii|ones*0x20, 'a', 'z') | between(ascii, '0', '9') | between(ascii, '_', '_') |
			between(ascii, '-', '-')
		found = found>>8 | (word&^w&highs>>7)*0x0102040810204080&(0xff<<56) // gathers the eight bits
	}
	return found
}
