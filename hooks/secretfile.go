package hooks

import (
	"github.com/wasmhooks/wasmhooks/hooks/internal/places"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// IsSecretFile reports whether the standard hooks, by default, take the file at an absolute path
// to hold secrets. A tool that reads files which no hook has judged, as a search does, can ask.
func IsSecretFile(path, home string) bool {
	var where places.Map
	where.Home = shell.Slashed(home)
	return new(places.Secrets).Has(&where, shell.Slashed(path), false)
}
