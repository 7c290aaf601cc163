package author_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
)

// user has only agent and Go, and no network.
type user struct {
	*testing.T
	*testkit.Workspace
}

func startUser(t *testing.T) *user {
	t.Helper()
	t.Parallel()
	return &user{t, testkit.NewWorkspace(t).WithToolchains()}
}

// agent returns stdout and stderr together.
func (u *user) agent(wantStatus int, args ...string) string {
	u.Helper()
	cmd := u.Command(args...)
	out, _ := cmd.CombinedOutput()
	require.Equal(u, wantStatus, cmd.ProcessState.ExitCode(), "agent %s\n%s", args, out)
	return string(out)
}

func (u *user) write(name, content string) {
	u.Helper()
	require.NoError(u, os.MkdirAll(filepath.Join(u.Dir, filepath.Dir(name)), 0o700))
	u.Write(name, content)
}

// module assembles a native guest that always gives one verdict.
func module(verdict, manifest string) []byte {
	sized := func(content ...[]byte) []byte {
		joined := slices.Concat(content...)
		return append(binary.AppendUvarint(nil, uint64(len(joined))), joined...)
	}
	text := func(s string) []byte { return sized([]byte(s)) }
	section := func(id byte, content ...[]byte) []byte { return append([]byte{id}, sized(content...)...) }
	const i32, i32Const, call, end = 0x7f, 0x41, 0x10, 0x0b
	length := []byte{byte(len(verdict)) | 0x80, byte(len(verdict) >> 7)}
	wasm := slices.Concat([]byte("\x00asm\x01\x00\x00\x00"),
		section(1, []byte{2, 0x60, 2, i32, i32, 0, 0x60, 1, i32, 0}),
		section(2, []byte{1}, text(abi.ImportModule), text("write"), []byte{0, 0}),
		section(3, []byte{1, 1}),
		section(5, []byte{1, 0, 1}),
		section(7, []byte{2}, text("memory"), []byte{2, 0}, text(abi.NativeExport), []byte{0, 1}),
		section(10, []byte{1}, sized([]byte{0, i32Const, 0, i32Const}, length, []byte{call, 0, end})),
		section(11, []byte{1, 0, i32Const, 0, end}, text(verdict)))
	if manifest != "" {
		wasm = append(wasm, section(0, text(abi.ManifestSection), []byte(manifest))...)
	}
	return wasm
}

func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Vars = append(env.Vars, testkit.NewWorkspace(t).WithToolchains().Env...)
			env.Setenv("AGENT_DIR", filepath.Dir(testkit.Agent(t)))
			env.Setenv("RUNAWAY", filepath.Join(testkit.Root(), "testdata", "runaway"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// module FILE VERDICT [MANIFEST-FILE] also sets $DIGEST.
			"module": func(ts *testscript.TestScript, _ bool, args []string) {
				manifest := ""
				if len(args) > 2 {
					manifest = ts.ReadFile(args[2])
				}
				wasm := module(args[1], manifest)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), wasm, 0o600))
				ts.Setenv("DIGEST", digestOf(wasm))
			},
			// exits STATUS COMMAND... is exec for a command that must end with that status.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("want exit status %s, got %v", args[0], err)
				}
			},
			// replace FILE OLD NEW
			"replace": func(ts *testscript.TestScript, _ bool, args []string) {
				content := []byte(ts.ReadFile(args[0]))
				if !bytes.Contains(content, []byte(args[1])) {
					ts.Fatalf("%s does not hold %q", args[0], args[1])
				}
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), bytes.ReplaceAll(content, []byte(args[1]), []byte(args[2])), 0o600))
			},
		},
	})
}
