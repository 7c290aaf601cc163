package bridge

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

// tool says how one of a host's tools maps to ours.
type tool struct {
	name string
	// keys pairs the host's names for arguments with ours.
	keys []rename
	// dir names the argument that holds a command's folder. Hooks get it as the event's cwd.
	dir string
	// shell is the language of a command, if the tool says so.
	shell string
	// kept names an argument that only this host has and that a rewrite must not lose.
	kept string
	// split stands for all of the above in a tool that is not always one call of ours.
	split func(input object) ([]call, error)
}

// maxCalls bounds the calls of ours that one of a host's stands for.
const maxCalls = 2000

type rename struct{ theirs, ours string }

// call is one tool call in our names.
type call struct {
	name  string
	input object
	// dir is where it runs, if not in the session's working directory, and shell is the tool's.
	dir, shell string
	// operation is what a patch does to the file.
	operation string
	// restore turns a rewritten input into the host's shape. It is nil if that cannot be done.
	restore func(object) object
}

// calls returns the payload's tool call as the calls that hooks judge.
func (x *exchange) calls() ([]call, error) {
	name := cmp.Or(x.event.ToolName, x.text("tool_name"))
	if name == "" {
		return nil, errors.New("the input has no tool_name")
	}
	input, err := toolInput(x.get("tool_input"))
	if err != nil {
		return nil, err
	}
	mapping, mapped := x.host.tools[name]
	if !mapped {
		mapping = tool{name: name}
	}
	if !mapped && x.host.mcpName != nil && !strings.HasPrefix(name, "mcp__") {
		mapping.name = cmp.Or(x.host.mcpName(x, name), name)
	}
	calls, err := mapping.translate(input)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(calls) == 0 || len(calls) > maxCalls {
		return nil, fmt.Errorf("%s must name from 1 to %d files or edits", name, maxCalls)
	}
	var all []call
	for _, c := range calls {
		spec, _ := abi.LookupTool(c.name)
		if spec.Name != c.name {
			all = append(all, c)
			continue
		}
		key := spec.Subject
		value := c.input.get(key)
		if spec.Effect != abi.SearchesFolder && value.Type != gjson.String {
			return nil, fmt.Errorf("the input of %s has no text for %s", name, key)
		}
		all = append(all, c)
		if spec.Effect != abi.RunsCommand {
			for _, other := range x.host.otherReadings(value.Str, x.getenv) {
				all = append(all, call{name: c.name, input: c.input.withText(key, other), operation: c.operation})
			}
		}
	}
	return all, nil
}

// toolInput gives a free-form tool's text the key "input".
func toolInput(value gjson.Result) (object, error) {
	switch {
	case value.IsObject():
		return parseObject([]byte(value.Raw))
	case value.Type == gjson.Null:
		return nil, nil
	}
	return object{{"input", value}}, nil
}

func (t tool) translate(theirs object) ([]call, error) {
	if t.split != nil {
		return t.split(theirs)
	}
	ours := theirs
	// An argument that has our name but means nothing to the host is dropped with this.
	for _, key := range t.keys {
		ours = ours.without(key.theirs).with(key.ours, theirs.get(key.theirs))
	}
	hidden := slices.DeleteFunc([]string{t.dir, t.kept}, func(key string) bool { return key == "" })
	for _, key := range hidden {
		ours = ours.without(key)
	}
	restore := func(rewritten object) object {
		for _, key := range t.keys {
			rewritten = rewritten.without(key.ours).with(key.theirs, rewritten.get(key.ours))
		}
		for _, key := range hidden {
			rewritten = rewritten.with(key, theirs.get(key))
		}
		return rewritten
	}
	c := call{name: t.name, input: ours, shell: t.shell, restore: restore}
	if t.dir != "" {
		c.dir = theirs.get(t.dir).Str
	}
	return []call{c}, nil
}

