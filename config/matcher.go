package config

import (
	"slices"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// doubtMatcher finds a name in a matcher that looks like a slip, with which the hook would never
// run. It is no fault, since a host may have a tool of any name.
func doubtMatcher(matcher string) error {
	if strings.ContainsAny(matcher, `\+*?()[]{}^$`) {
		return nil
	}
	letters := func(word string) []rune { return slices.Sorted(slices.Values([]rune(word))) }
	for name := range strings.FieldsFuncSeq(matcher, func(r rune) bool { return strings.ContainsRune("|, ", r) }) {
		if strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII }) {
			return at("matcher", "the matcher %+.80q is not ASCII, as tools' names are: type it again", name)
		}
		for _, tool := range []string{"Bash", "Read", "Write", "Edit", "Glob", "Grep"} {
			typed, meant := strings.ToLower(name), strings.ToLower(tool)
			if typed != meant && (levenshtein.ComputeDistance(typed, meant) == 1 || slices.Equal(letters(typed), letters(meant))) {
				return at("matcher", "the matcher %q names no standard tool: did you mean %q?", name, tool)
			}
		}
	}
	return nil
}
