package config

import (
	"maps"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

// A user can set HOME. So in the organisation's lists of paths, ~ is the home folder of the account.
// A list that forbids covers the one that HOME names as well.

// accountsHome returns "" if the system does not know the account.
func accountsHome() string {
	account, err := user.Current()
	if err != nil {
		return ""
	}
	return account.HomeDir
}

// inAccountsHome returns paths with ~ expanded. keep has them as they were written too.
func inAccountsHome(paths []string, keep bool) (expanded []string) {
	for _, path := range paths {
		inHome := path
		if strings.HasPrefix(path, "~") {
			inHome = filepath.ToSlash(dirs.ExpandHome(path, accountsHome()))
		}
		if keep && inHome != path {
			expanded = append(expanded, path)
		}
		expanded = append(expanded, inHome)
	}
	return expanded
}

// withAccountsHome is [inAccountsHome] for the globs at key in a standard hook's settings.
func withAccountsHome(settings map[string]any, key string, permits bool) map[string]any {
	globs := words(settings[key])
	inHome := func(glob string) bool { return strings.HasPrefix(glob, "~") }
	if !slices.ContainsFunc(globs, inHome) || strings.ContainsAny(accountsHome(), "*?[]{}") {
		return settings
	}
	var list []any
	for _, glob := range inAccountsHome(globs, !permits) {
		list = append(list, glob)
	}
	settings = maps.Clone(settings)
	settings[key] = list
	return settings
}
