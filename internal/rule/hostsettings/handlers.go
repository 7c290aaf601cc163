//go:build !wasip1

package hostsettings

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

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

// Command is "" for a hook of another type.
func (h Handler) Command() string { return h.Get("command").Str }

// Handlers lists the hooks in a settings file.
func Handlers(document gjson.Result) (handlers []Handler) {
	for event, groups := range document.Get("hooks").ForEach {
		for g, group := range groups.Array() {
			for i, handler := range group.Get("hooks").Array() {
				handlers = append(handlers, Handler{handler, event.Str, g, i, group.Get("matcher").Str})
			}
		}
	}
	return handlers
}

// IsBridgeCommand reports whether a hook's command starts with agent hook.
func IsBridgeCommand(command string) bool { return BridgeWords(command) != nil }

// BridgeWords returns the words of a command that starts with agent hook, or nil. An expansion
// comes out as [shell.Unknown].
func BridgeWords(command string) []string {
	words := shell.FirstCommand(command)
	if len(words) < 3 || words[1] != "hook" || !slices.ContainsFunc(words, isHostFlag) {
		return nil
	}
	self, _ := os.Executable()
	name := filepath.Base(words[0])
	if strings.TrimSuffix(name, ".exe") != ProgramName && name != filepath.Base(self) {
		return nil
	}
	return words
}

func isHostFlag(word string) bool { return word == "--host" || strings.HasPrefix(word, "--host=") }

// BridgeFlags are the flags of agent hook that say which policy applies.
type BridgeFlags struct {
	ConfigFile, Server string
	TrustProject       bool
	Env                []string
}

// ParseBridgeFlags reads the result of [BridgeWords]. It fails on a value that only a shell can work out.
func ParseBridgeFlags(words []string) (f BridgeFlags, _ error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.String("host", "", "")
	flags.String("timeout", "", "")
	flags.StringVar(&f.ConfigFile, "config", "", "")
	flags.StringVar(&f.Server, "server", "", "")
	flags.BoolVar(&f.TrustProject, "trust-project", false, "")
	flags.StringArrayVar(&f.Env, "env", nil, "")
	if err := flags.Parse(words[2:]); err != nil {
		return f, err
	}
	for _, value := range slices.Concat([]string{f.ConfigFile, f.Server}, f.Env, flags.Args()) {
		if strings.Contains(value, shell.Unknown) {
			return f, fmt.Errorf("the shell fills in a part of %q", strings.ReplaceAll(value, shell.Unknown, "$..."))
		}
	}
	return f, nil
}
