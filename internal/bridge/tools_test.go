package bridge_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
)

func TestToolsHaveOneShapeOnEveryHost(t *testing.T) {
	for _, c := range []struct{ host, tool, input, wantTool, wantInput, wantCwd string }{
		{"gemini", "run_shell_command", `{"command":"ls","dir_path":"sub"}`, "Bash", `{"command":"ls"}`, "/sub"},
		{"gemini", "read_file", `{"file_path":"f"}`, "Read", `{"file_path":"f"}`, ""},
		{"gemini", "write_file", `{"file_path":"f","content":"c"}`, "Write", `{"file_path":"f","content":"c"}`, ""},
		{"gemini", "replace", `{"file_path":"f","instruction":"i","old_string":"a","new_string":"b","allow_multiple":true}`,
			"Edit", `{"file_path":"f","old_string":"a","new_string":"b","replace_all":true}`, ""},
		{"gemini", "glob", `{"pattern":"*","dir_path":"d"}`, "Glob", `{"pattern":"*","path":"d"}`, ""},
		{"gemini", "grep_search", `{"pattern":"x","dir_path":"d","path":"decoy"}`, "Grep", `{"pattern":"x","path":"d"}`, ""},
		{"gemini", "list_directory", `{"dir_path":"d"}`, "Glob", `{"pattern":"*","path":"d"}`, ""},
		{"gemini", "read_many_files", `{"include":["f"]}`, "Read", `{"file_path":"f"}`, ""},
		{"gemini", "web_fetch", `{"prompt":"p"}`, "web_fetch", `{"prompt":"p"}`, ""},
		{"letta", "exec_command", `{"cmd":"ls","command":"decoy","workdir":"sub"}`, "Bash", `{"command":"ls"}`, "/sub"},
		{"letta", "ShellCommand", `{"command":"ls"}`, "Bash", `{"command":"ls"}`, ""},
		{"letta", "Shell", `{"command":["bash","-lc","ls | wc"],"workdir":"sub"}`, "Bash", `{"command":"ls | wc"}`, "/sub"},
		{"letta", "shell", `{"command":["ls","a b","$c"]}`, "Bash", `{"command":"ls 'a b' '$c'"}`, ""},
		{"letta", "GrepFiles", `{"pattern":"x","path":"d","include":"*.go"}`, "Grep", `{"pattern":"x","path":"d","glob":"*.go"}`, ""},
		{"letta", "list_dir", `{"dir_path":"d"}`, "Glob", `{"pattern":"*","path":"d"}`, ""},
		{"letta", "WriteFileGemini", `{"file_path":"f","content":"c"}`, "Write", `{"file_path":"f","content":"c"}`, ""},
		{"letta", "ApplyPatch", `{"input":"*** Add File: f\n+c\n"}`, "Write", `{"file_path":"f","content":"c\n"}`, ""},
		{"claude-code", "NotebookEdit", `{"notebook_path":"/n","new_source":"s"}`, "Edit", `{"file_path":"/n","new_string":"s"}`, ""},
		{"claude-code", "MultiEdit", `{"file_path":"/f","edits":[{"old_string":"a","new_string":"b"}]}`, "Edit", `{"file_path":"/f","old_string":"a","new_string":"b"}`, ""},
		{"claude-code", "Monitor", `{"command":"ls"}`, "Bash", `{"command":"ls"}`, ""},
		{"codex", "custom", `"free text"`, "custom", `{"input":"free text"}`, ""},
	} {
		r := newRig(t, c.host, abi.Verdict{})
		r.send(payloadFor(t, c.host, abi.PreToolUse, "tool_name", `"`+c.tool+`"`, "tool_input", c.input))
		require.Len(t, r.judged, 1, c.tool)
		assert.Equal(t, "PreToolUse", r.last().Get("hook_event_name").Str)
		assert.Equal(t, c.wantTool, r.last().Get("tool_name").Str)
		assert.JSONEq(t, c.wantInput, r.last().Get("tool_input").Raw)
		assert.Equal(t, "/home/user/project"+c.wantCwd, filepath.ToSlash(r.last().Get("cwd").Str))
	}
}

func TestResultsAreText(t *testing.T) {
	for _, c := range [][2]string{
		{"claude-code", "PostToolUse"}, {"codex", "PostToolUse"}, {"gemini", "AfterTool"}, {"letta", "PostToolUse"},
		{"claude-code", "PostToolUse-mcp"}, {"codex", "PostToolUse-mcp"}, {"gemini", "AfterTool-mcp"},
	} {
		r := newRig(t, c[0], abi.Verdict{})
		r.send(fixture(t, c[0], c[1]))
		assert.Equal(t, "hello", strings.TrimSpace(r.last().Get("tool_response").Str), c)
		assert.Contains(t, []string{"Bash", "mcp__demo__echo"}, r.last().Get("tool_name").Str)
	}
}

func TestStructuredResultsKeepTheirKeys(t *testing.T) {
	for _, host := range []string{"claude-code", "codex"} {
		for result, want := range map[string]string{
			`{"content":[{"type":"text","text":"found"}],"structuredContent":{"password":"p"}}`: "found\n" + `{"password":"p"}`,
			`{"password":"p","pin":1234}`: `{"password":"p","pin":1234}`,
		} {
			r := newRig(t, host, abi.Verdict{})
			r.send(fixture(t, host, "PostToolUse", "tool_name", `"mcp__a__b"`, "tool_response", result))
			assert.Equal(t, want, r.last().Get("tool_response").Str)
		}
	}
}

