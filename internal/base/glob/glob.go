// Package glob bounds globs. Matching one cannot be interrupted, and takes time exponential in its
// number of {a,b} groups.
package glob

import (
	"fmt"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const maxBytes, maxGroups, maxForms = 4096, 6, 1024

// Check refuses a glob that is malformed, or that could take long to match.
func Check(glob string) error {
	switch {
	case len(glob) > maxBytes || strings.Count(glob, "{") > maxGroups:
		return fmt.Errorf("a glob may have %d bytes and %d groups in braces", maxBytes, maxGroups)
	case Forms(glob) > maxForms:
		return fmt.Errorf("a glob's braces may give %d combinations", maxForms)
	case !doublestar.ValidatePattern(glob):
		return fmt.Errorf("%q is not a valid glob: close its brackets and braces", glob)
	}
	return nil
}

// Forms is at least the number of globs that the braces stand for, each of which is tried in turn.
func Forms(glob string) int64 {
	forms := int64(1)
	var open []int64 // the choices so far in each group
	for i, inClass := 0, false; i < len(glob); i++ {
		switch c := glob[i]; {
		case c == '\\':
			i++
		case c == '[' || c == ']':
			inClass = c == '['
		case c == '{':
			open = append(open, 1)
		case c == ',' && len(open) > 0:
			open[len(open)-1]++
		case c == '}' && len(open) > 0 && !inClass:
			forms *= open[len(open)-1]
			open = open[:len(open)-1]
		}
	}
	for _, choices := range open {
		forms *= choices
	}
	return forms
}
