package jsonscan

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// keySet finds repeats among an object's keys: by comparison while they are few, then by a map.
type keySet struct {
	few   [16][]byte
	count int
	// shapes has a bit for each length and first letter seen, so most keys need no comparison.
	shapes uint64
	many   map[string][]byte
}

// addIfPlainlyNew adds a key of ASCII if no earlier one has its shape.
func (k *keySet) addIfPlainlyNew(key []byte) bool {
	if len(key) == 0 || k.count == len(k.few) {
		return false
	}
	shape := uint64(1) << ((uint(len(key))*7 + uint(key[0]|0x20)) % 64)
	if k.shapes&shape != 0 {
		return false
	}
	k.shapes |= shape
	k.few[k.count] = key
	k.count++
	return true
}

// add returns the earlier key that key repeats, or else adds it.
func (k *keySet) add(key []byte, fold bool) ([]byte, bool) {
	if k.count == len(k.few) {
		return k.addToMap(key, fold)
	}
	for _, earlier := range k.few[:k.count] {
		if bytes.Equal(earlier, key) || fold && bytes.EqualFold(earlier, key) {
			return earlier, true
		}
	}
	// Outside ASCII, a letter's other case may have another shape.
	if !isASCII(key) {
		k.shapes = ^uint64(0)
	}
	if !k.addIfPlainlyNew(key) {
		k.few[k.count] = key
		k.count++
	}
	return nil, false
}

func isASCII(key []byte) bool {
	return len(key) == utf8.RuneCount(key)
}

func (k *keySet) addToMap(key []byte, fold bool) ([]byte, bool) {
	if k.many == nil {
		k.many = make(map[string][]byte)
		for _, earlier := range k.few {
			k.many[canonical(earlier, fold)] = earlier
		}
	}
	name := canonical(key, fold)
	earlier, repeated := k.many[name]
	k.many[name] = key
	return earlier, repeated
}

// canonical gives equal strings for keys that [bytes.EqualFold] finds equal.
func canonical(key []byte, fold bool) string {
	if !fold {
		return string(key)
	}
	return string(bytes.Map(func(r rune) rune {
		least := r
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			least = min(least, other)
		}
		return least
	}, key))
}
