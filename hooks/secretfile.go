package hooks

import (
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/hooks/internal/places"
)

// IsSecretFile reports whether the standard hooks, by default, take the file at an absolute path
// to hold secrets. A tool that reads files which no hook has judged, as a search does, can ask.
func IsSecretFile(path, home string) bool {
	var where places.Map
	where.Home = kit.Slashed(home)
	return new(places.Secrets).Has(&where, kit.Slashed(path), false)
}
