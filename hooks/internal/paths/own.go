package paths

import (
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/hooks/internal/places"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// agentWords returns the subcommand of a run of our own program, and the word after it.
func agentWords(c *shell.Command) (o *shell.Options, command, verb string) {
	if c.Name != "agent" {
		return nil, "", ""
	}
	o = shell.ParseOptions(c.Args, "--config --server --conversation --agent --model -m --db")
	if o.Has("-h --help") {
		return nil, "", ""
	}
	if o.Has("-p --print") { // the operands are a prompt
		return o, "", ""
	}
	words := append(slices.Clone(o.Operands), "", "")
	return o, words[0], words[1]
}

// changesSettings knows the commands that edit settings without naming their files.
func changesSettings(c *shell.Command) bool {
	_, command, _ := agentWords(c)
	return shell.OneOf(command, "trust add init install uninstall update")
}

const databaseClients = "sqlite3 sqlite litecli sqlite-utils sqlite3_analyzer sqlite3_rsync sqldiff duckdb usql " +
	"datasette sqlitebrowser harlequin invoke-sqlitequery"

// usesOwnData knows the commands that read or change what is stored for all of a user's agents.
func (p *paths) usesOwnData(m *places.Map, c *shell.Command) bool {
	o, command, verb := agentWords(c)
	switch {
	case command == "goal" || command == "resident":
		return verb != "" && verb != "status"
	case o != nil && command == "":
		return o.Has("--continue --conversation")
	case o != nil:
		return shell.OneOf(command, "log conversation replay flush outbox tenant")
	}
	isClient := shell.OneOf(c.Name, databaseClients)
	if !isClient && !shell.OneOf(strings.TrimRight(c.Name, "0123456789."), "python node bun deno ruby perl php") {
		return false
	}
	// The file may be an operand, part of a URL, or a string in a statement or in inline code.
	for _, text := range append(slices.Clone(c.Args), c.Stdin) {
		if !isClient && !strings.Contains(text, "agent.db") {
			continue
		}
		endsWord := func(r rune) bool { return strings.ContainsRune("\"'`?=;\n", r) }
		for word := range strings.FieldsFuncSeq(text, endsWord) {
			if p.isOwnDatabase(m, c.Dir, word) || p.isOwnDatabase(m, c.Dir, word[strings.LastIndexByte(word, ' ')+1:]) {
				return true
			}
		}
	}
	return false
}

func (p *paths) isOwnDatabase(m *places.Map, dir, word string) bool {
	word = strings.TrimPrefix(strings.TrimPrefix(word, "file:"), "sqlite:")
	if len(word) > 1024 || !strings.Contains(word, ".db") && !shell.HasGlob(word) {
		return false
	}
	word = strings.ReplaceAll(word, `\`, "/")
	if shell.Within(word, "~") {
		word = m.Home + word[1:]
	}
	lower := strings.ToLower(shell.Resolve(dir, word))
	// Code often joins the home folder and the rest.
	return p.isOwn(m, lower) || strings.HasSuffix(lower, "/wasmhooks/agent.db") && !m.SurelyScratch(lower)
}