func TestAFailedCommandIsOneFailureEvent(t *testing.T) {
	for host, payloads := range map[string][][]byte{
		"claude-code": {fixture(t, "claude-code", "PostToolUseFailure")},
		"gemini":      {fixture(t, "gemini", "AfterTool", "tool_response.llmContent", `"Output: oops\nExit Code: 3\nProcess Group PGID: 1"`)},
		"letta":       {fixture(t, "letta", "PostToolUse", "tool_result.status", `"error"`), fixture(t, "letta", "PostToolUseFailure")},
	} {
		r := newRig(t, host, abi.Verdict{})
		for _, payload := range payloads {
			r.send(payload)
		}
		require.Len(t, r.judged, 1, host)
		assert.Equal(t, "PostToolUseFailure", r.last().Get("hook_event_name").Str)
		assert.Contains(t, strings.Split(r.last().Get("error").Str, "\n"), "oops")
	}
}

func patchPayload(t *testing.T, patch string) []byte {
	quoted, err := json.Marshal(patch)
	require.NoError(t, err)
	return fixture(t, "codex", "PreToolUse-patch", "tool_input.command", string(quoted))
}

const manyFiles = "<<'EOF'\n*** Begin Patch\n*** Add File: new.txt\n+one\n+*** Add File: only text\n" +
	"  *** Delete File: indented.txt \r\n*** Update File: from.txt\n*** Move to: to.txt\n@@\n context\n-old\n+new\n*** End Patch\nEOF\n"

func TestEveryFileOfAPatchIsJudgedAsAWrite(t *testing.T) {
	r := newRig(t, "codex", abi.Verdict{})
	r.send(patchPayload(t, manyFiles))
	var seen []string
	for _, event := range r.judged {
		seen = append(seen, event.Get("[tool_name,patch_operation,tool_input.file_path,tool_input.content]").Raw)
	}
	assert.Equal(t, []string{
		`["Write","add","new.txt","one\n*** Add File: only text\n"]`,
		`["Write","delete","indented.txt",""]`,
		`["Write","update","from.txt",""]`,
		`["Write","move","to.txt","new\n"]`,
	}, seen)
}

func TestOneFileDecidesAPatch(t *testing.T) {
	r := newRig(t, "codex", abi.Verdict{})
	last := block("no")
	r.answer = func(event gjson.Result) (abi.Outcome, error) {
		if event.Get("tool_input.file_path").Str == "to.txt" {
			return abi.Outcome{Verdict: last}, nil
		}
		return abi.Outcome{Verdict: abi.Verdict{Decision: abi.Allow}}, nil
	}
	assert.Equal(t, "to.txt: no", refusal("codex", r.send(patchPayload(t, manyFiles))))

	last = abi.Verdict{}
	request := strings.Replace(string(patchPayload(t, manyFiles)), "PreToolUse", "PermissionRequest", 1)
	assert.Equal(t, "{}\n", r.send([]byte(request)).Stdout, "allow needs every file allowed")
}

func TestPatchLimits(t *testing.T) {
	r := newRig(t, "codex", abi.Verdict{})
	assert.Contains(t, refusal("codex", r.send(patchPayload(t, "--- a/f\n+++ b/f\n"))), "names no file")
	assert.Contains(t, refusal("codex", r.send(patchPayload(t, strings.Repeat("*** Delete File: f\n", 2001)))), "more than 2000 files")
	assert.Empty(t, r.judged)
}

func TestPathsAreJudgedAsTheHostMayReadThem(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "a", "b"), 0o700))
	require.NoError(t, os.Symlink("a/b", filepath.Join(dir, "link")))
	env := map[string]string{"HOME": dir + "/home", "PLACE": "there"}
	for _, c := range []struct {
		host, tool, path string
		want             []string
	}{
		{"gemini", "read_file", "plain", []string{"plain"}},
		{"gemini", "read_file", "link/../f", []string{"a/f", "f"}},
		{"gemini", "read_file", "%2Eenv", []string{"%2Eenv", ".env"}},
		{"gemini", "read_file", "@.env", []string{"@.env", ".env"}},
		{"letta", "Read", "~/f", []string{"~/f", "home/f"}},
		{"letta", "Read", "${PLACE}/f", []string{"${PLACE}/f", "there/f"}},
	} {
		r := newRig(t, c.host, abi.Verdict{})
		r.options.Machine = &bridge.Machine{ProjectDir: dir, Getenv: func(name string) string { return env[name] }}
		payload := payloadFor(t, c.host, abi.PreToolUse, "tool_name", `"`+c.tool+`"`, "tool_input", fmt.Sprintf(`{"file_path":%q}`, c.path))
		r.send([]byte(strings.ReplaceAll(string(payload), "/home/user/project", dir)))
		var seen []string
		for _, event := range r.judged {
			seen = append(seen, strings.TrimPrefix(event.Get("real_path").Str, dir+"/"))
		}
		assert.Equal(t, c.want, seen)
		assert.Equal(t, dir, r.last().Get("project_dir").Str)
	}
}

func TestWithoutAMachineNothingIsDerived(t *testing.T) {
	r := newRig(t, "claude-code", abi.Verdict{})
	r.send(fixture(t, "claude-code", "PreToolUse-write"))
	assert.JSONEq(t, "[]", r.last().Get("[real_path,project_dir,home_dir,git_branch]").Raw)
}

func TestRealPath(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, c := range []struct{ tool, input, want string }{
		{"Write", `{"file_path":"new/f"}`, dir + "/new/f"},
		{"Read", `{"file_path":"first","file_path":"last"}`, dir + "/last"},
		{"Grep", `{"pattern":"x"}`, dir},
		{"Glob", `{"path":"sub"}`, dir + "/sub"},
		{"Edit", `{}`, ""},
		{"Bash", `{"file_path":"f"}`, ""},
	} {
		assert.Equal(t, c.want, derive.RealPath(dir, c.tool, []byte(c.input)), c.input)
	}
}
