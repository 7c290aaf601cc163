// Package paths is builtin:paths, which keeps file tools, and the shell where it can tell, inside
// the project and away from secrets files and from hook and agent settings.
package paths

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/hooks/internal/places"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

type config struct {
	Decision  abi.Decision `json:"decision"`
	Allow     places.Globs `json:"allow"`
	AllowRead places.Globs `json:"allow_read"`
	ReadOnly  places.Globs `json:"read_only"`
	Disable   []string     `json:"disable"`
	// Modules are the files of the configured hooks, and our own folders.
	Modules []string `json:"modules"`
	places.Secrets
}

type paths struct {
	config
	// own are the modules and the file that defines this hook, whatever their names, in lower case.
	own []string
}

// Setup checks the configuration and returns the hook.
func Setup(self abi.Self) (guest.Hook, error) {
	p := &paths{config: config{Decision: abi.Block}}
	if err := guest.Config(&p.config); err != nil {
		return nil, err
	}
	for _, file := range append(p.Modules, self.Source) {
		file = shell.Slashed(file)
		if strings.HasPrefix(file, "/") {
			p.own = append(p.own, strings.ToLower(file))
		}
	}
	for i, id := range p.Disable {
		if !shell.OneOf(id, optionalRules) {
			return nil, fmt.Errorf("config.disable[%d]: want one of %s, got %q", i+1,
				strings.ReplaceAll(optionalRules, " ", ", "), id)
		}
	}
	return p.handle, errors.Join(kit.CheckDecision("config.decision", p.Decision), p.Check(),
		p.Allow.Check("allow"), p.AllowRead.Check("allow_read"), p.ReadOnly.Check("read_only"))
}

// A refusal is a rule's id and its reason. The zero value refuses nothing.
type refusal struct{ rule, reason string }

// optionalRules are those that no list of paths can lift.
const optionalRules = "git-hooks-off print-credential own-data"

func (p *paths) handle(e *guest.Event) (guest.Verdict, error) {
	m := places.Of(e)
	var found refusal
	switch {
	case strings.HasPrefix(e.ToolName(), "mcp__"):
		found = p.judgeMCP(m, e)
	case kit.HasCommand(e):
		found = p.judgeScript(m, e)
	default:
		found = p.judgeTool(m, e)
	}
	if found.rule == "" {
		return guest.Pass(), nil
	}
	decision := p.Decision
	if found == selfApproval {
		decision = abi.Block
	}
	return guest.Verdict{Decision: decision, Reason: found.reason, Rule: found.rule}, nil
}

func (p *paths) judgeScript(m *places.Map, e *guest.Event) refusal {
	var commands []shell.Command
	// moved are the files that change when a secrets file is copied or moved inside the project. That sets
	// a worktree up or keeps a backup. Whether it would expose the file is judged apart.
	moved := map[string]bool{}
	err := kit.Walk(e, func(c *shell.Command) {
		commands = append(commands, *c)
		for _, file := range c.Files {
			from, to := m.Real(file.Path), m.Real(file.To)
			if to != "" && m.Inside(from) && m.Inside(to) && p.Has(m, from, false) {
				moved[to] = true
				moved[from] = moved[from] || file.Use == shell.Moves
			}
		}
	})
	script := kit.Script(e)
	// This comes first, since a person can lift any other refusal.
	for i := range commands {
		if answers(&commands[i]) {
			return selfApproval
		}
	}
	if err != nil && mentionsAnswer(script) {
		return selfApproval
	}
	for i := range commands {
		found := p.judgeCommand(m, &commands[i], script, moved)
		if found.rule != "" {
			return found
		}
	}
	if err != nil {
		return refusal{"unreadable", kit.Unreadable(err)}
	}
	return refusal{}
}

