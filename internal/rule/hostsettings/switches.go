//go:build !wasip1

package hostsettings

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// Document is a settings file that has been read.
type Document struct {
	File
	gjson.Result
	// Unread marks a file at the project's root that the host does not read from a subfolder.
	Unread bool
}

// Session is all the settings that a host loads in one folder. A later file overrides an earlier one.
type Session struct {
	host      *Host
	Documents []Document
}

// Load reads the settings of a session in dir. It leaves out the files that cannot be read, and
// returns why.
func (h *Host) Load(dir string, getenv func(string) string) (session Session, problems []error) {
	session.host = h
	dir = project.Resolve("", dir)
	root := project.Dir(dir)
	read := h.Files(getenv, dir)
	for _, file := range h.Files(getenv, root, dir) {
		readAtRoot := h != ClaudeCode && h != Gemini && h != Letta || h == ClaudeCode && file.Scope == Local
		unread := !readAtRoot && !slices.Contains(read, file)
		document, err := Read(file.Path)
		if err != nil {
			problems = append(problems, err)
		} else if document.Exists() {
			session.Documents = append(session.Documents, Document{file, document, unread})
		}
	}
	return session, problems
}

// Switch is a setting that turns hooks off.
type Switch struct {
	File
	Key string
}

// SwitchedOff returns the setting that keeps the host from running a handler of file, or nil.
func (s Session) SwitchedOff(file File, handler Handler) *Switch {
	var switches []*Switch
	managedOnly := func(d Document) bool { return d.Scope == Managed && file.Scope != Managed }
	switch s.host {
	case ClaudeCode:
		canDisable := func(d Document) bool { return d.Scope == Managed || file.Scope != Managed }
		switches = []*Switch{
			s.last(canDisable, isTrue, "disableAllHooks"),
			s.last(managedOnly, isTrue, "allowManagedHooksOnly"),
			s.last(managedOnly, holds("true", "hooks"), "strictPluginOnlyCustomization"),
		}
	case Codex:
		requirements := func(d Document) bool {
			return managedOnly(d) && filepath.Base(d.File.Path) == "requirements.toml"
		}
		usersOwn := func(d Document) bool { return isUsers(d) && file.Scope != Managed }
		place := fmt.Sprintf("%s:%s:%d:%d", file.Path, SnakeCase(handler.Event), handler.Group, handler.Index)
		switches = []*Switch{
			s.last(anyFile, isFalse, "features.hooks", "features.codex_hooks"),
			s.last(requirements, isTrue, "allow_managed_hooks_only"),
			s.last(usersOwn, isFalse, "hooks.state."+gjson.Escape(place)+".enabled"),
		}
	case Gemini:
		const list = "hooksConfig.disabled" // of which every file's counts
		listed := holds(handler.Command(), handler.Get("name").Str)
		switches = []*Switch{
			s.last(anyFile, isFalse, "hooksConfig.enabled"),
			s.last(func(d Document) bool { return listed(d.Get(list)) }, listed, list),
		}
	case Letta:
		const key = "hooks.disabled"
		userSays := slices.ContainsFunc(s.Documents, func(d Document) bool { return isUsers(d) && d.Get(key).IsBool() })
		decides := func(d Document) bool { return isUsers(d) || !userSays && isTrue(d.Get(key)) }
		switches = []*Switch{s.last(decides, isTrue, key)}
	case Copilot:
		canDisable := func(Document) bool { return file.Scope != Managed }
		switches = []*Switch{
			s.last(canDisable, isTrue, "disableAllHooks"),
			s.last(managedOnly, isTrue, "allowManagedHooksOnly"),
		}
	}
	for _, found := range switches {
		if found != nil {
			return found
		}
	}
	return nil
}

// AwaitsConsent reports whether Hermes would skip a handler, since the user has not approved it yet.
func (s Session) AwaitsConsent(handler Handler) bool {
	approves := func(approval gjson.Result) bool {
		return approval.Get("event").Str == handler.Event && approval.Get("command").Str == handler.Command()
	}
	return s.host == Hermes && !slices.ContainsFunc(s.Documents, func(d Document) bool {
		return d.Get("hooks_auto_accept").Bool() || slices.ContainsFunc(d.Get("approvals").Array(), approves)
	})
}

// last looks at the last of the files that count and have one of keys. It returns nil unless the
// value there means off.
func (s Session) last(counts func(Document) bool, meansOff func(gjson.Result) bool, keys ...string) *Switch {
	for _, document := range slices.Backward(s.Documents) {
		for _, key := range keys {
			switch value := document.Get(key); {
			case document.Unread || !value.Exists() || !counts(document):
			case meansOff(value):
				return &Switch{document.File, strings.ReplaceAll(key, `\`, "")}
			default:
				return nil
			}
		}
	}
	return nil
}

func anyFile(Document) bool           { return true }
func isUsers(d Document) bool         { return d.Scope == User }
func isTrue(value gjson.Result) bool  { return value.Type == gjson.True }
func isFalse(value gjson.Result) bool { return value.Type == gjson.False }

// holds tests whether a value, or an item of a list, is one of texts.
func holds(texts ...string) func(gjson.Result) bool {
	return func(value gjson.Result) bool {
		return slices.ContainsFunc(value.Array(), func(item gjson.Result) bool {
			return item.String() != "" && slices.Contains(texts, item.String())
		})
	}
}

// SnakeCase returns an event's name as Codex writes it in the keys of hooks.state.
func SnakeCase(name string) string {
	return strings.ToLower(regexp.MustCompile(`(.)([A-Z])`).ReplaceAllString(name, "${1}_$2"))
}
