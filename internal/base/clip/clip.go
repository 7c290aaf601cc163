// Package clip shortens text without splitting a character. Limits are in bytes, and leave out the
// note that says what was cut. Mask secrets first, since half of one is not recognised.
package clip

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Head returns the start of text, with no note.
func Head(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for limit > 0 && !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}

// Brief is for text inside a sentence. It ends with "..." if it was cut.
func Brief(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return Head(text, limit) + "..."
}

// Line is [Brief] on one line, with one space between words.
func Line(text string, limit int) string {
	var line strings.Builder
	for word := range strings.FieldsSeq(text) {
		if line.Len() > limit {
			break
		}
		if line.Len() > 0 {
			line.WriteByte(' ')
		}
		line.WriteString(Head(word, limit+utf8.UTFMax))
	}
	return Brief(line.String(), limit)
}

// Start keeps the start of text, and says how much is missing.
func Start(text string, limit int) string {
	head := Head(text, limit)
	if len(head) == len(text) {
		return text
	}
	return head + " " + Note(len(text)-len(head))
}

// Ends keeps both ends of text, and says on a line between them how much is missing.
func Ends(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := Head(text, limit/2), text[len(Head(text, len(text)-(limit-limit/2))):]
	return head + "\n" + Note(len(text)-len(head)-len(tail)) + "\n" + tail
}

// Note stands in for text that was left out.
func Note(bytes int) string { return "[... " + strconv.Itoa(bytes) + " bytes left out ...]" }