// restored returns a hook's rewrite of c as the host wants it, or nil.
func (c call) restored(rewritten json.RawMessage) json.RawMessage {
	input, err := parseObject(rewritten)
	if err != nil || c.restore == nil {
		return nil
	}
	return c.restore(input).json()
}

// mcpTool returns our name for a tool that a host calls SERVER, separator, TOOL. Both parts may hold
// the separator, so the longest of the known servers that fits decides, or else the first separator.
func mcpTool(name, separator string, servers []string) string {
	server, _, found := strings.Cut(name, separator)
	if !found {
		return ""
	}
	length := len(server)
	for _, known := range servers {
		if len(known) >= length && strings.HasPrefix(plainName(name), plainName(known+separator)) {
			server, length = known, len(known)
		}
	}
	return "mcp__" + server + "__" + name[length+len(separator):]
}

// plainName has an underscore for each byte that some host replaces in the name of a tool.
func plainName(name string) string {
	return strings.NewReplacer("-", "_", ".", "_", " ", "_").Replace(name)
}

// eitherKey maps a tool whose argument ours has one of several names, by the host's version. Each
// that is there is judged, since the model could add the one that this version ignores.
func eitherKey(t tool, ours string, theirs ...string) tool {
	return tool{name: t.name, split: func(input object) (calls []call, _ error) {
		present := slices.DeleteFunc(slices.Clone(theirs), func(key string) bool { return !input.get(key).Exists() })
		if len(present) == 0 {
			present = theirs[:1]
		}
		for _, key := range present {
			renamed := t
			renamed.keys = append([]rename{{key, ours}}, t.keys...)
			one, _ := renamed.translate(input) // only a split fails
			calls = append(calls, one...)
		}
		return calls, nil
	}}
}

// listing maps a tool that lists the folder in the argument key.
func listing(key string) tool {
	return tool{split: func(input object) ([]call, error) {
		return []call{{name: "Glob", input: object{}.withText("pattern", "*").with("path", input.get(key))}}, nil
	}}
}

// eachOf maps a tool that does what item does for each object in the argument key.
func eachOf(key string, item tool) tool {
	return tool{split: func(input object) (calls []call, _ error) {
		for _, value := range input.get(key).Array() {
			one, err := toolInput(value)
			if err != nil {
				return nil, err
			}
			more, err := item.translate(one)
			if err != nil {
				return nil, err
			}
			calls = append(calls, more...)
		}
		for i := range calls {
			calls[i].restore = nil
		}
		return calls, nil
	}}
}

// edits maps a tool that makes several edits to one file.
func edits() tool {
	return tool{split: func(input object) (calls []call, err error) {
		for _, item := range input.get("edits").Array() {
			edit, err := toolInput(item)
			if err != nil {
				return nil, err
			}
			calls = append(calls, call{name: "Edit", input: edit.with("file_path", input.get("file_path"))})
		}
		return calls, nil
	}}
}

// monitor maps a tool that watches either a shell command or something else.
func monitor() tool {
	return tool{split: func(input object) ([]call, error) {
		if input.get("command").Type == gjson.String {
			return tool{name: "Bash"}.translate(input)
		}
		return tool{name: "Monitor"}.translate(input)
	}}
}

// otherReadings lists the files besides the obvious one that the host may open for path. Hooks
// judge them all, since which one it is depends on the host's version and on the disk.
func (h *Host) otherReadings(path string, getenv func(string) string) []string {
	paths := []string{path}
	if h.readings != nil {
		paths = append(paths, h.readings(path, getenv)...)
	}
	var others []string
	for _, reading := range paths {
		reading = dirs.ExpandHome(reading, getenv("HOME"))
		// Hosts drop "link/.." from the text, where the kernel would follow the link.
		if strings.Contains(strings.TrimLeft(reading, "./"), "/..") {
			reading = filepath.Clean(reading)
		}
		if reading != path && !slices.Contains(others, reading) {
			others = append(others, reading)
		}
	}
	return others
}
