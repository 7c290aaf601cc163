package config

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

func (p *place) trust() {
	p.t.Helper()
	review, err := ReviewProject(p.Options)
	require.NoError(p.t, err)
	require.NoError(p.t, review.Trust())
}

func TestWhatNeedsTrust(t *testing.T) {
	for text, why := range map[string]string{
		entry(`grant = { http = ["https://example.com"] }`): "has grants (http https://example.com)",
		entry(`grant = { read = ["."] }`):                   "has grants (read .)",
		entry(`grant = { run = { t = ["make"] } }`):         `has grants (run t ["make"])`,
		entry(`grant = { secrets.K.env = "KEY" }`):          "has grants (secret K from $KEY)",
		entry(`grant = { secrets.K.file = "/key" }`):        "has grants (secret K from /key)",
		entry(`grant = { state = true }`):                   "has grants (state)",
		entry(`grant = { model = true }`):                   "has grants (model)",
		entry(`grant = { approve = true }`):                 "has grants (approve)",
		entry(`grant = { rewrite = true }`):                 "has grants (rewrite)",
		"[[hook]]\nmodule = 'p.wasm'\nevents = ['Stop']":    "runs on Stop",
		"[[hook]]\nmodule = 'builtin:secrets'":              "runs on UserPromptSubmit", // its manifest says so
		"max_stop_blocks = 0":                               "sets max_stop_blocks",
		"model = 'script:x'":                                "sets model",
	} {
		p := newPlace(t)
		p.write(FileName, text)
		loaded, err := Load(p.Options)
		require.ErrorIs(t, err, errUntrusted, text)
		assert.Contains(t, err.Error(), why)
		assert.Contains(t, err.Error(), "agent.toml:1: ")
		assert.Contains(t, err.Error(), "agent trust")
		assert.Equal(t, []any{DefaultMaxStopBlocks, ""}, []any{loaded.MaxStopBlocks, loaded.Model})
		for _, hook := range loaded.Hooks() {
			assert.Zero(t, hook.Grant)
			assert.Nil(t, hook.Load)
		}

		p.TrustProject = true
		p.load()
		p.TrustProject = false
		require.ErrorIs(t, p.fault(), errUntrusted, "--trust-project records nothing")
		p.trust()
		p.load()
	}
}

func TestAJudgeWithoutGrantsRunsLabelledAndWithinTheCeiling(t *testing.T) {
	p := newPlace(t)
	p.write(FileName, entry(`timeout = "1h"`, `memory = "4GiB"`, `fuel = 7`))
	limits := func() []any {
		hook := p.load().Hooks()[0]
		return []any{hook.Labelled, hook.Timeout, hook.Memory, hook.Fuel}
	}
	assert.Equal(t, []any{true, engine.DefaultTimeout, int64(engine.DefaultMemory), int64(7)}, limits())
	p.write(filepath.Join(p.home, FileName), "[ceiling]\ntimeout = '20s'")
	assert.Equal(t, []any{true, 20 * time.Second, int64(engine.DefaultMemory), int64(7)}, limits())
	p.trust()
	assert.Equal(t, []any{false, 20 * time.Second, int64(4 << 30), int64(7)}, limits())

	p.write(FileName, "[ceiling]\ntimeout = '1h'")
	p.TrustProject = true
	require.ErrorContains(t, p.fault(), "a project cannot set its own ceiling")
}

func TestAPulledChangeAsksAgain(t *testing.T) {
	p := newPlace(t)
	granted := entry(`grant = { state = true }`)
	p.write(FileName, granted)
	p.trust()
	p.write(FileName, "# comments and layout do not count\n"+entry(`name = "new"`)+entry("[hook.grant]", "state = true"))
	hooks := p.load().Hooks()
	assert.Equal(t, []bool{true, false}, []bool{hooks[0].Labelled, hooks[1].Labelled})

	p.write(FileName, granted+"config = { x = 1 }")
	require.ErrorContains(t, p.fault(), "not trusted as it now stands")
	p.write(FileName, granted)
	p.write("p.wasm", module(t, "runaway/spin"))
	require.ErrorIs(t, p.fault(), errUntrusted)

	// What runs is what was read, whatever the file holds by then.
	p.trust()
	hook := p.load().Hooks()[0]
	p.write("p.wasm", module(t, "parrot"))
	wasm, err := hook.Load(t.Context())
	require.NoError(t, err)
	assert.Equal(t, module(t, "runaway/spin"), string(wasm))

	clone := newPlace(t)
	clone.Getenv = p.Getenv
	clone.write(FileName, granted)
	require.ErrorIs(t, clone.fault(), errUntrusted)
}

func TestNeverSetsAProjectAside(t *testing.T) {
	p := newPlace(t)
	p.write(filepath.Join(p.home, FileName), entry(`name = "user"`))
	require.NoError(t, Distrust(p.Options, true))
	p.write(FileName, "not even TOML")
	assert.Equal(t, []string{"user"}, p.names())
	assert.True(t, p.load().Files[1].SetAside)
	_, err := ReviewProject(p.Options)
	require.ErrorContains(t, err, "not valid TOML")

	p.write(FileName, entry(`grant = { state = true }`))
	p.trust()
	assert.Equal(t, []string{"user", "p"}, p.names())
	require.NoError(t, Distrust(p.Options, false))
	require.ErrorIs(t, p.fault(), errUntrusted)
}

