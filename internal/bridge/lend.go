package bridge

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2/maybe"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

// loan is what one run of a host needs, so that its tool events reach a goal's hooks.
type loan struct {
	Loading
	handlers map[string]handler
	// own are the installed entries that have the goal's policy.
	own      []installed
	settings hostsettings.Session
	getenv   func(string) string
}

// leaveOut drops the handlers of the events for which the host runs one of its own entries. A
// handler that waits for a person stays, since those have no time for it.
func (l loan) leaveOut(runs func(installed) bool) {
	for _, entry := range l.own {
		waits := l.AskTimeout > 0 && (canWaitAt(abi.EventName(entry.Event)) || entry.Event == skillCommand)
		if !waits && matchesAll(entry.Matcher) && runs(entry) {
			delete(l.handlers, entry.Event)
		}
	}
}

// lendClaudeCode puts the handlers in a plugin, since a second --settings would replace the user's.
func lendClaudeCode(l loan) ([]string, error) {
	l.leaveOut(func(installed) bool { return true })
	if len(l.handlers) == 0 {
		return nil, nil
	}
	hooks := map[string]any{}
	for event, entry := range l.handlers {
		hooks[event] = []any{map[string]any{"hooks": []handler{entry}}}
	}
	manifest := encode(map[string]any{"name": "wasmhooks", "hooks": hooks})
	database, err := app.DatabasePath(l.getenv)
	if err != nil {
		return nil, err
	}
	plugin := filepath.Join(filepath.Dir(database), "plugins", digest(string(manifest)))
	path := filepath.Join(plugin, ".claude-plugin", "plugin.json")
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return []string{"--plugin-dir", plugin}, maybe.WriteFile(path, manifest, 0o600)
}

// lendCodex puts the handlers on the command line, with trust for them alone. Codex skips an
// installed entry without a word unless the user has reviewed it, so only those count.
func lendCodex(l loan) (args []string, _ error) {
	l.leaveOut(l.codexTrusts)
	var states []string
	for _, entry := range l.own {
		// Whether these run depends on Codex's trust in the project.
		if _, lent := l.handlers[entry.Event]; lent && entry.file.Scope == hostsettings.Project {
			states = append(states, fmt.Sprintf("%s={enabled=false}", encode(codexPlace(entry))))
		}
	}
	for _, event := range slices.Sorted(maps.Keys(l.handlers)) {
		lent := l.handlers[event]
		table := fmt.Sprintf(`type="command",command=%s,timeout=%d`, encode(lent.Command), lent.Timeout)
		if lent.OnFailure != "" {
			table += fmt.Sprintf(",onFailure=%s", encode(lent.OnFailure))
		}
		args = append(args, "-c", "hooks."+event+"=[{hooks=[{"+table+"}]}]")
		place := codexPlace(installed{hostsettings.Handler{Event: event}, hostsettings.File{Path: codexFlagsFile}})
		states = append(states, fmt.Sprintf("%s={trusted_hash=%q}", encode(place), codexHash(event, lent)))
	}
	if len(args) == 0 {
		return nil, nil
	}
	return append(args, "-c", "hooks.state={"+strings.Join(states, ",")+"}"), nil
}

func (l loan) codexTrusts(entry installed) bool {
	if entry.file.Scope != hostsettings.User {
		return entry.file.Scope == hostsettings.Managed
	}
	var written handler
	_ = json.Unmarshal([]byte(entry.Raw), &written)
	key := "hooks.state." + gjson.Escape(codexPlace(entry)) + ".trusted_hash"
	return l.TrustsAll || slices.ContainsFunc(l.settings.Documents, func(d hostsettings.Document) bool {
		return d.Scope == hostsettings.User && d.Get(key).Str == codexHash(entry.Event, written)
	})
}

// codexPlace is an entry's key in hooks.state.
func codexPlace(entry installed) string {
	return fmt.Sprintf("%s:%s:%d:%d", entry.file.Path, hostsettings.SnakeCase(entry.Event), entry.Group, entry.Index)
}

// codexHash is what Codex stores of a handler that the user has reviewed. It hashes keys in order.
func codexHash(event string, h handler) string {
	fields := map[string]any{"async": false, "command": h.Command, "timeout": h.Timeout, "type": h.Type}
	if h.OnFailure != "" {
		fields["onFailure"] = h.OnFailure
	}
	group := map[string]any{"event_name": hostsettings.SnakeCase(event), "hooks": []any{fields}}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(encode(group)))
}

// codexFlagsFile is where Codex says that the hooks of its command line come from.
const codexFlagsFile = "/<session-flags>/config.toml"
