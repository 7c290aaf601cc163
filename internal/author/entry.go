package author

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/BurntSushi/toml"
	"mvdan.cc/sh/v3/shell"
	"mvdan.cc/sh/v3/syntax"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

// Set puts a value into the entry's config. The text is read as TOML, or else taken as a string.
func Set(entry *config.Hook, assignment string) error {
	key, text, found := strings.Cut(assignment, "=")
	key = strings.TrimSpace(key)
	if !found || key == "" {
		return fmt.Errorf("%q is no setting: write KEY=VALUE", assignment)
	}
	var parsed map[string]any
	if _, err := toml.Decode("value = "+text, &parsed); err != nil || len(parsed) != 1 {
		if strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "{{") {
			return fmt.Errorf(`the value of %s is not TOML: write one such as ["a", "b"], or put text in quotes`, key)
		}
		parsed = map[string]any{"value": text}
	}
	if entry.Config == nil {
		entry.Config = map[string]any{}
	}
	entry.Config[key] = parsed["value"]
	return nil
}

// GrantCommand lets the entry run a command by name. The text is split into words as a shell
// would split it, but no shell will run it.
func GrantCommand(entry *config.Hook, name, command string) error {
	argv, err := shell.Fields(command, nil)
	if err != nil || name == "" || len(argv) == 0 {
		return fmt.Errorf("%q is not one plain command: write NAME=COMMAND, such as tests='go test ./...'",
			name+"="+command)
	}
	if entry.Grant.Run == nil {
		entry.Grant.Run = map[string][]string{}
	}
	entry.Grant.Run[name] = argv
	return nil
}

// Grant gives the entry one of the grants that are only true or false.
func Grant(entry *config.Hook, name string) error {
	grant := &entry.Grant
	granted := map[string]*bool{
		"state": &grant.State, "model": &grant.Model, "approve": &grant.Approve, "rewrite": &grant.Rewrite,
	}
	if err := oneOf("grant", name, sortedKeys(granted)...); err != nil {
		return err
	}
	*granted[name] = true
	return nil
}

// GrantSecret lets the entry's requests hold the value of an environment variable, or of a file
// if source has a slash. No error quotes source, which may be the secret itself.
func GrantSecret(entry *config.Hook, name, source string) error {
	secret := engine.Secret{Env: source}
	usable := syntax.ValidName(source)
	if strings.Contains(filepath.ToSlash(source), "/") {
		file, _ := filepath.Abs(source) // without a working folder, no file is found
		secret = engine.Secret{File: file}
		if expanded := dirs.ExpandHome(source, dirs.Home(os.Getenv)); expanded != source {
			file, secret.File = expanded, source
		}
		usable = exists(file) && !isDir(file)
	}
	if name == "" || !usable {
		return errors.New("a secret is granted as NAME=VARIABLE, with the name of an environment variable " +
			"and not its value, or as NAME=./FILE, with a file that exists")
	}
	if entry.Grant.Secrets == nil {
		entry.Grant.Secrets = map[string]engine.Secret{}
	}
	entry.Grant.Secrets[name] = secret
	return nil
}