func TestADamagedRecordTrustsNothing(t *testing.T) {
	p := newPlace(t)
	p.write(FileName, entry(`grant = { state = true }`))
	p.trust()
	record := findTrust(p.root, p.Getenv).path
	info, err := os.Stat(record)
	require.NoError(t, err)
	assert.Zero(t, info.Mode().Perm()&0o077)
	p.write(record, `{"files":`)
	require.ErrorIs(t, p.fault(), errUntrusted)
	p.trust()
	p.load()

	require.NoError(t, os.RemoveAll(filepath.Dir(record)))
	p.write(filepath.Dir(record), "a file is in the way")
	require.ErrorContains(t, Distrust(p.Options, true), "cannot record trust")
	require.ErrorIs(t, p.fault(), errUntrusted)
}

func TestAddKeepsTheFileAndTrustsOnlyWhatItWrote(t *testing.T) {
	p := newPlace(t)
	old := "\ufeff# mine\r\n" + strings.ReplaceAll(entry(`grant = { model = true } # pulled`), "\n", "\r\n") + "# no newline"
	target := p.write("dotfiles/real.toml", old)
	require.NoError(t, os.Symlink(target, filepath.Join(p.root, FileName)))
	added := Hook{
		Name: `a "b"`, Module: "p.wasm", Events: []string{"Stop"}, Timeout: Duration(time.Minute), Memory: 100_000,
		When: Globs{"tool_input.command": "*"}, Config: map[string]any{"text": "x\n[[hook]]", "n": 1, "list": []any{map[string]any{"a": 1.5}}},
		Grant: engine.Grant{Run: map[string][]string{"t": {"go", "test"}}, Secrets: map[string]engine.Secret{"K": {Env: "KEY"}}},
	}
	require.NoError(t, Add(p.Options, FileName, added))
	text, err := os.ReadFile(target)
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(string(text), old))
	assert.NotContains(t, strings.ReplaceAll(string(text), "\r\n", ""), "\n")

	loaded, err := Load(p.Options)
	require.ErrorContains(t, err, `hook "p": not trusted`)
	hook := loaded.Hooks()[1]
	require.NoError(t, hook.Broken)
	assert.Equal(t, []any{added.Grant, int64(100_000), "x\n[[hook]]"}, []any{hook.Grant, hook.Memory, hook.Config["text"]})

	require.ErrorContains(t, Add(p.Options, FileName, added), "duplicate name")
	require.ErrorContains(t, Add(p.Options, FileName, Hook{Module: "absent.wasm"}), "does not exist")
	after, err := os.ReadFile(target)
	require.NoError(t, err)
	assert.Equal(t, text, after)
}

func TestAddToAFileThatSaysItHasNoHooks(t *testing.T) {
	p := newPlace(t)
	p.write(FileName, "hook = []\n"+entry())
	require.ErrorContains(t, p.fault(), "remove the line hook = []")
	path := p.write(FileName, "# mine\r\nhook=[ ]\r\n# more\r\n")
	require.NoError(t, Add(p.Options, FileName, Hook{Module: "builtin:guard"}))
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "# mine\r\n# more\r\n\r\n[[hook]]\r\nmodule = \"builtin:guard\"\r\n", string(text))
}

func TestConcurrentAddsLoseNothing(t *testing.T) {
	p := newPlace(t)
	var group sync.WaitGroup
	for i := range 6 {
		group.Go(func() {
			assert.NoError(t, Add(p.Options, FileName, Hook{Name: fmt.Sprint("h", i), Module: "p.wasm", Events: []string{"Stop"}}))
		})
	}
	group.Wait()
	assert.Len(t, p.names(), 6)
}

func TestInitIsTrustedAndNeverOverwrites(t *testing.T) {
	p := newPlace(t)
	_, err := Init(p.Options, FileName)
	require.NoError(t, err)
	assert.Equal(t, []string{"guard", "paths", "secrets"}, p.names())
	assert.True(t, p.load().Hooks()[2].Grant.Rewrite)
	p.write(FileName, "# mine")
	_, err = Init(p.Options, FileName)
	require.ErrorIs(t, err, fs.ErrExist)
	assert.Empty(t, p.names())
}

func TestTheManualsSamplesAreValid(t *testing.T) {
	for _, page := range []string{"configuration.md", "hosting.md"} {
		text, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "reference", page))
		require.NoError(t, err)
		samples := regexp.MustCompile("(?s)```toml\n(.*?)```").FindAllSubmatch(text, -1)
		require.NotEmpty(t, samples)
		for _, sample := range samples {
			p := newPlace(t)
			p.write("hooks/push.wasm", module(t, "parrot"))
			p.File = p.write(FileName, string(sample[1]))
			p.load()
		}
	}
}

func TestTheDefaultHooksNeedNoTrustInAClone(t *testing.T) {
	p, clone := newPlace(t), newPlace(t)
	_, err := Init(p.Options, FileName)
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(p.root, FileName))
	require.NoError(t, err)
	clone.write(FileName, string(text))
	assert.Equal(t, []string{"guard", "paths", "secrets"}, clone.names())
	assert.True(t, clone.load().Hooks()[2].Grant.Rewrite)

	clone.write(FileName, string(text)+"approve = true")
	require.ErrorIs(t, clone.fault(), errUntrusted)
	assert.NotContains(t, clone.fault().Error(), "--never", "that would turn the guard off")
}
