package author

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/author/javascript"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

// javaScriptEntry is the main file of a hook's folder.
const javaScriptEntry = "hook.{ts,mts,cts,js,mjs,cjs}"

// IsSource reports whether a command's argument names a TypeScript or JavaScript file.
func IsSource(arg string) bool {
	return javascript.IsSource(arg) && !strings.Contains(arg, "://") && !isDir(arg)
}

// IsSourceFolder reports whether an argument names the folder of a TypeScript or JavaScript hook. Unlike
// another language's toolchain, its build runs none of the hook's code outside the sandbox.
func IsSourceFolder(arg string) bool {
	if !exists(filepath.Join(arg, manifestFile)) {
		return false
	}
	lang, err := languageOf(arg)
	return err == nil && lang.compile == nil
}

// openSource takes a file as a whole hook, unless it is the main file of a hook's folder.
func openSource(file string) (*Project, error) {
	if _, err := os.Stat(file); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", file, errors.Unwrap(err))
	}
	dir, base := filepath.Dir(file), filepath.Base(file)
	stem := strings.TrimSuffix(base, filepath.Ext(base))
	if stem == "hook" && exists(filepath.Join(dir, manifestFile)) {
		return Open(dir)
	}
	name := strings.Trim(regexp.MustCompile(`[^\w.-]+`).ReplaceAllString(stem, "-"), "-_.")
	return &Project{Dir: dir, source: file, document: manifestDocument{Name: cmp.Or(name, "hook")}}, nil
}

func (p *Project) buildJavaScript(ctx context.Context, file string, diagnostics io.Writer) (*Module, error) {
	home, err := dirs.Find(os.Getenv)
	if err != nil {
		return nil, err
	}
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	hook, err := javascript.Build(ctx, project.Resolve(here, file), javascript.Options{
		Cache: home.Cache, Project: config.ProjectDir(here), Home: dirs.Home(os.Getenv), Ask: askInSandbox,
	})
	if err != nil {
		return nil, errors.New(termtext.Text(err.Error()))
	}
	for _, note := range hook.Notes {
		_, _ = fmt.Fprintln(diagnostics, termtext.Line(note))
	}
	if len(hook.Notes) > 0 && hook.Script {
		_, _ = fmt.Fprintln(diagnostics, "A call in which the script is refused something fails, unless it blocks or asks.")
	}
	if err := p.takeManifest(hook); err != nil {
		return nil, errors.New(termtext.Line(fmt.Sprintf("%s: its manifest: %v", file, err)))
	}
	if p.source == "" {
		hook.Sources = append(hook.Sources, manifestFile)
	}
	sources := []byte(strings.Join(hook.Sources, "\n"))
	return p.withManifest(appendCustomSection(hook.Wasm, sourcesSection, sources))
}

// takeManifest lays the manifest that the code exports over the one in hook.toml, if there is one.
func (p *Project) takeManifest(hook *javascript.Hook) (err error) {
	document := p.document
	if hook.Manifest != nil {
		decoder := json.NewDecoder(bytes.NewReader(hook.Manifest))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&document); err != nil {
			return fmt.Errorf("%w (agent schema manifest has the keys)", err)
		}
	}
	if p.source == "" && document.Name != p.document.Name {
		return fmt.Errorf("the name %.80q is not the one in %s", document.Name, manifestFile)
	}
	p.Manifest, err = document.check(func(err error, _ ...string) error { return err })
	if err != nil {
		return err
	}
	if hook.Script {
		grants := &p.Manifest.Grants
		grants.Approve = grants.Approve || hook.Wants.Approve
		grants.Rewrite = grants.Rewrite || hook.Wants.Rewrite
		p.Manifest.Contract = abi.ClaudeCodeContract
		p.Manifest.WarmUp = new(false) // a script runs only once in its life
	}
	return nil
}

// askInSandbox gives a module an event, and returns its verdict's context.
func askInSandbox(ctx context.Context, wasm []byte) (string, error) {
	runtime, err := newDraftRuntime()
	if err != nil {
		return "", err
	}
	defer func() { _ = runtime.Close(context.WithoutCancel(ctx)) }()
	module, err := newModule("hook.wasm", wasm)
	if err != nil {
		return "", err
	}
	hook, err := module.resolve(config.Hook{Module: module.Source, Events: []string{string(abi.UserPromptSubmit)}})
	if err != nil {
		return "", err
	}
	loaded, err := engine.New(ctx, engine.Options{Hooks: []engine.Hook{hook}, Runtime: runtime})
	if err != nil {
		return "", err
	}
	defer closeEngine(ctx, loaded)
	record, err := loaded.Evaluate(ctx, []byte(`{"hook_event_name":"UserPromptSubmit","prompt":""}`), nil)
	if err != nil {
		return "", err
	}
	if record.Outcome.Failed {
		return "", errors.New(record.Outcome.Hooks[0].Reason)
	}
	return record.Outcome.Context, nil
}
