// Package environ reads environments that are not the process's own.
package environ

import (
	"runtime"
	"slices"
	"strings"
)

// Getenv returns a function like [os.Getenv] over env, a list of NAME=VALUE.
func Getenv(env []string) func(string) string {
	return func(name string) string {
		for _, entry := range slices.Backward(env) {
			if key, value, _ := strings.Cut(entry, "="); sameName(key, name) {
				return value
			}
		}
		return ""
	}
}

// Without returns a copy of env that lacks the named variables.
func Without(env []string, names ...string) []string {
	// Never nil, which exec.Cmd takes for the process's own environment.
	return slices.DeleteFunc(append([]string{}, env...), func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		return Among(key, names...)
	})
}

// Among reports whether a variable is one of names. On Windows, letter case does not count.
func Among(variable string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return sameName(variable, name) })
}

func sameName(a, b string) bool {
	return a == b || runtime.GOOS == "windows" && strings.EqualFold(a, b)
}
