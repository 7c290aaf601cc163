// Package dirs says where a user's configuration, data, cache and sockets are. It imports
// little, because the bridge's client needs it before the rest of the binary has initialised.
package dirs

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// Dirs are absolute paths, which need not exist.
type Dirs struct {
	Config, Data, Cache, Sockets string
}

const name = "wasmhooks"

// Find works out the folders from an environment, which for a resident process is the
// caller's and not its own. AGENT_HOME moves all of them.
func Find(getenv func(string) string) (Dirs, error) {
	if root := getenv("AGENT_HOME"); root != "" {
		root, err := filepath.Abs(root)
		return Dirs{
			Config: root, Data: root, Cache: filepath.Join(root, "cache"), Sockets: filepath.Join(root, "run"),
		}, err
	}
	home := Home(getenv)
	under := func(variable string, fallback ...string) string {
		if base := getenv(variable); filepath.IsAbs(base) {
			return filepath.Join(base, name)
		}
		return filepath.Join(home, filepath.Join(fallback...), name)
	}
	var found Dirs
	switch runtime.GOOS {
	case "windows":
		found.Config = under("AppData", "AppData", "Roaming")
		found.Data = under("LocalAppData", "AppData", "Local")
		found.Cache = filepath.Join(found.Data, "cache")
	case "darwin":
		found.Config = under("XDG_CONFIG_HOME", "Library", "Application Support")
		found.Data = under("XDG_DATA_HOME", "Library", "Application Support")
		found.Cache = under("XDG_CACHE_HOME", "Library", "Caches")
	default:
		found.Config = under("XDG_CONFIG_HOME", ".config")
		found.Data = under("XDG_DATA_HOME", ".local", "share")
		found.Cache = under("XDG_CACHE_HOME", ".cache")
	}
	// Beside the database, so that two homes never share a resident process.
	found.Sockets = filepath.Join(found.Data, "run")
	if !filepath.IsAbs(found.Config) || !filepath.IsAbs(found.Data) || !filepath.IsAbs(found.Cache) {
		return Dirs{}, errors.New("there is no home folder: set HOME or AGENT_HOME")
	}
	return found, nil
}

// Home returns the user's home folder in an environment, or "".
func Home(getenv func(string) string) string {
	if runtime.GOOS == "windows" {
		return getenv("USERPROFILE")
	}
	return getenv("HOME")
}

// ExpandHome puts home in place of a leading "~" or "~/". Without a home, and for "~name", it returns
// path as it is. It does not clean the path, since ".." after a link is not the folder above.
func ExpandHome(path, home string) string {
	rest, found := strings.CutPrefix(path, "~")
	if !found || home == "" || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path
	}
	return home + rest
}
