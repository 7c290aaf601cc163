package rules

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// A commandPattern is a program with its subcommands and flags. Any word may be alternatives.
type commandPattern struct {
	// words are as written, and programs in lower case.
	words, programs    []string
	subcommands, flags []string
}

func newCommandPattern(text string) (commandPattern, error) {
	p := commandPattern{words: strings.Fields(text)}
	if len(p.words) == 0 || strings.ContainsAny(p.words[0], `*?[/\^$()`) {
		return p, fmt.Errorf(`want a program's plain name first, such as "curl|wget" or "git push", got %q`, text)
	}
	for program := range strings.SplitSeq(p.words[0], "|") {
		program = shell.ProgramName(program)
		p.programs = append(p.programs, program, shell.CmdletName(program))
	}
	for _, word := range p.words[1:] {
		if _, err := path.Match(word, ""); err != nil {
			return p, fmt.Errorf("%q is not a valid glob", word)
		}
		if strings.HasPrefix(word, "-") {
			p.flags = append(p.flags, word)
		} else {
			p.subcommands = append(p.subcommands, word)
		}
	}
	return p, nil
}

func (p commandPattern) matches(program abi.Program) bool {
	family, args := shell.Family(program.Name), program.Args
	if !slices.Contains(p.programs, program.Name) && !slices.Contains(p.programs, family) {
		runsModule := family == "python" && len(args) > 1 && args[0] == "-m"
		return runsModule && p.matches(abi.Program{Name: args[1], Args: args[2:]})
	}
	o := shell.ParseOptions(args, shell.Valued(&shell.Command{Name: program.Name, Args: args}))
	_, found := shell.Subcommand(p.subcommands, o, 0)
	lacks := func(flag string) bool { return !o.HasAsWritten(flag) }
	return found && !slices.ContainsFunc(p.flags, lacks)
}

// starts reports whether a command begins with the pattern's very words. An approval rests on no
// guess, such as which word is the value of a flag, or that ./go is go.
func (p commandPattern) starts(command string) bool {
	words := strings.Fields(command)
	return len(words) >= len(p.words) && slices.EqualFunc(p.words, words[:len(p.words)], shell.WordMatches)
}

// analysis is the event's command, which the host is asked about at most once.
type analysis struct {
	asked    bool
	programs []abi.Program
	err      error
}

var errUnknownProgram = errors.New("a program's name is known only when it runs")

// runs reports whether the command runs one of patterns. With an error, it may.
func (a *analysis) runs(patterns []commandPattern) (bool, error) {
	if !a.asked {
		a.asked = true
		a.programs, a.err = guest.Shell()
	}
	for _, p := range patterns {
		if slices.ContainsFunc(a.programs, p.matches) {
			return true, nil
		}
	}
	if slices.ContainsFunc(a.programs, func(p abi.Program) bool { return !shell.Known(p.Name) }) {
		return false, errUnknownProgram
	}
	return false, a.err
}
