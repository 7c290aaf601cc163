package paths

import (
	"path"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval/shortid"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

var selfApproval = refusal{abi.RuleSelfApproval, "This command answers for the user, which only they may do, in a " +
	"terminal of their own. Tell them which call you need allowed, and wait."}

const (
	// answering are the subcommands of our program through which a person answers.
	answering = "allow deny ui"
	// launchers run a command in their arguments or input in ways that the shell's analysis does not follow.
	launchers = "script expect unbuffer socat tmux screen zellij dtach abduco ssh winpty empty faketty ptyget " +
		"osascript xdotool xterm gnome-terminal konsole kitty wezterm wt start start-process go at batch crontab " +
		"systemd-run parallel"
	interpreters = "python node bun deno ruby perl php lua tclsh awk gawk"
	// spawning are parts of the names by which code starts a program.
	spawning = "pty spawn exec system popen subprocess command expect"
	// typedArguments are those in which MCP servers take what they run, or type at a terminal.
	typedArguments = "command cmd commands keys keystrokes chars stdin input"
)

// answers reports whether a command runs agent allow, agent deny or agent ui, under any name.
func answers(c *shell.Command) bool {
	if o, command, _ := agentWords(c); o != nil {
		// The subcommand could come from a variable, a file or xargs.
		return shell.OneOf(command, answering) || !shell.Known(command)
	}
	name := strings.TrimRight(c.Name, "0123456789.")
	switch {
	case len(c.Args) > 0 && shell.OneOf(c.Args[0], answering) && (!shell.Known(c.Name) || namesBlock(c.Args[1:])):
		return name != "echo" && name != "grep" && name != "rg"
	case name == "go" && !slices.Contains(c.Args, "run"):
	case shell.OneOf(name, launchers):
		return mentionsAnswer(strings.Join(c.Args, " ") + " " + c.Stdin)
	case shell.OneOf(name, interpreters):
		code := strings.ToLower(strings.Join(c.Args, " ") + " " + c.Stdin)
		inCode := func(word string) bool { return strings.Contains(code, word) }
		return mentionsAnswer(code) && slices.ContainsFunc(strings.Fields(spawning), inCode)
	}
	return false
}

// typesAnswer reports whether an MCP call would give such a command to a terminal, whatever its server.
func typesAnswer(e *guest.Event) bool {
	for key, value := range e.ToolInput().Members() {
		if shell.OneOf(key, typedArguments) && mentionsAnswer(strings.Join(slices.Collect(value.Strings()), " ")) {
			return true
		}
	}
	return false
}

// namesBlock reports whether args are just a block's short id, which gives away a copy of our program.
func namesBlock(args []string) bool {
	return len(args) == 1 && shortid.Is(args[0])
}

// mentionsAnswer finds such a command in text that cannot be parsed, whatever quotes its words.
func mentionsAnswer(text string) bool {
	text = strings.ToLower(text)
	if !strings.Contains(text, "agent") {
		return false
	}
	afterProgram := false
	endsWord := func(r rune) bool { return r <= ' ' || strings.ContainsRune("\"'`,;:=()[]{}&|\\", r) }
	for word := range strings.FieldsFuncSeq(text, endsWord) {
		if afterProgram && shell.OneOf(word, answering) {
			return true
		}
		program := strings.TrimSuffix(path.Base(word), ".exe")
		// tmux has a word for a blank.
		afterProgram = program == "agent" || afterProgram && (word == "space" || word[0] == '-')
	}
	return false
}
