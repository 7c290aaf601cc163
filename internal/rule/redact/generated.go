package redact

import "strings"

// follows has, for each letter, the letters that often come after it in English and in code.
var follows = func() (sets [26]uint32) {
	for i, letters := range [...]string{
		"bcdfgiklmnprstuvwxy", "aeijlorsuy", "acehiklorstuy", "abdegilorsuy", "abcdefgilmnopqrstuvwxy", "adefilorstuy",
		"aehilnorsu", "aeiortu", "abcdefglmnoprstvxz", "aeosu", "aeis", "adeilostuy", "abeilmopstuy",
		"acdefgiklmnopstuvy", "abcdefgiklmnoprstuvw", "aehiloprstuy", "lu", "acdefgiklmnoprstuvy", "acehiklmopqstuwy",
		"acefhilmoprstuwy", "abcdefgilmnoprst", "aeio", "aehinors", "acefipt", "mnopst", "ae",
	} {
		for _, c := range []byte(letters) {
			sets[i] |= 1 << (c - 'a')
		}
	}
	return sets
}()

// shortestGenerated is the length from which chance can be told from choice.
const shortestGenerated = 16

// Generated reports whether a value was drawn at random, and so is no name, phrase, address or
// filler such as 0000 and abcdef. It counts the neighbours that people seldom write.
func Generated(value string) bool {
	if len(value) < shortestGenerated {
		return false
	}
	value = value[:min(len(value), 160)]
	var pairs, odd, counted, digits int
	hex := true
	for i := 1; i < len(value); i++ {
		a, b := value[i-1], value[i]
		if b <= ' ' || b > '~' || a == '/' && b == '/' && i > 1 && value[i-2] == ':' {
			return false
		}
		hex = hex && (isHex(b) || b == '-')
		if !isAlnum(a) || !isAlnum(b) {
			continue
		}
		startsWord := isUpper(b) && i+2 < len(value) && isLower(value[i+1]) && isLower(value[i+2])
		switch {
		case b == a || b == a+1:
			counted++
		case isDigit(a) && isDigit(b):
			digits++
			continue
		case startsWord:
		case isDigit(a) || isDigit(b):
			odd++
			digits++
		case isLower(a) && isUpper(b), follows[(a|0x20)-'a']>>((b|0x20)-'a')&1 == 0:
			odd++
		}
		pairs++
	}
	switch {
	case counted*2 > pairs+digits/2:
		return false
	case hex:
		return odd >= 3
	case digits == 0:
		return odd >= 5 && odd*3 >= pairs
	}
	return odd >= 5 && odd*4 >= pairs
}

// nextPart returns the first part of a name or a phrase from i on: a word of snake_case or of
// camelCase, without digits. At the end of the text, part is empty.
func nextPart(text string, i int) (part string, end int) {
	for i < len(text) && !isLetter(text[i]) {
		i++
	}
	end = span(text, i, isUpper)
	switch {
	case end-i <= 1:
		end = span(text, end, isLower)
	case end < len(text) && isLower(text[end]):
		end-- // the last capital starts the next part
	}
	return text[i:end], end
}

// A wordSet holds hashes of words, in any letter case. It is quicker to build and to ask than a map.
type wordSet [256]uint32

// wordsOf takes under 200 words, with spaces between them.
func wordsOf(list string) *wordSet {
	set := new(wordSet)
	for word := range strings.FieldsSeq(list) {
		slot, hash := set.find(word)
		set[slot] = hash
	}
	return set
}

// find returns the slot that has word's hash, or else is free for it.
func (s *wordSet) find(word string) (slot uint8, hash uint32) {
	for i := range min(len(word), 20) {
		hash = (hash + uint32(word[i]|0x20)) * 0x9e3779b1
	}
	hash |= 1
	for slot = uint8(hash >> 24); s[slot] != 0 && s[slot] != hash; {
		slot++
	}
	return slot, hash
}

func (s *wordSet) has(word string) bool {
	slot, _ := s.find(word)
	return s[slot] != 0
}

// hasPartOf reports whether the set has any part of text.
func (s *wordSet) hasPartOf(text string) bool {
	for part, i := nextPart(text, 0); part != ""; part, i = nextPart(text, i) {
		if s.has(part) {
			return true
		}
	}
	return false
}
