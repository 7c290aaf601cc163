package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// MaxLiteral is the size of the longest script that is read outside the sandbox. It bounds the
// parser's recursion.
const MaxLiteral = 128 << 10

// parse returns no statements for a script that cannot be read.
func parse(script string) []*syntax.Stmt {
	if len(script) > MaxLiteral || !Known(script) {
		return nil
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil
	}
	return file.Stmts
}

// PlainCommands returns the words of each command in a script that holds only plain commands, and
// chains and pipes of them. For any other it returns nil: one with an assignment, an expansion, a
// background job or a redirection to a file.
func PlainCommands(script string) [][]string {
	if strings.Contains(script, "\r") {
		return nil // the parser takes it for a blank, and a shell does not
	}
	var commands [][]string
	for pending := parse(script); len(pending) > 0; pending = pending[1:] {
		s := pending[0]
		if s.Background || s.Coprocess || slices.ContainsFunc(s.Redirs, touchesFile) {
			return nil
		}
		switch c := s.Cmd.(type) {
		case *syntax.BinaryCmd:
			pending = append(pending, c.X, c.Y)
		case *syntax.CallExpr:
			words := literalWords(c.Args)
			if len(c.Assigns) > 0 || !Known(strings.Join(words, "")) {
				return nil
			}
			commands = append(commands, words)
		default:
			return nil
		}
	}
	return commands
}

func touchesFile(r *syntax.Redirect) bool {
	target := literalText(r.Word.Parts, bare)
	switch {
	case r.N != nil && r.N.Value != "1" && r.N.Value != "2":
		return true
	case r.Op == syntax.DplOut:
		return target != "1" && target != "2"
	}
	return target != "/dev/null" || r.Op != syntax.RdrOut && r.Op != syntax.RdrAll
}

// Words returns the words of a script that is one command with no assignment or redirection, or
// else nil. An expansion is [Unknown].
func Words(script string) []string {
	statements := parse(script)
	if len(statements) != 1 || len(statements[0].Redirs) > 0 {
		return nil
	}
	if call, ok := statements[0].Cmd.(*syntax.CallExpr); ok && len(call.Assigns) == 0 {
		return literalWords(call.Args)
	}
	return nil
}

// FirstCommand returns the words of a script that is one command, perhaps followed by "||" and a
// fallback, or else nil. An expansion is [Unknown].
func FirstCommand(script string) []string {
	statements := parse(script)
	if len(statements) != 1 {
		return nil
	}
	command := statements[0].Cmd
	if either, ok := command.(*syntax.BinaryCmd); ok && either.Op == syntax.OrStmt {
		command = either.X.Cmd
	}
	if call, ok := command.(*syntax.CallExpr); ok {
		return literalWords(call.Args)
	}
	return nil
}

// Join quotes words into a command for a POSIX shell.
func Join(words ...string) (string, error) {
	quoted := make([]string, len(words))
	for i, word := range words {
		var err error
		quoted[i], err = syntax.Quote(word, syntax.LangPOSIX)
		if err != nil {
			return "", err
		}
	}
	return strings.Join(quoted, " "), nil
}

func literalWords(args []*syntax.Word) []string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = literalText(arg.Parts, bare)
	}
	return words
}

// literalText removes a word's quotes, and expands nothing.
func literalText(parts []syntax.WordPart, q quoting) string {
	var text strings.Builder
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			text.WriteString(unescape(p.Value, q))
		case *syntax.SglQuoted:
			if p.Dollar {
				text.WriteString(Unknown)
			}
			text.WriteString(p.Value)
		case *syntax.DblQuoted:
			text.WriteString(literalText(p.Parts, doubleQuoted))
		default:
			text.WriteString(Unknown)
		}
	}
	return text.String()
}
