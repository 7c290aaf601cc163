// Package termtext makes other people's text safe to print on a terminal.
package termtext

import (
	"strconv"
	"strings"
	"unicode"
)

// Text spells out the characters that a terminal would obey, apart from newlines and tabs.
func Text(s string) string { return escape(strings.ReplaceAll(s, "\r\n", "\n"), "\n\t") }

// Line is [Text] for text that must stay on one line.
func Line(s string) string { return escape(s, "") }

func escape(s, keep string) string {
	var out strings.Builder
	for _, r := range s {
		obeyed := unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
		if obeyed && !strings.ContainsRune(keep, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
