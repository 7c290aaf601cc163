//go:build !wasip1

package hostsettings

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// ManagedFile returns the path of the administrator's file that holds hooks, or "" if the host reads none.
func (h *Host) ManagedFile() string {
	folder, name := h.Managed.Folder(), h.File
	switch {
	case folder == "":
		return ""
	case h == ClaudeCode:
		name = "managed-settings.json"
	case h == Copilot:
		name = "policy.d/wasmhooks.json"
	}
	return filepath.Join(folder, name)
}

// HasManagedEntries is a quick look, for the path of each event.
func (h *Host) HasManagedEntries() bool {
	text, _ := readBytes(h.ManagedFile())
	return bytes.Contains(text, []byte(ManagedFlag))
}

// ManagedFlag marks the entries that agent install --managed writes.
const ManagedFlag = "--managed"

// RewriteManaged is [Rewrite] for a file that every user must read, and none may change. The file goes
// if the change leaves nothing in it.
func RewriteManaged(path string, change func(old []byte) ([]byte, error)) (changed bool, err error) {
	orRemove := func(old []byte) ([]byte, error) {
		text, err := change(old)
		if !bytes.Equal(text, old) && withoutSpace(text) == "{}" {
			return nil, err
		}
		return text, err
	}
	return rewrite(path, orRemove, func(target string, text []byte) error {
		if err := rootonly.Check(path); err != nil {
			return err
		}
		return rootonly.Publish(target, text, 0o644)
	})
}

// Enforce sets, or takes back, what the host needs beside [Host.ManagedFile]'s entries so that it runs
// them whatever a user's settings say.
func (h *Host) Enforce(on bool) (changed bool, err error) {
	var name string
	var change func(text []byte, on bool) ([]byte, error)
	switch h {
	case Codex:
		name, change = "requirements.toml", requireCodexHooks
	case Gemini:
		name, change = h.File, enableGeminiHooks
	case OpenCode:
		name, change = "opencode.json", listOpenCodePlugin
	default:
		return false, nil
	}
	path := filepath.Join(h.Managed.Folder(), name)
	return RewriteManaged(path, func(old []byte) ([]byte, error) {
		if !on && len(old) == 0 {
			return old, nil
		}
		return change(old, on)
	})
}

const (
	codexTable = "[features]"
	codexLine  = "hooks = true # from agent install --managed"
)

var (
	codexTableLine = regexp.MustCompile(`(?m)^[ \t]*\[[ \t]*features[ \t]*\].*\n`)
	// Our line goes with its table only where nothing else can have come to be in that.
	codexAdded = regexp.MustCompile(`(?m)(^\r?\n)?^\[features\]\r?\n` + codexLine + `\r?\n\z|^` + codexLine + `\r?\n`)
)

// requireCodexHooks adds one line, so that the rest of the file stays byte for byte.
func requireCodexHooks(text []byte, on bool) ([]byte, error) {
	if !on {
		if rest := codexAdded.ReplaceAll(text, nil); len(rest) > 0 {
			return rest, nil
		}
		return nil, nil
	}
	const key = "features.hooks"
	document, err := parse(text, ".toml")
	switch {
	case err != nil:
		return nil, err
	case isTrue(document.Get(key)):
		return text, nil
	case document.Get(key).Exists():
		return nil, errors.New(key + " turns all hooks off: remove it first")
	}
	newline := "\n"
	if bytes.Contains(text, []byte("\r\n")) {
		newline = "\r\n"
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		text = slices.Concat(text, []byte(newline))
	}
	place, added := len(text), codexTable+newline+codexLine+newline
	if table := codexTableLine.FindIndex(text); table != nil {
		place, added = table[1], codexLine+newline
	} else if len(text) > 0 {
		added = newline + added
	}
	text = slices.Concat(text[:place], []byte(added), text[place:])
	if document, _ := parse(text, ".toml"); !isTrue(document.Get(key)) {
		return nil, errors.New("its features cannot be edited in this form: set " + key + " = true yourself")
	}
	return text, nil
}

// enableGeminiHooks takes its setting back only from a file that has no other hooks to enable.
func enableGeminiHooks(text []byte, on bool) ([]byte, error) {
	const key = "hooksConfig"
	s, err := newEditor(text)
	if err != nil {
		return nil, err
	}
	top := s.root.Value.(*hujson.Object)
	if !on {
		document, _ := parse(text, ".json")
		if !document.Get("hooks").Exists() && document.Get(key).Raw == `{"enabled":true}` {
			removeMember(top, key)
		}
		return s.bytes(), nil
	}
	settings, err := child(s, top, key, hooksDepth, &hujson.Object{})
	if err != nil {
		return nil, err
	}
	if !literal(s.member(settings, "enabled", eventDepth, "true")).Bool() {
		return nil, errors.New(key + ".enabled turns all hooks off: remove it first")
	}
	return s.bytes(), nil
}

// listOpenCodePlugin is for version 1, which does not look for plugins in the administrator's folder.
func listOpenCodePlugin(text []byte, on bool) ([]byte, error) {
	const key = "plugin"
	s, err := newEditor(text)
	if err != nil {
		return nil, err
	}
	top, path := s.root.Value.(*hujson.Object), "./"+OpenCode.File
	isOurs := func(item hujson.Value) bool { return literal(&item).String() == path }
	if on == slices.ContainsFunc(list(find(top, key)).Elements, isOurs) {
		return text, nil
	}
	plugins, err := child(s, top, key, hooksDepth, &hujson.Array{})
	if err != nil {
		return nil, err
	}
	plugins.Elements = slices.DeleteFunc(plugins.Elements, isOurs)
	if on {
		plugins.Elements = append(plugins.Elements, hujson.Value{Value: hujson.String(path)})
	} else if len(plugins.Elements) == 0 {
		removeMember(top, key)
	}
	return s.bytes(), nil
}

func removeMember(parent *hujson.Object, name string) {
	parent.Members = slices.DeleteFunc(parent.Members, func(m hujson.ObjectMember) bool { return memberName(m) == name })
	closeUp(&parent.AfterExtra, len(parent.Members))
}
