package config

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

func expandHome(path string, getenv func(string) string) string {
	return dirs.ExpandHome(path, dirs.Home(getenv))
}

// resolve makes a path absolute, from base or the home folder.
func resolve(base, path string, getenv func(string) string) string {
	path = expandHome(path, getenv)
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// resolveGrant returns a copy of a grant in the file at path, with ~ expanded. A secret's file is
// relative to that file, so that no project can supply a user's secret.
func (l *loader) resolveGrant(grant engine.Grant, path string) (_ engine.Grant, err error) {
	expand := func(word, key string) string {
		word = expandHome(word, l.Getenv)
		if strings.HasPrefix(word, "~") {
			err = cmp.Or(err, at("grant."+key, "grant.%s: cannot expand %.80q: set HOME, or write the whole path", key, word))
		}
		return word
	}
	grant.Read, grant.Run, grant.Secrets = slices.Clone(grant.Read), maps.Clone(grant.Run), maps.Clone(grant.Secrets)
	for i, word := range grant.Read {
		grant.Read[i] = expand(word, "read")
	}
	for name, argv := range grant.Run {
		grant.Run[name] = slices.Clone(argv)
		for i, word := range argv {
			if strings.HasPrefix(word, "~/") {
				grant.Run[name][i] = expand(word, "run")
			}
		}
	}
	for name, secret := range grant.Secrets {
		if secret.File != "" {
			secret.File = resolve(filepath.Dir(path), expand(secret.File, "secrets"), l.Getenv)
			grant.Secrets[name] = secret
		}
	}
	return grant, err
}
