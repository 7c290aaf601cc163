//go:build !wasip1

package hostsettings

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// ProgramName is this program's usual name.
const ProgramName = "agent"

// Handler is one hook in a host's settings.
type Handler struct {
	gjson.Result
	Event string
	// Group and Index are its place among the event's groups, and in its group.
	Group, Index int
	// Matcher is its group's.
	Matcher string
}

// Command is "" for a hook of another type. One that runs without a shell is quoted for one.
func (h Handler) Command() string {
	command := cmp.Or(h.Get("command").Str, h.Get("exec").Str, h.Get("bash").Str)
	args := h.Get("args")
	if !args.IsArray() {
		return command
	}
	words := []string{command}
	for _, arg := range args.Array() {
		words = append(words, arg.String())
	}
	command, _ = shell.Join(words...) // a word with a zero byte cannot be run either
	return command
}

// Handlers lists the hooks in a settings file, whether the host has them in groups or not.
func Handlers(document gjson.Result) (handlers []Handler) {
	for event, groups := range document.Get("hooks").ForEach {
		for g, group := range groups.Array() {
			members := group.Get("hooks").Array()
			if (Handler{Result: group}).Command() != "" {
				members = append(members, group)
			}
			for i, handler := range members {
				handlers = append(handlers, Handler{handler, event.Str, g, i, group.Get("matcher").Str})
			}
		}
	}
	return handlers
}

// BridgeHandlers lists the hooks in a settings file that call agent hook.
func BridgeHandlers(document gjson.Result) []Handler {
	return slices.DeleteFunc(Handlers(document), func(h Handler) bool { return !IsBridgeCommand(h.Command()) })
}

// IsBridgeCommand reports whether a hook's command starts with agent hook.
func IsBridgeCommand(command string) bool {
	words := commandWords(command)
	if len(words) < 3 || words[1] != "hook" || !slices.ContainsFunc(words, isHostFlag) {
		return false
	}
	self, _ := os.Executable()
	name := filepath.Base(words[0])
	// A copy of this program under another name may have written the entry.
	asInstalled := len(words) >= 6 && words[2] == "--host" && words[4] == "--timeout"
	return asInstalled || strings.TrimSuffix(name, ".exe") == ProgramName || name == filepath.Base(self)
}

// commandWords returns the program that a hook starts, and its arguments. It knows the forms that
// agent install writes for PowerShell, and for a host that has no shell.
func commandWords(command string) []string {
	command, _, _ = strings.Cut(strings.TrimPrefix(command, "& "), PowerShellOnFailure)
	words := shell.FirstCommand(command)
	if wrapper := ExitTwoOnFailure(); len(words) > len(wrapper) && slices.Equal(words[:len(wrapper)], wrapper) {
		return words[len(wrapper):]
	}
	return words
}

// PowerShellOnFailure comes between a command and the block to run if it fails or is not found.
const PowerShellOnFailure = "; if ($LASTEXITCODE -ne 0) "

// ExitTwoOnFailure returns the words before a program that turn its every failure into exit status 2.
func ExitTwoOnFailure() []string { return []string{"/bin/sh", "-c", `"$@" || exit 2`, "wasmhooks"} }

func isHostFlag(word string) bool { return word == "--host" || strings.HasPrefix(word, "--host=") }

// Program returns the first word of one of [BridgeHandlers]. An expansion comes out as [shell.Unknown].
func (h Handler) Program() string { return commandWords(h.Command())[0] }

// Flags reads one of [BridgeHandlers]. It fails on a value that only a shell can work out.
func (h Handler) Flags() (BridgeFlags, error) {
	args := commandWords(h.Command())[2:]
	for _, arg := range args {
		if strings.Contains(arg, shell.Unknown) {
			shown := strings.ReplaceAll(arg, shell.Unknown, "$...")
			return BridgeFlags{}, fmt.Errorf("the shell fills in a part of %q", shown)
		}
	}
	return ParseBridgeFlags(args)
}

// BridgeFlags are the flags of agent hook.
type BridgeFlags struct {
	Host                string
	Timeout, AskTimeout time.Duration
	ConfigFile, Server  string
	TrustProject        bool
	NoSandbox, Managed  bool
	Env                 []string
}

// Define adds the flags to a set, which parses them into f.
func (f *BridgeFlags) Define(set *pflag.FlagSet) {
	set.StringVar(&f.Host, "host", "",
		"the agent that calls: claude-code, codex, gemini, letta, copilot, opencode, cursor or hermes")
	set.DurationVar(&f.Timeout, "timeout", 0, "refuse the call after this `TIME`, "+
		"which must be shorter than the host's timeout (default: 5s under the host's default)")
	set.DurationVar(&f.AskTimeout, "ask-timeout", 0,
		"let an ask about a tool call wait this much `TIME` for agent allow, within --timeout; a goal sets it")
	set.StringVar(&f.ConfigFile, "config", "", "read this `FILE` in place of the user's and the project's agent.toml")
	set.StringVar(&f.Server, "server", "", "also ask the agent serve at this `URL`, with the token in AGENT_TOKEN")
	set.BoolVar(&f.TrustProject, "trust-project", false, "trust the project's agent.toml, as in CI")
	set.BoolVar(&f.NoSandbox, "no-sandbox", false, "run hooks' commands with all your rights")
	set.BoolVar(&f.Managed, "managed", false, "marks an entry in the host's managed settings")
	set.StringArrayVar(&f.Env, "env", nil, "`NAME=FOLDER` for HOME, AGENT_HOME or XDG_*_HOME; "+
		"with any, the environment has no say in which policy applies")
}

// ParseBridgeFlags reads the arguments after "agent hook". Beside an error it still gives the Host,
// in whose form the error has to be answered.
func ParseBridgeFlags(args []string) (f BridgeFlags, err error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	f.Define(set)
	err = set.Parse(args)
	switch {
	case err != nil:
		f.Host = hostAmong(args)
	case set.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", set.Arg(0))
	case f.Host == "":
		err = errors.New("--host is missing")
	case f.Timeout < 0:
		err = errors.New("--timeout is negative")
	}
	// Otherwise --config "$UNSET" would mean no policy.
	set.Visit(func(flag *pflag.Flag) {
		if err == nil && flag.Value.String() == "" {
			err = fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	})
	return f, err
}

// hostAmong finds --host in arguments that do not parse.
func hostAmong(args []string) string {
	for i, arg := range args {
		if name, ok := strings.CutPrefix(arg, "--host="); ok {
			return name
		} else if arg == "--host" && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}
