//go:build unix

package tools_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
)

// workspace is a project beside a folder named "outside".
type workspace struct {
	*tools.Set
	t   *testing.T
	dir string
}

// newWorkspace makes files. Content that starts with "->" makes a link.
func newWorkspace(t *testing.T, files map[string]string, env ...string) workspace {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	dir := filepath.Join(root, "project")
	require.NoError(t, os.Mkdir(dir, 0o700))
	for name, content := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, ok := strings.CutPrefix(content, "->"); ok {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	set := tools.New(tools.Options{
		Dir: dir, Environ: append(env, "PATH="+os.Getenv("PATH")),
		SecretEnv: func() []string { return []string{"HOOK_TOKEN"} },
		Masker:    func() mask.Masker { return mask.New(heldSecret) },
	})
	t.Cleanup(set.Close)
	return workspace{set, t, dir}
}

func (w workspace) ok(tool, input string) string {
	w.t.Helper()
	result := w.Run(w.t.Context(), tool, []byte(input))
	require.False(w.t, result.IsError, "%s: %s", input, result.Text)
	return result.Text
}

func (w workspace) fails(tool, input, want string) {
	w.t.Helper()
	result := w.Run(w.t.Context(), tool, []byte(input))
	assert.True(w.t, result.IsError, input)
	assert.Contains(w.t, result.Text, want, input)
}

func (w workspace) file(name string) string {
	content, err := os.ReadFile(filepath.Join(w.dir, name))
	require.NoError(w.t, err)
	return string(content)
}

func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func TestInputIsReadOneWayOnly(t *testing.T) {
	w := newWorkspace(t, map[string]string{"a": "1\n2\n"})
	for input, want := range map[string]string{
		`{"file_path":"a","file_path":"b"}`:      "given twice",
		`{"file_path":"a","file\u005fpath":"b"}`: "given twice",
		`{"file_path":"a","File_Path":"b"}`:      `must be written "file_path"`,
		`{"file_path":"a","off\u017fet":1}`:      `must be written "offset"`,
		`{"file_path":["a"]}`:                    "must be a string",
		`{"file_path":"a","limit":-1}`:           "whole number",
		`{"file_path":null}`:                     "is missing",
		`{"file_path":""}`:                       "is empty",
		`{"file_path":"~/a"}`:                    "write the whole path",
		`{"file_path":"a"} {}`:                   "JSON object",
	} {
		w.fails("Read", input, want)
		access, err := w.Access("Read", []byte(input))
		assert.ErrorContains(t, err, want)
		assert.Equal(t, tools.Anything, access)
	}
	w.fails("read", `{}`, "no tool named")
	assert.Equal(t, "     2\t2\n\n[Read has no such input, so it was ignored: mood]", w.ok("Read", `{"file_path":"a","offset":"2","limit":null,"mood":1}`))
	require.Len(t, w.Specs(), 6)
	for _, spec := range w.Specs() {
		_, err := w.Access(spec.Name, []byte("{}"))
		assert.ErrorContains(t, err, "is missing", "the set has the tool")
		assert.Contains(t, string(spec.Schema), `"required":["`)
	}
}

func TestAccessFollowsLinks(t *testing.T) {
	w := newWorkspace(t, map[string]string{
		"a": "in", "../outside/deep/b": "out", "../project2/c": "out", "door": "->../outside/deep", "inner": "->a", "dangling": "->../outside/new",
	})
	for _, c := range []struct {
		tool, input string
		want        tools.Access
	}{
		{"Read", `{"file_path":"inner"}`, tools.ReadsProject},
		{"Read", `{"file_path":"../project/absent"}`, tools.ReadsProject},
		{"Read", `{"file_path":"door/b"}`, tools.Anything},
		{"Read", `{"file_path":"door/../a"}`, tools.Anything},
		{"Read", `{"file_path":"../project2/c"}`, tools.Anything},
		{"Glob", `{"pattern":"**"}`, tools.ReadsProject},
		{"Glob", `{"pattern":"../*"}`, tools.Anything},
		{"Glob", `{"pattern":` + quote(filepath.Dir(w.dir)+"/*") + `}`, tools.Anything},
		{"Grep", `{"pattern":"x","path":"door"}`, tools.Anything},
		{"Grep", `{"pattern":"x","glob":"../**"}`, tools.Anything},
		{"Write", `{"file_path":"new/x","content":""}`, tools.EditsProject},
		{"Write", `{"file_path":".github/CODEOWNERS","content":""}`, tools.EditsProject},
		{"Write", `{"file_path":".github/hooks/x.json","content":""}`, tools.Anything},
		{"Write", `{"file_path":".opencode/plugins/x.js","content":""}`, tools.Anything},
		{"Write", `{"file_path":"web/.Cursor/hooks.json","content":""}`, tools.Anything},
		{"Write", `{"file_path":"opencode.json","content":""}`, tools.Anything},
		{"Write", `{"file_path":"dangling","content":""}`, tools.Anything},
		{"Write", `{"file_path":".git/hooks/pre-commit","content":""}`, tools.Anything},
		{"Edit", `{"file_path":"Agent.toml","old_string":"a","new_string":"b"}`, tools.Anything},
		{"Bash", `{"command":"ls"}`, tools.Anything},
	} {
		access, _ := w.Access(c.tool, []byte(c.input))
		assert.Equal(t, c.want, access, c.input)
	}
	for _, pattern := range []string{"door/*", "**/b", "{..,x}/*", `.\\./*`} {
		assert.Equal(t, "[no file matches]\n", w.ok("Glob", `{"pattern":"`+pattern+`"}`))
	}
	assert.Equal(t, "[no line matches]\n", w.ok("Grep", `{"pattern":"out"}`))

	for _, input := range []string{`{"file_path":"door/../made","content":"x"}`, `{"file_path":"dangling","content":"x"}`} {
		w.ok("Write", input)
		assert.FileExists(t, derive.RealPath(w.dir, "Write", []byte(input)))
	}
	assert.NoFileExists(t, filepath.Join(w.dir, "made"))
}

func TestRead(t *testing.T) {
	w := newWorkspace(t, map[string]string{
		"lf": "é\nb", "crlf": "\xef\xbb\xbfé\r\nb\r\n", "utf16": "\xff\xfe\xe9\x00\r\x00\n\x00b\x00", "empty": "", "binary": "a\x00b",
		"wide": strings.Repeat("é", 3<<20) + "\nend", "tall": strings.Repeat(strings.Repeat("x", 99)+"\n", 5000), "dot.png": "\x89PNG\r\n\x1a\n",
	})
	for _, name := range []string{"lf", "crlf", "utf16"} {
		assert.Equal(t, "     1\té\n     2\tb\n", w.ok("Read", `{"file_path":"`+name+`"}`), name)
	}
	assert.Equal(t, "     1\té\n[there is more: go on with offset 2]", w.ok("Read", `{"file_path":"lf","limit":1}`))
	assert.Equal(t, "[the file is empty]", w.ok("Read", `{"file_path":"empty"}`))
	assert.Equal(t, "     1\t"+strings.Repeat("é", 1000)+"...\n     2\tend\n", w.ok("Read", `{"file_path":"wide"}`))
	assert.InDelta(t, 64<<10, len(w.ok("Read", `{"file_path":"tall"}`)), 200)
	assert.Equal(t, "image/png", w.Run(t.Context(), "Read", []byte(`{"file_path":"dot.png"}`)).Images[0].MediaType)
	w.fails("Read", `{"file_path":"lf","offset":3}`, "ends at line 2")
	w.fails("Read", `{"file_path":"binary"}`, "is not text")
	w.fails("Read", `{"file_path":"absent"}`, "does not exist")
	w.fails("Read", `{"file_path":"."}`, "is a folder")
}

func TestAPipeHangsNoTool(t *testing.T) {
	w := newWorkspace(t, map[string]string{"loop": "->loop"})
	for _, name := range []string{"pipe", ".gitignore"} {
		require.NoError(t, syscall.Mkfifo(filepath.Join(w.dir, name), 0o600))
	}
	w.fails("Read", `{"file_path":"pipe"}`, "not a regular file")
	w.fails("Read", `{"file_path":"loop"}`, "not a regular file")
	w.fails("Write", `{"file_path":"pipe","content":"x"}`, "not a regular file")
	w.fails("Edit", `{"file_path":"pipe","old_string":"x","new_string":""}`, "not a regular file")
	w.fails("Grep", `{"pattern":"x","path":"pipe"}`, "not a regular file")
	w.fails("Glob", `{"pattern":"*","path":"pipe"}`, "not a folder")
	assert.Equal(t, "[no line matches]\n", w.ok("Grep", `{"pattern":"x"}`))
}

func TestEditKeepsEverythingElse(t *testing.T) {
	for _, c := range []struct{ saved, old, new, want string }{
		{"a\nb\nc\n", "a\nb", "x\r\ny\nz", "x\ny\nz\nc\n"},
		{"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "x\ny", "\xef\xbb\xbfx\r\ny\r\nc"},
		{"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		{"a\r\nb\r\n", "\nb\n", "", "a"},
		{"k\r\nk\nk\r\n", "k", "1\n2", "1\r\n2\r\n1\n2\n1\r\n2\r\n"},
		{"caf\xe9 a", " a", "", "caf\xe9"},
		{"\xff\xfea\x00\r\x00\n\x00", "a", "é\n", "\xff\xfe\xe9\x00\r\x00\n\x00\r\x00\n\x00"},
	} {
		w := newWorkspace(t, map[string]string{"f": c.saved, "link": "->f"})
		require.NoError(t, os.Chmod(filepath.Join(w.dir, "f"), 0o751))
		w.ok("Edit", fmt.Sprintf(`{"file_path":"link","old_string":%s,"new_string":%s,"replace_all":true}`, quote(c.old), quote(c.new)))
		assert.Equal(t, c.want, w.file("f"))
		info, err := os.Stat(filepath.Join(w.dir, "f"))
		require.NoError(t, err)
		assert.EqualValues(t, 0o751, info.Mode())
	}
}

func TestEditRefusesToGuess(t *testing.T) {
	w := newWorkspace(t, map[string]string{"f": "aaa", "many": strings.Repeat("a", 1<<20)})
	w.fails("Edit", `{"file_path":"f","old_string":"a","new_string":"b"}`, "3 times")
	w.fails("Edit", `{"file_path":"f","old_string":"aa","new_string":"b"}`, "2 times")
	w.fails("Edit", `{"file_path":"f","old_string":"z","new_string":"b"}`, "not in the file")
	w.fails("Edit", `{"file_path":"f","old_string":"","new_string":"b"}`, "use Write")
	w.fails("Edit", `{"file_path":"many","old_string":"a","replace_all":true,"new_string":"`+strings.Repeat("b", 99)+`"}`, "32 MiB")
	assert.Equal(t, "aaa", w.file("f"))
}

func TestWriteReplacesTheWholeContent(t *testing.T) {
	w := newWorkspace(t, nil)
	for _, content := range []string{"middle", "much longer\r\n", "s", ""} {
		w.ok("Write", `{"file_path":"new/f","content":`+quote(content)+`}`)
		assert.Equal(t, content, w.file("new/f"))
	}
}

func TestSearches(t *testing.T) {
	w := newWorkspace(t, map[string]string{
		".gitignore": "/build/\r\n*.log\n!keep.log\n", ".git/x.go": "hit", "build/x.go": "hit", "a.log": "hit", "keep.log": "hit", "binary": "hit\x00",
		"a.go": "1\n2\nHit\r\n4\n5\nhit\n", "src/build/b.go": "hit", "src/c.log": "hit", "big": strings.Repeat("many\n", 600),
	})
	for input, want := range map[string]string{
		`{"pattern":"**/*.go"}`:                      "a.go\nsrc/build/b.go\n",
		`{"pattern":"./*.{go,log}"}`:                 "a.go\na.log\nkeep.log\n",
		`{"pattern":"build/*"}`:                      "build/x.go\n",
		`{"pattern":"*","path":"src"}`:               "src/build/\nsrc/c.log\n",
		`{"pattern":` + quote(w.dir+"/*/*/b*") + `}`: "src/build/b.go\n",
	} {
		assert.Equal(t, want, w.ok("Glob", input), input)
	}
	for input, want := range map[string]string{
		`{"pattern":"^hit$"}`:                                              "a.go:6:hit\nkeep.log:1:hit\nsrc/build/b.go:1:hit\n",
		`{"pattern":"hit","path":"src"}`:                                   "src/build/b.go:1:hit\n",
		`{"pattern":"hit","path":"a.log"}`:                                 "a.log:1:hit\n",
		`{"pattern":"hit$","-i":true,"glob":"*.go","output_mode":"count"}`: "a.go:2\nsrc/build/b.go:1\n",
		`{"pattern":"Hit","output_mode":"files_with_matches"}`:             "a.go\n",
		`{"pattern":"Hit","-C":1}`:                                         "a.go-2-2\na.go:3:Hit\na.go-4-4\n",
		`{"pattern":"many","head_limit":1}`:                                "big:1:many\n[there is more: narrow the search]\n",
	} {
		assert.Equal(t, want, w.ok("Grep", input), input)
	}
	w.fails("Grep", `{"pattern":"("}`, "missing closing )")
	w.fails("Glob", `{"pattern":"["}`, "not a valid glob")
}

func FuzzInput(f *testing.F) {
	f.Add(`{"file_path":"a","pattern":"**/{a,b}","limit":1,"command":"x"}`)
	set := tools.New(tools.Options{Dir: f.TempDir()})
	f.Fuzz(func(t *testing.T, input string) {
		if _, err := set.Access("Bash", []byte(input)); err != nil {
			return
		}
		// A policy may decode into a struct, which ignores case, or into a map, which does not.
		var loose struct{ Command string }
		var exact map[string]json.RawMessage
		var command string
		require.NoError(t, json.Unmarshal([]byte(input), &loose))
		require.NoError(t, json.Unmarshal([]byte(input), &exact))
		require.NoError(t, json.Unmarshal(exact["command"], &command))
		require.Equal(t, command, loose.Command)
	})
}

const heldSecret = "ZZZZZZZZZZZZZZZZZZZZZ"
