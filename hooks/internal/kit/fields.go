package kit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// CheckField refuses a dotted path that starts with no field of any event, since a misspelt one
// would be empty for ever. A leading dot names a field that the event table does not have.
func CheckField(path string) error {
	first, _, _ := strings.Cut(path, ".")
	has := func(spec abi.EventSpec) bool { return slices.Contains(spec.Fields, first) }
	if first == "" && len(path) > 1 || slices.Contains(abi.CommonFields(), first) ||
		slices.ContainsFunc(abi.Events(), has) {
		return nil
	}
	return fmt.Errorf("no event has the field %q; "+
		"write tool_input.%[1]s for a tool's argument, or .%[1]s for a field of your own", path)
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
	project := shell.Slashed(cmp.Or(e.ProjectDir(), e.Cwd()))
	return strings.CutPrefix(shell.Slashed(path), strings.TrimSuffix(project, "/")+"/")
}
