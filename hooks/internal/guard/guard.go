// Package guard is builtin:guard, which stops commands and MCP calls that lose work or data, or
// expose secrets files. It guards against accidents, and is no barrier to a determined agent.
package guard

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/hooks/internal/places"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

type config struct {
	Decision          abi.Decision `json:"decision"`
	StandardRules     bool         `json:"standard_rules"`
	Disable           []string     `json:"disable"`
	ProtectedBranches places.Globs `json:"protected_branches"`
	Disposable        places.Globs `json:"disposable"`
	places.Secrets
	Rule []rule `json:"rule"`
}

type guard struct {
	config
	words *vocabulary
	// byProgram and byGitCommand hold the rules that name one. The others are for any command's files or words.
	byProgram, byGitCommand map[string][]*rule
	onFiles, onShapes       []*rule
}

// Setup checks the configuration and returns the hook.
func Setup(abi.Self) (guest.Hook, error) {
	g := &guard{words: newVocabulary(), byProgram: make(map[string][]*rule, 256), byGitCommand: map[string][]*rule{}}
	g.StandardRules = true
	if err := guest.Config(&g.config); err != nil {
		return nil, err
	}
	err := errors.Join(kit.CheckDecision("config.decision", g.decision()), g.Check(),
		g.ProtectedBranches.Check("protected_branches"), g.Disposable.Check("disposable"))
	if err != nil {
		return nil, err
	}
	for i := range g.Rule {
		if err := g.Rule[i].complete(); err != nil {
			return nil, fmt.Errorf("config.rule[%d]: %w", i+1, err)
		}
	}
	standard := standardRules()
	if !g.StandardRules {
		standard = slices.DeleteFunc(standard, func(r rule) bool { return !g.configures(r.ID) })
		g.OnlyListed = true
	}
	if len(standard)+len(g.Rule) == 0 {
		return nil, errors.New("there are no rules: add a [[hook.config.rule]], or remove standard_rules = false")
	}
	return g.handle, g.index(slices.Concat(standard, g.Rule))
}

func (c *config) decision() abi.Decision { return cmp.Or(c.Decision, abi.Block) }

// configures reports whether the entry lists branches or files for a standard rule to protect.
func (c *config) configures(id string) bool {
	return id == "git-protected-branch" && len(c.ProtectedBranches) > 0 ||
		id == "secret-file" && len(c.SecretFiles) > 0
}

func (g *guard) index(rules []rule) error {
	var ids []string
	for i := range rules {
		r := &rules[i]
		ids = append(ids, r.ID)
		r.words = strings.Fields(r.Command)
		switch {
		case slices.Contains(g.Disable, r.ID):
		case r.byShape:
			g.onShapes = append(g.onShapes, r)
		case r.Command == "":
			g.onFiles = append(g.onFiles, r)
		case r.words[0] == "git" && len(r.words) > 1 && !shell.HasGlob(r.words[1]) && r.words[1] != "...":
			for subcommand := range strings.SplitSeq(r.words[1], "|") {
				g.byGitCommand[subcommand] = append(g.byGitCommand[subcommand], r)
			}
		default:
			for program := range strings.SplitSeq(strings.ToLower(r.words[0]), "|") {
				g.byProgram[program] = append(g.byProgram[program], r)
			}
		}
	}
	ids = slices.Compact(ids)
	for _, id := range g.Disable {
		if !slices.Contains(ids, id) {
			return fmt.Errorf("config.disable: there is no rule %q; the rules are %s", id, strings.Join(ids, ", "))
		}
	}
	return nil
}

func (g *guard) handle(e *guest.Event) (guest.Verdict, error) {
	tool := e.ToolName()
	if !isMCP(tool) && !kit.HasCommand(e) {
		return guest.Pass(), nil
	}
	c := &call{config: &g.config, words: g.words, event: e, places: places.Of(e)}
	judge := func(command *shell.Command) { g.judge(command, c) }
	if isMCP(tool) {
		c.Command = &shell.Command{Name: tool}
		c.shape = new(c.toolShape())
		g.apply(g.onShapes, c)
		for _, script := range g.toolScripts(e) {
			_ = kit.WalkScript(script, judge) // as below
		}
	}
	err := kit.Walk(e, judge)
	// An MCP tool's command may be in any language.
	if err != nil && !isMCP(tool) && g.decision().Stricter(c.verdict.Decision) {
		return guest.Verdict{Decision: g.decision(), Reason: kit.Unreadable(err), Rule: "unreadable"}, nil
	}
	return c.verdict, nil
}

