// Package derive works out the fields of an event that come from the machine.
package derive

import (
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// RealPath returns the target of a file tool that runs in cwd: absolute, with links resolved as
// the kernel would, whether or not the file exists. For Glob and Grep it is the file or folder
// that is searched. For any other tool it is "". It fits engine.Options.RealPath.
func RealPath(cwd, tool string, input []byte) string {
	switch tool {
	case "Read", "Write", "Edit":
		if path := lastString(input, "file_path"); path != "" {
			return project.Resolve(cwd, path)
		}
	case "Glob", "Grep":
		return project.Resolve(cwd, lastString(input, "path"))
	}
	return ""
}

// lastString reads a repeated key as the JSON decoders of tools do: the last one counts.
func lastString(object []byte, key string) (text string) {
	gjson.ParseBytes(object).ForEach(func(k, value gjson.Result) bool {
		if k.Str == key {
			text = value.Str
		}
		return true
	})
	return text
}

// Fields fills in the fields that come from this machine: project_dir, unless it is set,
// home_dir, git_branch, real_cwd and real_path. It does not start git.
func Fields(event *abi.Event, home string) {
	if event.ProjectDir == "" {
		event.ProjectDir = project.Dir(event.Cwd)
	}
	if resolved := project.Resolve(event.Cwd, "."); event.Cwd != "" && resolved != event.Cwd {
		event.RealCwd = resolved
	}
	event.HomeDir = home
	event.GitBranch = project.Branch(event.Cwd)
	event.RealPath = RealPath(event.Cwd, event.ToolName, event.ToolInput)
}
