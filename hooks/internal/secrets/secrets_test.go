package secrets

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/hooktest"
)

// The keys are put together here so that scanners do not take them for real ones.
var (
	token  = "ghp_" + strings.Repeat("a1B2", 9)
	random = strings.Repeat("x7Kq9", 6)
)

func TestBlocksWhatGoesOut(t *testing.T) {
	judge := hooktest.Load(t, &guesttest.Host{}, Setup)
	tool := guesttest.Tool
	for name, c := range map[string]struct {
		event abi.Event
		want  string
	}{
		"prompt":       {abi.Event{Name: abi.UserPromptSubmit, Prompt: "use\n" + token}, "(GitHub token, line 2)"},
		"command":      {guesttest.Bash("curl -H 'Authorization: Bearer " + random + "' localhost"), "This Bash call holds a secret"},
		"write":        {tool("Write", map[string]any{"content": "API_KEY=" + random}), "environment variable"},
		"edit":         {tool("Edit", map[string]any{"new_string": token}), "GitHub token"},
		"nested":       {tool("mcp__a__b", map[string]any{"list": []any{map[string]any{"x": token}}}), "GitHub token"},
		"argument":     {tool("mcp__a__b", map[string]any{"api_key": random}), "(key, line 1)"},
		"cursor":       {tool("mcp__a__b", map[string]any{"page_token": random, "id": random}), ""},
		"patch adds":   {tool("apply_patch", map[string]any{"command": "+" + token}), "GitHub token"},
		"patch drops":  {tool("apply_patch", map[string]any{"command": "-" + token}), ""},
		"edit removes": {tool("Edit", map[string]any{"old_string": token, "new_string": "os.Getenv(name)"}), ""},
		"variable":     {guesttest.Bash(`curl -H "Authorization: Bearer $TOKEN" localhost`), ""},
		"test value":   {tool("Write", map[string]any{"content": "password: \"test-password-1\"\nurl = postgres://postgres:postgres@db/app"}), ""},
		"commit hash":  {guesttest.Bash("git show 4f2a9c1e8b7d6a5f4e3d2c1b0a9f8e7d6c5b4a39"), ""},
	} {
		verdict := judge(c.event)
		hooktest.Blocks(t, verdict, c.want, name)
		assert.NotContains(t, verdict.Reason, token)
		assert.NotContains(t, verdict.Reason, random)
	}
}

func TestResultsAreMaskedOrElseBlocked(t *testing.T) {
	text := "a " + token + "\nDB_PASSWORD=hunter2\n"
	masking := hooktest.Load(t, &guesttest.Host{Self: abi.Self{Grant: abi.Grants{Rewrite: true}}}, Setup)
	blocking := hooktest.Load(t, &guesttest.Host{}, Setup)
	for _, event := range []abi.Event{{Name: abi.PostToolUse, ToolResponse: text}, {Name: abi.PostToolUseFailure, Error: text}} {
		verdict := masking(event)
		assert.Equal(t, abi.Pass, verdict.Decision)
		assert.Equal(t, new("a [REDACTED]\nDB_PASSWORD=[REDACTED]\n"), verdict.UpdatedOutput)
		hooktest.Blocks(t, blocking(event), "withheld", string(event.Name))
	}
	assert.Equal(t, abi.Verdict{Decision: abi.Pass}, masking(abi.Event{Name: abi.PostToolUse, ToolResponse: "ok"}))
}

func TestStandInsAreNotMasked(t *testing.T) {
	grant := abi.Self{Grant: abi.Grants{Rewrite: true}}
	result := abi.Event{Name: abi.PostToolUse, ToolResponse: "APIKey: \"test-key\"\nTOKEN=your_token_here\nsocks5://user:password@host\nTOKEN=test_" + random + "\nPASSWORD=greatest"}
	assert.Equal(t, new("APIKey: \"test-key\"\nTOKEN=your_token_here\nsocks5://user:password@host\nTOKEN=[REDACTED]\nPASSWORD=[REDACTED]"),
		hooktest.Load(t, &guesttest.Host{Self: grant}, Setup)(result).UpdatedOutput)
	strict := hooktest.Load(t, &guesttest.Host{Self: grant, Config: `{"strict": true}`}, Setup)(result)
	assert.Equal(t, 5, strings.Count(*strict.UpdatedOutput, "[REDACTED]"))
}

func TestConfig(t *testing.T) {
	judge := hooktest.Load(t, &guesttest.Host{Config: `{"strict": true, "allow": ["ghp_a1B2.*"]}`}, Setup)
	hooktest.Commands(t, judge, nil, map[string]string{"echo " + token: "", "DB_PASSWORD=hunter2 make": "password"})
	hooktest.Refuses(t, Setup, abi.Self{}, map[string]string{`{"allow": ["("]}`: "config.allow[1]"})
}
