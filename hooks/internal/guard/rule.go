package guard

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// A rule describes a dangerous command. Users write the same fields in TOML.
type rule struct {
	ID string `json:"id"`
	// Command is the program and its subcommands. A word may be alternatives joined by |, and
	// after the first, a glob, or ... for any number of words.
	Command string `json:"command"`
	// Flags must all be there, and Unless none. Each may be alternatives joined by |.
	Flags  []string `json:"flags"`
	Unless []string `json:"unless"`
	// Args are globs, one of which a later operand must match.
	Args     []string     `json:"args"`
	Reason   string       `json:"reason"`
	Decision abi.Decision `json:"decision"`

	// test is for what the fields above cannot say.
	test func(*call) bool
	// byShape marks a rule without a command that is for the words of any program or MCP tool.
	byShape bool
	// asks picks the matches that a person should decide, if one is there.
	asks func(*call) bool
	// sparesTrials lets dry runs pass.
	sparesTrials bool
	// ofUser marks a rule from the configuration.
	ofUser bool
	words  []string
}

// complete checks a user's rule.
func (r *rule) complete() error {
	words := strings.Fields(r.Command)
	switch {
	case len(words) == 0:
		return errors.New(`command is missing: add one, such as command = "npm publish"`)
	case r.Reason == "":
		return errors.New("reason is missing: add one that tells the model what to do instead")
	case shell.HasGlob(words[0]) || strings.Contains(words[0], "/"):
		return fmt.Errorf("command: want a program's plain name first, got %q", words[0])
	}
	r.ofUser = true
	r.ID = cmp.Or(r.ID, strings.Join(words, "-"))
	// A flag written in the command means the same as one in flags.
	isFlag := func(word string) bool { return strings.HasPrefix(word, "-") }
	subcommands := []string{shell.Family(words[0])}
	for _, word := range words[1:] {
		if isFlag(word) {
			r.Flags = append(r.Flags, word)
		} else {
			subcommands = append(subcommands, word)
		}
	}
	r.Command = strings.Join(subcommands, " ")
	for _, flag := range slices.Concat(r.Flags, r.Unless) {
		if !isFlag(flag) {
			return fmt.Errorf("%q is no flag: flags and unless take words that start with -", flag)
		}
	}
	for _, glob := range slices.Concat(subcommands, r.Args) {
		if _, err := path.Match(glob, ""); err != nil {
			return fmt.Errorf("%q is not a valid glob", glob)
		}
	}
	return kit.CheckDecision("decision", cmp.Or(r.Decision, abi.Block))
}

func (r *rule) matches(c *call) bool {
	if r.Command == "" {
		return r.test(c)
	}
	o := c.parsed()
	end, ok := shell.Subcommand(r.words[1:], o, 0)
	lacks := func(flag string) bool { return !r.hasFlag(o, flag) }
	if !ok || o.Has("--help -help") || slices.ContainsFunc(r.Unless, o.Has) || slices.ContainsFunc(r.Flags, lacks) {
		return false
	}
	c.operands = o.Operands[end:]
	named := func(operand string) bool {
		return slices.ContainsFunc(r.Args, func(glob string) bool { return shell.WordMatches(glob, operand) })
	}
	return (len(r.Args) == 0 || slices.ContainsFunc(c.operands, named)) && (r.test == nil || r.test(c)) &&
		(!r.sparesTrials || forReal(c))
}

func (r *rule) hasFlag(o *shell.Options, flag string) bool {
	return o.Has(flag) || r.ofUser && o.HasAsWritten(flag)
}

// matchedWords lists the subcommands, flags and operand for which the rule has just matched.
func (r *rule) matchedWords(c *call) (words []string) {
	subcommands := c.options.Operands[:len(c.options.Operands)-len(c.operands)]
	for _, pattern := range r.words[1:] {
		i := slices.IndexFunc(subcommands, func(word string) bool { return shell.WordMatches(pattern, word) })
		if i >= 0 {
			words = append(words, quotable(subcommands[i], pattern))
			subcommands = subcommands[i+1:]
		}
	}
	for _, flag := range r.Flags {
		names := strings.FieldsFunc(flag, func(c rune) bool { return c == '|' || c == ' ' })
		isThere := func(name string) bool { return r.hasFlag(c.options, name) }
		words = append(words, names[slices.IndexFunc(names, isThere)])
	}
	for _, glob := range r.Args {
		if i := slices.IndexFunc(c.operands, func(word string) bool { return shell.WordMatches(glob, word) }); i >= 0 {
			return append(words, quotable(c.operands[i], glob))
		}
	}
	if c.operand != "" {
		words = append(words, c.operand)
	}
	return words
}

// quotable returns pattern in place of a word that may hold a password, as a URL or a setting may.
func quotable(word, pattern string) string {
	if strings.ContainsAny(word, "@=? ") {
		return pattern
	}
	return word
}

func (c *call) parsed() *shell.Options {
	if c.options == nil {
		c.options = shell.ParseOptions(c.Args, shell.Valued(c.Command))
	}
	return c.options
}
