// Package derive works out the fields of an event that come from the machine.
package derive

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// RealPath returns the target of a file tool that runs in cwd: absolute, with links resolved as
// the kernel would, whether or not the file exists. For Glob and Grep it is the file or folder
// that is searched. For any other tool it is "".
func RealPath(cwd, tool string, input []byte) string {
	if path := target(tool, input); path != "" {
		return project.Resolve(cwd, path)
	}
	return ""
}

// target returns a file tool's target as it is written, or "".
func target(tool string, input []byte) string {
	switch spec, _ := abi.LookupTool(tool); spec.Effect {
	case abi.ReadsFile, abi.ChangesFile:
		return Subject(tool, input)
	case abi.SearchesFolder:
		return cmp.Or(Subject(tool, input), ".")
	}
	return ""
}

// Subject returns the command, file or folder in the input of a standard tool, or "". Of a
// repeated key the last counts, as it does for the JSON decoders of tools.
func Subject(tool string, input []byte) (text string) {
	spec, standard := abi.LookupTool(tool)
	if !standard {
		return ""
	}
	gjson.ParseBytes(input).ForEach(func(key, value gjson.Result) bool {
		if key.Str == spec.Subject {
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
