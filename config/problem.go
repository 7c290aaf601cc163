package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

// Problem is a fault in configuration. Its message is one line: the place, the cause and the remedy.
type Problem struct {
	File string
	// Line is zero for a fault of the whole file.
	Line int
	// Hook names the entry at fault, if there is one.
	Hook string
	Err  error
}

func (p *Problem) Error() string {
	place := p.File
	if p.Line > 0 {
		place = fmt.Sprint(place, ":", p.Line)
	}
	if p.Hook != "" {
		place = fmt.Sprintf("%s: hook %q", place, p.Hook)
	}
	return termtext.Line(fmt.Sprint(place, ": ", p.Err))
}

func (p *Problem) Unwrap() error { return p.Err }

// keyError is a fault in one value. Its path holds keys, and the indices of lists in decimal.
type keyError struct {
	path []string
	err  error
}

func (e *keyError) Error() string { return e.err.Error() }
func (e *keyError) Unwrap() error { return e.err }

// at makes the error for the value at a dotted path of fixed keys.
func at(path, format string, args ...any) error {
	return &keyError{strings.Split(path, "."), fmt.Errorf(format, args...)}
}

// under puts err's place below the keys of prefix.
func under(err error, prefix ...string) error {
	if err == nil {
		return nil
	}
	return &keyError{slices.Concat(prefix, pathOf(err)), err}
}

func pathOf(err error) []string {
	if found, ok := errors.AsType[*keyError](err); ok {
		return found.path
	}
	return nil
}

// InSettings reports whether err is a fault in an entry's config table.
func InSettings(err error) bool {
	path := pathOf(err)
	return len(path) > 0 && path[0] == "config"
}

// Unknown says that word is none of choices, and offers the nearest, or else all of them.
func Unknown(kind, word string, choices []string) error {
	if guess := nearest(word, choices); guess != "" {
		return fmt.Errorf("unknown %s %.80q: did you mean %q?", kind, word, guess)
	}
	if len(choices) == 0 {
		return fmt.Errorf("unknown %s %.80q: remove it", kind, word)
	}
	return fmt.Errorf("unknown %s %.80q: use one of %s", kind, word, strings.Join(choices, ", "))
}

// nearest returns the choice that word could be a slip for, or "".
func nearest(word string, choices []string) string {
	if len(word) > 4*maxNameRunes {
		return ""
	}
	best, least := "", min(max(len(word)/3, 1), 3)+1
	if len(word) >= 4 {
		least = max(least, 3) // two letters that changed places are two edits
	}
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(choice)); distance < least {
			best, least = choice, distance
		}
	}
	return best
}

// isTypo reports whether typed is meant, but for letter case and one slip: a wrong, missing or extra
// letter, or two that changed places.
func isTypo(typed, meant string) bool {
	if len(typed) < len(meant)-1 || len(typed) > len(meant)+1 {
		return false
	}
	typed, meant = strings.ToLower(typed), strings.ToLower(meant)
	sorted := func(word string) []byte { return slices.Sorted(slices.Values([]byte(word))) }
	distance := levenshtein.ComputeDistance(typed, meant)
	return distance <= 1 || distance == 2 && slices.Equal(sorted(typed), sorted(meant))
}
