package rootonly

import (
	"os"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
)

// SearchPath is a value for PATH: the system's folders of programs that only root can change.
func SearchPath() string {
	dirs := slices.DeleteFunc(programDirs(), func(dir string) bool { return Check(dir) != nil })
	return strings.Join(dirs, string(os.PathListSeparator))
}

// Environ returns env for a program of root's. Too many variables make a program load other code,
// such as BASH_ENV and LD_PRELOAD, to list them, so it keeps only those that are known to be needed.
func Environ(env []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !environ.Among(name, "HOME", "USER", "LOGNAME", "TMPDIR", "USERPROFILE", "SystemRoot", "TEMP", "TMP")
	})
	return append(kept, "PATH="+SearchPath(), "LANG=C.UTF-8", "PYTHONNOUSERSITE=1")
}
