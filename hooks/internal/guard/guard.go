// Package guard is builtin:guard, which stops shell commands that lose work or data, or expose
// secrets files. It guards against accidents, and is no barrier to a determined agent.
package guard

import (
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
	analyzer *shell.Analyzer
	// byProgram holds the rules that name a program, and general those for any command.
	byProgram map[string][]*rule
	general   []*rule
}

// Setup checks the configuration and returns the hook.
func Setup(abi.Self) (guest.Hook, error) {
	g := &guard{analyzer: shell.NewAnalyzer(), byProgram: map[string][]*rule{}}
	g.Decision, g.StandardRules = abi.Block, true
	if err := guest.Config(&g.config); err != nil {
		return nil, err
	}
	err := errors.Join(kit.CheckDecision("config.decision", g.Decision), g.Check(),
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

// configures reports whether the entry lists branches or files for a standard rule to protect.
func (c *config) configures(id string) bool {
	return id == "git-protected-branch" && len(c.ProtectedBranches) > 0 || id == "secret-file" && len(c.SecretFiles) > 0
}

func (g *guard) index(rules []rule) error {
	var ids []string
	for i := range rules {
		r := &rules[i]
		if !slices.Contains(ids, r.ID) {
			ids = append(ids, r.ID)
		}
		r.words = strings.Fields(r.Command)
		switch {
		case slices.Contains(g.Disable, r.ID):
		case r.Command == "":
			g.general = append(g.general, r)
		default:
			for program := range strings.SplitSeq(strings.ToLower(r.words[0]), "|") {
				g.byProgram[program] = append(g.byProgram[program], r)
			}
		}
	}
	for _, id := range g.Disable {
		if !slices.Contains(ids, id) {
			return fmt.Errorf("config.disable: there is no rule %q; the rules are %s", id, strings.Join(ids, ", "))
		}
	}
	return nil
}

func (g *guard) handle(e *guest.Event) (guest.Verdict, error) {
	script := kit.Script(e)
	if script == "" {
		return guest.Pass(), nil
	}
	var verdict guest.Verdict
	c := &call{config: &g.config, places: places.Of(e)}
	err := g.analyzer.Walk(script, c.places.Start, func(command *shell.Command) {
		if verdict.Decision == abi.Block {
			return
		}
		c.Command, c.options, c.losses = command, nil, nil
		g.apply(g.byProgram[family(command.Name)], c, &verdict)
		if len(command.Files) > 0 || command.RunsDownload {
			g.apply(g.general, c, &verdict)
		}
	})
	if err != nil && g.Decision.Stricter(verdict.Decision) {
		verdict = guest.Verdict{Decision: g.Decision, Reason: kit.Unreadable(err)}
	}
	return verdict, nil
}

// family gives mkfs.ext4 and python3.12 the rules of mkfs and python.
func family(program string) string {
	switch {
	case strings.HasPrefix(program, "mkfs.") || strings.HasPrefix(program, "newfs"):
		return "mkfs"
	case strings.HasPrefix(program, "python"):
		return "python"
	}
	return program
}

func (g *guard) apply(rules []*rule, c *call, verdict *guest.Verdict) {
	for _, r := range rules {
		decision := r.Decision
		if decision == "" {
			decision = g.Decision
		}
		c.subject, c.operand = "", ""
		if decision.Stricter(verdict.Decision) && r.matches(c) {
			reason := c.describe(r) + " " + r.Reason + " (guard rule " + r.ID + ")"
			*verdict = guest.Verdict{Decision: decision, Reason: reason}
		}
	}
}

// call is a command that is being judged.
type call struct {
	*shell.Command
	config  *config
	places  *places.Map
	options *shell.Options
	// operands are those after the words of the rule at hand.
	operands []string
	// losses has an entry for each file, once a rule has asked.
	losses []loss
	// subject is the file or branch that made the rule match, if any.
	subject string
	// operand is the word that made the rule's test hold, if any.
	operand string
}

// describe names the command by the words that r matched. The rest may hold a password.
func (c *call) describe(r *rule) string {
	words := []string{c.Name}
	if r.Command != "" {
		words = append(words, r.matchedWords(c)...)
	} else if c.Name == "git" {
		words = append(words, c.Args[0])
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
