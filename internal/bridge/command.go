package bridge

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const programName = "agent"

// Program returns how a host's settings should name this binary. A name on PATH that leads here
// is preferred, since it outlives an upgrade. Settings that a team shares get it without its folder.
func Program(shared bool) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	onPath, err := exec.LookPath(programName)
	switch {
	case err != nil || !sameFile(self, onPath):
		return self, nil //nolint:nilerr // Not being on PATH is no fault.
	case shared:
		return programName, nil
	}
	return onPath, nil
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

func shellCommand(words []string) (string, error) {
	quoted := make([]string, len(words))
	for i, word := range words {
		var err error
		if quoted[i], err = syntax.Quote(filepath.ToSlash(word), syntax.LangPOSIX); err != nil {
			return "", err
		}
	}
	return strings.Join(quoted, " "), nil
}

// IsBridgeCommand reports whether a command hook in a host's settings starts with agent hook.
func IsBridgeCommand(command string) bool { return bridgeWords(command) != nil }

// bridgeWords returns the words of a command that calls the bridge, or nil.
func bridgeWords(command string) []string {
	words := firstCommand(command)
	if len(words) < 3 || words[1] != "hook" || !slices.ContainsFunc(words, isHostFlag) {
		return nil
	}
	self, _ := os.Executable()
	if name := filepath.Base(words[0]); strings.TrimSuffix(name, ".exe") != programName && name != filepath.Base(self) {
		return nil
	}
	return words
}

func isHostFlag(word string) bool { return word == "--host" || strings.HasPrefix(word, "--host=") }

// firstCommand returns the words before a command's "||", without their quotes. An expansion
// comes out as "$".
func firstCommand(command string) (words []string) {
	script, err := syntax.NewParser().Parse(strings.NewReader(command), "")
	if err != nil || len(script.Stmts) != 1 {
		return nil
	}
	first := script.Stmts[0].Cmd
	if either, ok := first.(*syntax.BinaryCmd); ok && either.Op == syntax.OrStmt {
		first = either.X.Cmd
	}
	if simple, ok := first.(*syntax.CallExpr); ok {
		for _, word := range simple.Args {
			words = append(words, unquoted(word.Parts))
		}
	}
	return words
}

func unquoted(parts []syntax.WordPart) (text string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			text += unquoted(part.Parts)
		default:
			text += "$"
		}
	}
	return text
}
