package rootonly

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/environ"
)

// SearchPath is a value for PATH: the system's folders of programs and then those in usersPath, as far
// as only root can change them.
func SearchPath(usersPath string) string {
	var dirs []string
	for _, dir := range append(programDirs(), filepath.SplitList(usersPath)...) {
		if filepath.IsAbs(dir) && !slices.Contains(dirs, dir) && Check(dir) == nil {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, string(os.PathListSeparator))
}

// Environ returns env for a program of root's. Too many variables make a program load other code,
// such as BASH_ENV and LD_PRELOAD, to list them, so it keeps only those that are known to be needed.
func Environ(env []string) []string {
	kept := slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !environ.Among(name, "HOME", "USER", "LOGNAME", "TMPDIR", "USERPROFILE", "SystemRoot", "TEMP", "TMP")
	})
	path := SearchPath(environ.Getenv(env)("PATH"))
	// Without the last two, Python and zsh would load code from the home folder.
	return append(kept, "PATH="+path, "LANG=C.UTF-8", "PYTHONNOUSERSITE=1", "ZDOTDIR="+PolicyDir())
}
