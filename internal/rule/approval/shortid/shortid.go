// Package shortid is the form of a block's short id. It stands apart so that a hook can use it.
package shortid

import "strings"

// An id has Length characters: one of Letters, and then Letters or Digits.
const (
	Length  = 8
	Letters = "bcdfghjkmnpqrstvwxz"
	Digits  = "23456789"
)

// Is reports whether text has the form of an id.
func Is(text string) bool {
	return len(text) == Length && strings.Contains(Letters, text[:1]) && strings.Trim(text, Letters+Digits) == ""
}
