package jsonscan

import "bytes"

// StringEnd returns the index after the string whose opening quote is at start, or the length of
// data if the string never ends. It checks nothing.
func StringEnd[T string | []byte](data T, start int) int {
	for at := start + 1; at < len(data); at++ {
		switch data[at] {
		case '\\':
			at++
		case '"':
			return at + 1
		}
	}
	return len(data)
}

// ReplaceStrings returns a copy of data in which each string, keys too, is what replace makes of
// it. replace gets and returns a string as JSON writes it, with its quotes.
func ReplaceStrings(data []byte, replace func(quoted []byte) []byte) []byte {
	out := make([]byte, 0, len(data))
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return append(out, data...)
		}
		end := StringEnd(data, start)
		out = append(out, data[:start]...)
		out = append(out, replace(data[start:end])...)
		data = data[end:]
	}
}

// Depth returns how deeply objects and arrays nest in valid JSON.
func Depth(valid []byte) int {
	depth, deepest := 0, 0
	for at := 0; at < len(valid); at++ {
		switch valid[at] {
		case '"':
			at = StringEnd(valid, at) - 1
		case '[', '{':
			depth++
			deepest = max(deepest, depth)
		case ']', '}':
			depth--
		}
	}
	return deepest
}
