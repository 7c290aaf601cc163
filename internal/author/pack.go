package author

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/internal/rule/redact"
)

// shortestSecret keeps a variable that holds "1" from matching every file.
const shortestSecret = 8

// IsPolicy reports whether a path names a policy's file, and not a hook's.
func IsPolicy(path string) bool {
	return isTOML(path) && filepath.Base(path) != manifestFile && !strings.Contains(path, "://")
}

func isTOML(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

// PackPolicy returns the files of the bundle for the policy in file, by their paths in it. It refuses a
// policy that does not load, and what looks like a secret, except in the files of notSecret.
func PackPolicy(
	ctx context.Context, network registry.Network, file string, notSecret []string, warn func(string),
) (map[string][]byte, error) {
	if !exists(file) {
		return nil, fmt.Errorf("%s does not exist: name the policy's file", file)
	}
	policy, err := config.LoadAlone(config.Options{Fetch: network.Fetcher(ctx)}, file)
	if err != nil {
		return nil, err
	}
	packed, err := policy.Pack()
	if err != nil {
		return nil, err
	}
	if err := tryHooks(ctx, policy.Hooks()...); err != nil {
		return nil, err
	}
	for _, warning := range policy.Warnings {
		warn(warning)
	}
	for _, entry := range policy.Entries {
		if source := NewerSource(entry.Module, filepath.Dir(entry.File.Path)); source != "" {
			warn(source + " is newer than its module, which is what goes into the bundle: build it again with agent add")
		}
	}
	if err := packCases(policy, packed, warn); err != nil {
		return nil, err
	}
	files, held := map[string][]byte{}, heldSecrets(policy)
	var leaks []error
	for _, name := range sortedKeys(packed) {
		from := project.Resolve("", packed[name].From)
		isVouched := slices.ContainsFunc(notSecret, func(path string) bool {
			return project.Resolve("", config.Locate(config.Options{}, path)) == from
		})
		leaks = append(leaks, findLeak(name, packed[name], held, isVouched))
		files[name] = packed[name].Data
	}
	return files, errors.Join(leaks...)
}

// packCases adds the cases beside a policy, and nothing else of their folder.
func packCases(policy *config.Config, packed map[string]config.Packed, warn func(string)) error {
	dir := filepath.Join(filepath.Dir(policy.Files[0].Path), casesDir)
	tested, at := subject{policy: policy}, folders{project: policy.ProjectDir, home: dirs.Home(os.Getenv)}
	for _, name := range caseFilesIn(dir) {
		file := filepath.Join(dir, name)
		cases, err := readCases(file, at)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(cases, func(c *testCase) bool { return tested.check(c) != nil }) {
			warn(file + " is left out, since its cases are not for this policy: agent test --config says why")
			continue
		}
		text, err := textfile.Read(file, maxCaseFileBytes)
		if err != nil {
			return err
		}
		packed[path.Join(casesDir, filepath.ToSlash(name))] = config.Packed{From: file, Data: text}
	}
	return nil
}

// heldSecrets knows the values that the policy's secrets and tokens have on this machine.
func heldSecrets(policy *config.Config) mask.Masker {
	values := []string{os.Getenv(config.TokenVariable)}
	for _, entry := range policy.Entries {
		for _, secret := range entry.Hook.Grant.Secrets {
			value, _ := secret.Read(os.Getenv, "") // one that is not here cannot be compared
			values = append(values, value)
		}
	}
	for _, report := range policy.Reports {
		value, _ := report.Token.Read(os.Getenv, "")
		values = append(values, value)
	}
	return mask.New(slices.DeleteFunc(values, func(value string) bool { return len(value) < shortestSecret })...)
}

// findLeak names the first secret in a file, and does not quote it.
func findLeak(name string, file config.Packed, held mask.Masker, isVouched bool) error {
	text, isModule := string(file.Data), bytes.HasPrefix(file.Data, []byte("\x00asm"))
	problem := func(offset int, err error) error {
		if isModule {
			return &config.Problem{File: file.From, Err: err}
		}
		return &config.Problem{File: file.From, Line: 1 + strings.Count(text[:offset], "\n"), Err: err}
	}
	if masked := held.Held(text); masked != text {
		offset := 0
		for offset < min(len(text), len(masked)) && text[offset] == masked[offset] {
			offset++
		}
		return problem(offset, errors.New("it holds the value of one of the policy's secrets: take it out"))
	}
	if isVouched {
		return nil
	}
	for _, match := range redact.Find(text) {
		// A module's strings stand side by side, so what comes before one says nothing of it.
		if isModule && match.Certain && match.Sure(text) || !isModule && match.Likely(text, redact.SettingOf(name, "")) {
			return problem(match.Start, fmt.Errorf("it seems to hold a secret (%s), which all who pull could read: "+
				"grant that as a secret, or if it is made up, pass --not-secret with this file", match.Kind))
		}
	}
	return nil
}