func (g *guard) judge(command *shell.Command, c *call) {
	if c.verdict.Decision == abi.Block {
		return
	}
	c.Command, c.options, c.losses, c.shape = command, nil, nil, nil
	if command.Name == "git" && len(command.Args) > 0 { // its arguments start with the subcommand
		g.apply(g.byGitCommand[command.Args[0]], c)
	}
	g.apply(g.byProgram[shell.Family(command.Name)], c)
	if len(command.Files) > 0 || command.RunsDownload {
		g.apply(g.onFiles, c)
	}
	if tool := g.launched(command); tool != nil {
		g.judge(tool, c)
	} else if id, listed := g.words.programs[command.Name]; command.Name != "" && (!listed || id != "") {
		g.apply(g.onShapes, c)
	}
}

// launched returns the listed tool that a command starts without saying "exec", as `yarn prisma`
// and `python -m django` do.
func (g *guard) launched(c *shell.Command) *shell.Command {
	args, name := c.Args, shell.Family(c.Name)
	isManagePy := func(arg string) bool { return path.Base(arg) == "manage.py" }
	switch {
	case len(args) > 1 && (name == "python" && args[0] == "-m" || name == "go" && shell.OneOf(args[0], "run tool")):
		args = args[1:]
	case name == "python" && slices.ContainsFunc(args, isManagePy):
		args = args[slices.IndexFunc(args, isManagePy):]
	case !shell.OneOf(name, "yarn pnpm bun spring ddev lando"):
		return nil
	case len(args) > 1 && shell.OneOf(args[0], "--filter -F -C --dir --cwd workspace"):
		args = args[2:]
	case len(args) > 0 && args[0] == "run":
		args = args[1:]
	}
	if len(args) == 0 {
		return nil
	}
	name = shell.Family(path.Base(args[0]))
	_, listed := g.words.programs[name]
	if !listed && g.byProgram[name] == nil && g.words.role(name) != database || name == "git" {
		return nil
	}
	return &shell.Command{Name: name, Args: args[1:], Dir: c.Dir, Machine: c.Machine, Stdin: c.Stdin, Env: c.Env}
}

func (g *guard) apply(rules []*rule, c *call) {
	for _, r := range rules {
		decision := cmp.Or(r.Decision, g.decision())
		c.subject, c.operand = "", ""
		if !decision.Stricter(c.verdict.Decision) || !r.matches(c) {
			continue
		}
		if r.asks != nil && g.Decision == "" && r.asks(c) && isAttended(c.event) {
			decision = abi.Ask
		}
		if decision.Stricter(c.verdict.Decision) {
			reason := c.describe(r) + " " + r.Reason + " (guard rule " + r.ID + ")"
			c.verdict = guest.Verdict{Decision: decision, Reason: reason, Rule: r.ID}
		}
	}
}

// isAttended reports whether a question would get an answer. A user who has switched their agent's
// questions off may have left, and a block lets that run go on where a question would stall it.
func isAttended(e *guest.Event) bool {
	mode := e.Get("host_event").Get("permission_mode").String()
	return e.AskWaits() || !e.CannotAsk() && mode != "bypassPermissions" && mode != "dontAsk"
}

// call is a command or an MCP tool that is being judged.
type call struct {
	*shell.Command
	config *config
	words  *vocabulary
	event  *guest.Event
	places *places.Map
	// verdict is the strictest so far.
	verdict guest.Verdict

	// options, losses and shape are worked out once a rule has asked. losses has an entry for each file.
	options *shell.Options
	losses  []loss
	shape   *shape

	// operands are those after the words of the rule at hand.
	operands []string
	// subject is the file or branch that made the rule match, if any.
	subject string
	// operand is the word that made the rule's test hold, if any.
	operand string
}

// describe names the command by the words that r matched. The rest may hold a password.
func (c *call) describe(r *rule) string {
	words := []string{c.Name}
	switch {
	case r.Command != "":
		words = append(words, r.matchedWords(c)...)
	case c.Name == "git":
		words = append(words, c.Args[0])
	case c.operand != "":
		words = append(words, c.operand)
	}
	name := "This command"
	if c.Name != "" {
		name = "`" + kit.Brief(shell.Show(strings.Join(words, " "))) + "`"
	}
	if c.subject != "" {
		return name + " on " + places.Show(c.subject) + ":"
	}
	return name + ":"
}
