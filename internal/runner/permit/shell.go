package permit

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// maxCommand bounds the parser's recursion.
	maxCommand = 128 << 10
	// maxNesting bounds shells that start shells.
	maxNesting = 4
	// unknown stands in a word for text that only running the command would tell.
	unknown = "\x00"
)

func parseShell(command string) (*syntax.File, bool) {
	if len(command) > maxCommand || strings.Contains(command, unknown) {
		return nil, false
	}
	file, err := syntax.NewParser(syntax.Variant(syntax.LangBash)).Parse(strings.NewReader(command), "")
	return file, err == nil
}

// approvesLine reports whether line is one of the patterns letter for letter, or else each command
// in it fits one.
func approvesLine(patterns []string, line string) bool {
	if !strings.Contains(line, "*") && slices.Contains(patterns, strings.TrimSpace(line)) {
		return true
	}
	file, ok := parseShell(line)
	return ok && len(file.Stmts) > 0 && !strings.Contains(line, "\r") && approvesAll(patterns, file.Stmts...)
}

// approvesAll takes only plain commands, and chains and pipes of them: no assignment, expansion,
// background job or redirection to a file.
func approvesAll(patterns []string, statements ...*syntax.Stmt) bool {
	return !slices.ContainsFunc(statements, func(statement *syntax.Stmt) bool {
		if statement.Background || statement.Coprocess || slices.ContainsFunc(statement.Redirs, touchesFile) {
			return true
		}
		switch command := statement.Cmd.(type) {
		case *syntax.BinaryCmd:
			return !approvesAll(patterns, command.X, command.Y)
		case *syntax.CallExpr:
			words := wordsOf(command.Args)
			return len(command.Assigns) > 0 || strings.Contains(strings.Join(words, ""), unknown) ||
				!slices.ContainsFunc(patterns, func(pattern string) bool { return fits(pattern, words) })
		}
		return true
	})
}

func touchesFile(redirect *syntax.Redirect) bool {
	target := wordText(redirect.Word.Parts, false)
	switch {
	case redirect.N != nil && redirect.N.Value != "1" && redirect.N.Value != "2":
		return true
	case redirect.Op == syntax.DplOut:
		return target != "1" && target != "2"
	}
	return target != "/dev/null" || redirect.Op != syntax.RdrOut && redirect.Op != syntax.RdrAll
}

// fits reports whether a command's words fit pattern. "git log:*" and "git log *" both stand for
// those words and any after them.
func fits(pattern string, words []string) bool {
	prefix, open := strings.CutSuffix(pattern, ":*")
	if !open {
		prefix, open = strings.CutSuffix(pattern, " *")
	}
	if file, ok := parseShell(prefix); ok && len(file.Stmts) == 1 && len(file.Stmts[0].Redirs) == 0 {
		if call, ok := file.Stmts[0].Cmd.(*syntax.CallExpr); ok && len(call.Assigns) == 0 {
			prefix = joinWords(wordsOf(call.Args))
		}
	}
	text := joinWords(words)
	return wildcard(prefix, text) || open && wildcard(prefix+" *", text)
}

// joinWords keeps a blank inside a word apart from one between words.
func joinWords(words []string) string {
	marked := make([]string, len(words))
	for i, word := range words {
		marked[i] = strings.ReplaceAll(word, " ", "\x1f")
	}
	return strings.Join(marked, " ")
}

// mayRun reports whether any part of command may fit pattern. A command that cannot be read may.
func mayRun(pattern, command string, depth int) bool {
	file, ok := parseShell(command)
	if !ok || depth > maxNesting || wildcard(strings.Replace(pattern, ":*", " *", 1), strings.TrimSpace(command)) {
		return true
	}
	found := false
	syntax.Walk(file, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.CallExpr:
			found = found || callMayRun(pattern, wordsOf(n.Args), depth)
		case *syntax.DeclClause:
			found = found || mayFit(pattern, []string{n.Variant.Value, unknown})
		}
		return !found
	})
	return found
}

// maxWrapperWords is how far after a wrapper, such as sudo, the real command is looked for.
const maxWrapperWords = 32

func callMayRun(pattern string, words []string, depth int) bool {
	if len(words) == 0 {
		return false
	}
	if strings.ContainsAny(words[0], unknown+"*?{") {
		return true
	}
	starts := 1
	if isWrapper(path.Base(words[0])) {
		starts = min(len(words), maxWrapperWords)
	}
	for i, word := range words[:starts] {
		name, rest := path.Base(word), words[i+1:]
		if mayFit(pattern, words[i:]) || mayFit(pattern, append([]string{name}, rest...)) {
			return true
		}
		if script, isShell := scriptOf(name, rest); isShell && mayRun(pattern, script, depth+1) {
			return true
		}
	}
	return false
}

// mayFit is fits for words of which some may be unknown: those before the first must agree with
// the pattern as far as they go.
func mayFit(pattern string, words []string) bool {
	known := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, unknown) })
	return fits(pattern, words) || known > 0 && strings.HasPrefix(pattern, joinWords(words[:known])+" ")
}

func isWrapper(name string) bool {
	return slices.Contains([]string{
		"builtin", "busybox", "chroot", "command", "doas", "env", "exec", "find", "flock", "ionice", "nice",
		"nohup", "setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs",
	}, name)
}

// scriptOf returns the text that a shell is given to run, which is unknown if it comes from stdin.
func scriptOf(name string, args []string) (script string, isShell bool) {
	switch name {
	case "eval":
		return strings.Join(args, " "), true
	case "sh", "bash", "dash", "ksh", "zsh":
		for i, arg := range args {
			if strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c") {
				return strings.Join(args[i+1:], "\n"), true
			}
		}
		if !slices.ContainsFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") }) {
			return unknown, true
		}
	}
	return "", false
}

func wordsOf(args []*syntax.Word) []string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = wordText(arg.Parts, false)
	}
	return words
}

// wordText removes a word's quotes.
func wordText(parts []syntax.WordPart, quoted bool) string {
	var text strings.Builder
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			for i := 0; i < len(p.Value); i++ {
				if p.Value[i] == '\\' && i+1 < len(p.Value) && (!quoted || strings.IndexByte("$`\"\\", p.Value[i+1]) >= 0) {
					i++
				}
				text.WriteByte(p.Value[i])
			}
		case *syntax.SglQuoted:
			if p.Dollar {
				text.WriteString(unknown)
			}
			text.WriteString(p.Value)
		case *syntax.DblQuoted:
			text.WriteString(wordText(p.Parts, true))
		default:
			text.WriteString(unknown)
		}
	}
	return text.String()
}
