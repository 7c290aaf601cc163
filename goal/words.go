package goal

import (
	"slices"
	"strings"
	"unicode"
)

// The checks here read plain English. They back the model judge up and do not replace it, so they
// look only for wording that leaves no doubt.

func sentences(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(".!?;\n", r) })
}

func words(text string) []string {
	return strings.FieldsFunc(strings.ToLower(strings.ReplaceAll(text, "’", "'")), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '\''
	})
}

// admitsWorkLeft returns a sentence near the end of reply which says that the work is unfinished.
func admitsWorkLeft(reply string) string {
	const tail = 1000
	for _, sentence := range sentences(reply[max(0, len(reply)-tail):]) {
		plain := " " + strings.Join(words(sentence), " ") + " "
		for _, phrase := range []string{
			" work remains ", " i still need to ", " i still have to ", " we still need to ", " still needs to be ", " still need to be ",
			" remains to be done ", " remain to be done ", " left to do ", " still failing ", " still fail ", " still fails ",
			" not finished yet ", " not done yet ", " not yet finished ", " not yet done ", " not yet complete ", " not yet implemented ",
			" haven't finished ", " have not finished ",
		} {
			before, after, found := strings.Cut(plain, phrase)
			if found && !hasAny(before, "no", "nothing", "none", "not", "isn't", "zero", "0", "if", "whether", "was", "were") &&
				!hasAny(after, "none", "nothing", "expected", "intended") {
				return strings.ToValidUTF8(strings.TrimSpace(sentence), "")
			}
		}
	}
	return ""
}

func hasAny(text string, wanted ...string) bool {
	return slices.ContainsFunc(strings.Fields(text), func(word string) bool { return slices.Contains(wanted, word) })
}

// tellsToStop reports whether a sentence of a short message asks for nothing but a stop.
func tellsToStop(message string) bool {
	const longest = 500
	if len(message) > longest || hasAny(strings.Join(words(message), " "), "when", "once", "if", "after", "then", "until", "unless") {
		return false
	}
	filler := strings.Fields("ok okay please pls just now right here there for today tonight a moment let's lets we should you can could " +
		"will would i want need to it that that's this the goal task all everything work working on and no thanks thank actually wait")
	return slices.ContainsFunc(sentences(strings.ReplaceAll(message, ",", ".")), func(sentence string) bool {
		left := slices.DeleteFunc(words(sentence), func(word string) bool { return slices.Contains(filler, word) })
		left = slices.Compact(left)
		return len(left) == 1 && slices.Contains([]string{"stop", "pause", "halt", "abort", "cancel", "enough"}, left[0]) &&
			!slices.Contains(words(sentence), "no")
	})
}
