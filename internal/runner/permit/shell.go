package permit

import (
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// approvesLine reports whether line is one of the patterns letter for letter, or else holds only
// plain commands that each fit one.
func approvesLine(patterns []string, line string) bool {
	if !strings.Contains(line, "*") && slices.Contains(patterns, strings.TrimSpace(line)) {
		return true
	}
	commands := shell.PlainCommands(line)
	if len(commands) == 0 {
		return false
	}
	for _, pattern := range patterns {
		commands = slices.DeleteFunc(commands, newCommandPattern(pattern).fits)
	}
	return len(commands) == 0
}

// mayRun reports whether any part of line may fit pattern. A line that cannot be read may.
func mayRun(pattern, line string) bool {
	return wildcard(strings.Replace(pattern, ":*", " *", 1), strings.TrimSpace(line)) ||
		shell.MayRun(line, newCommandPattern(pattern).mayFit)
}

// commandPattern is the pattern of a rule about Bash.
type commandPattern struct {
	text string
	// open says that any words may follow, as in "git log:*" and "git log *".
	open bool
}

func newCommandPattern(pattern string) commandPattern {
	text, open := strings.CutSuffix(pattern, ":*")
	if !open {
		text, open = strings.CutSuffix(pattern, " *")
	}
	if words := shell.Words(text); words != nil {
		text = joinWords(words)
	}
	return commandPattern{text, open}
}

func (p commandPattern) fits(words []string) bool {
	text := joinWords(words)
	return wildcard(p.text, text) || p.open && wildcard(p.text+" *", text)
}

// mayFit is fits for words of which some may be unknown: those before the first must agree with
// the pattern as far as they go.
func (p commandPattern) mayFit(words []string) bool {
	known := slices.IndexFunc(words, func(word string) bool { return !shell.Known(word) })
	return p.fits(words) || known > 0 && strings.HasPrefix(p.text, joinWords(words[:known])+" ")
}

// joinWords keeps a blank inside a word apart from one between words.
func joinWords(words []string) string {
	marked := make([]string, len(words))
	for i, word := range words {
		marked[i] = strings.ReplaceAll(word, " ", "\x1f")
	}
	return strings.Join(marked, " ")
}
