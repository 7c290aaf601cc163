package kit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
)

// CheckField refuses a dotted path that starts with no field of any event, since a misspelt one
// would be empty for ever. A leading dot names a field that the event table does not have.
func CheckField(path string) error {
	first, _, _ := strings.Cut(path, ".")
	has := func(spec abi.EventSpec) bool { return slices.Contains(spec.Fields, first) }
	if first == "" && len(path) > 1 || slices.Contains(abi.CommonFields(), first) || slices.ContainsFunc(abi.Events(), has) {
		return nil
	}
	return fmt.Errorf("no event has the field %q; write tool_input.%[1]s for a tool's argument, or .%[1]s for a field of your own", path)
}

// Field reads a path that [CheckField] accepts.
func Field(e *guest.Event, path string) guest.Value {
	first, rest, nested := strings.Cut(strings.TrimPrefix(path, "."), ".")
	if nested {
		return e.Get(first).Path(rest)
	}
	return e.Get(first)
}

// InProject returns an absolute path as seen from the project's folder, if it is inside.
func InProject(e *guest.Event, path string) (relative string, inside bool) {
	project := Slashed(cmp.Or(e.ProjectDir(), e.Cwd()))
	return strings.CutPrefix(Slashed(path), strings.TrimSuffix(project, "/")+"/")
}

// Slashed writes a Windows path as Git Bash does, such as /c/Users. It leaves others alone.
func Slashed(path string) string {
	if len(path) < 3 || path[1] != ':' || path[2] != '\\' && path[2] != '/' {
		return path
	}
	return "/" + strings.ToLower(path[:1]) + strings.ReplaceAll(path[2:], `\`, "/")
}