func (p *paths) judgeCommand(m *places.Map, c *shell.Command, script string, moved map[string]bool) refusal {
	applies := func(rule string) bool { return !slices.Contains(p.Disable, rule) }
	switch {
	case c.ShowsCredential && applies("print-credential"):
		return refusal{"print-credential", "This command prints a credential. Hand it straight to the program that " +
			"needs it, as in TOKEN=$(...) program, or ask the user to run it."}
	case c.Machine != shell.Local:
		return refusal{}
	case changesSettings(c):
		return refusal{"settings",
			"This command changes hook or agent settings, which only the user may do. Tell them what you need."}
	case p.usesOwnData(m, c) && applies("own-data"):
		return refusal{"own-data", "This command reaches the goals, conversations and records that wasmhooks keeps, " +
			"which only the user may do. Tell them what you need."}
	case turnsGitHooksOff(m, c, script) && applies("git-hooks-off"):
		return refusal{"git-hooks-off",
			"This command turns git's hooks off. Let them run and fix what they report, or ask the user."}
	}
	for _, file := range c.Files {
		file.Path = m.Real(file.Path)
		if moved[file.Path] && (file.Use == shell.Overwrites || file.Use == shell.Moves && file.To != "") {
			file.Use = shell.Alters
		}
		found := cmp.Or(p.forbidden(m, file), p.outside(m, file, true))
		if found.rule != "" {
			return found
		}
	}
	return refusal{}
}

func (p *paths) judgeTool(m *places.Map, e *guest.Event) refusal {
	realPath := m.Real(shell.Slashed(e.RealPath()))
	for i, file := range toolAccesses(e) {
		file.Path = m.Resolve(file.Written)
		// A link is judged by its own name too, but it is the target that must be in bounds.
		found := p.forbidden(m, file)
		if i == 0 && realPath != "" && file.Written[0] != '~' {
			file.Path = realPath
			found = cmp.Or(found, p.forbidden(m, file))
		}
		found = cmp.Or(found, p.outside(m, file, false))
		if found.rule != "" {
			return found
		}
	}
	return refusal{}
}

// toolAccesses starts with the file that real_path describes, if there is one.
func toolAccesses(e *guest.Event) []shell.Access {
	input, tool := e.ToolInput(), strings.ToLower(e.ToolName())
	text := func(key string) string { return input.Get(key).String() }
	switch tool {
	case "apply_patch":
		return shell.PatchAccesses(text("command"))
	case "glob", "grep":
		folder := cmp.Or(text("path"), ".")
		files := []shell.Access{{Written: folder, Tree: true}}
		glob := text("glob")
		if tool == "glob" {
			// It lists names, which are no secret, so only the folder counts.
			glob = shell.Slashed(text("pattern"))
			glob = glob[:strings.LastIndexByte(glob[:strings.IndexAny(glob+"*", "*?[{")], '/')+1]
		}
		glob = shell.Slashed(glob)
		if glob != "" && glob[0] != '/' && glob[0] != '~' {
			glob = folder + "/" + glob
		}
		if glob != "" && !strings.Contains(glob, "!") {
			files = append(files, shell.Access{Written: glob})
		}
		return files
	}
	file := shell.Access{Written: cmp.Or(text("file_path"), text("notebook_path"), e.RealPath()), Use: shell.Overwrites}
	if strings.Contains(tool, "read") {
		file.Use = shell.Shows
	}
	if file.Written == "" {
		return nil
	}
	return []shell.Access{file}
}

// forbidden refuses a file that is out of reach wherever it is.
func (p *paths) forbidden(m *places.Map, file shell.Access) refusal {
	changes := file.Use >= shell.Alters
	destroys := file.Use >= shell.Overwrites && p.Has(m, file.Path, file.Tree) && !m.SurelyScratch(file.Path)
	switch {
	case p.Exposes(m, file) || destroys:
		return refusal{"secret-file", places.Show(file.Path) +
			" holds secrets. Use an example file instead, or ask the user for what you need to know or change."}
	case changes && (p.isSettings(m, file) || isModule(m, file) && !p.Allow.Has(m, file.Path)):
		return refusal{"settings", places.Show(file.Path) +
			" holds hook or agent settings, which only the user may change. Tell them what you need."}
	case changes && p.ReadOnly.HasInAnyCase(m, file.Path):
		return refusal{"read-only", places.Show(file.Path) +
			" is read-only for you. Leave it as it is, or ask the user to change it."}
	}
	return refusal{}
}
