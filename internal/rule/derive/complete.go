package derive

import (
	"cmp"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// Complete adds real_path to the JSON event of a file tool, and returns any other event as it is.
// Since hooks compare real_path with the project's folder, it also adds real_cwd and resolves the
// links in project_dir. A relative cwd starts at dir. It does not change the bytes of event.
func Complete(event []byte, tool, dir string) []byte {
	if !takesPath(tool) {
		return event
	}
	fields := gjson.GetManyBytes(event, "tool_input", "cwd", "real_cwd", "project_dir")
	path, cwd, realCwd, projectDir := target(tool, fields[0]), fields[1].Str, fields[2].Str, fields[3].Str
	if path == "" || !filepath.IsAbs(cwd) && strings.Contains(cwd, ":") {
		return event // a folder such as C:\project is another system's
	}
	set := func(key, old, value string) {
		if value != old {
			event, _ = sjson.SetBytes(event, key, value) // the event is an object, and the key is plain
		}
	}
	resolvedCwd := project.Resolve(dir, cmp.Or(realCwd, cwd, projectDir, "."))
	set("real_cwd", cmp.Or(realCwd, cwd), resolvedCwd)
	if filepath.IsAbs(projectDir) {
		set("project_dir", projectDir, project.Resolve(dir, projectDir))
	}
	set("real_path", "", project.Resolve(resolvedCwd, path))
	return event
}

// WithInput replaces the tool's input in a JSON event, and brings real_path up to date. With remote
// it looks at no disk, so the links in a new path stay unresolved.
func WithInput(event []byte, tool string, input []byte, remote bool) ([]byte, error) {
	fields := gjson.GetManyBytes(event, "tool_input", "cwd", "real_cwd")
	cwd, path := cmp.Or(fields[2].Str, fields[1].Str), target(tool, gjson.ParseBytes(input))
	event, err := sjson.SetRawBytes(event, "tool_input", input)
	switch {
	case err != nil:
		return nil, err
	case path == "":
		return sjson.DeleteBytes(event, "real_path")
	case path == target(tool, fields[0]):
		return event, nil
	case !remote:
		path = project.Resolve(cwd, path)
	case !filepath.IsAbs(path):
		path = filepath.Join(cwd, path)
	}
	return sjson.SetBytes(event, "real_path", filepath.Clean(path))
}
