//go:build interop

package sdks

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/provider/providertest"
)

// outcome is what a program on the SDK can tell of a run. Each field is a list of words.
type outcome struct {
	// results has each result's subtype, and calls has ran, failed or denied for each tool call.
	results, calls string
	// made names the new files, and marks the words after MARK_ in the last request.
	made, marks string
}

// optionSet is one entry of testdata/options.mjs, with the world that it runs in.
type optionSet struct {
	// files start from the project, or from ~/. The folder beside is ../beside.
	files map[string]string
	// calls are the model's first replies. After them it says that it is done.
	calls []providertest.Call
	want  outcome
	// ours is set where the runner differs on purpose, as docs/reference/sdks.md says.
	ours *outcome
	// trusted has the user run agent trust first.
	trusted bool
	// warnings are in our first result.
	warnings []string
}

func shell(commands ...string) (calls []providertest.Call) {
	for _, command := range commands {
		calls = append(calls, providertest.Call{Name: "Bash", Input: `{"command":"` + command + `"}`})
	}
	return calls
}

func read(name string) providertest.Call {
	return providertest.Call{Name: "Read", Input: `{"file_path":"` + name + `"}`}
}

var (
	write = providertest.Call{Name: "Write", Input: `{"file_path":"w","content":"text"}`}

	instructions = map[string]string{
		"~/.claude/CLAUDE.md": "MARK_user", "../CLAUDE.md": "MARK_parent", "CLAUDE.local.md": "MARK_local",
		"CLAUDE.md":    "MARK_project @docs/more.md @~/diary.md `@code.md`\r\n<!-- MARK_comment -->\r\n",
		"docs/more.md": "MARK_import", "~/diary.md": "MARK_diary", "code.md": "MARK_code",
		".claude/CLAUDE.md": "MARK_dot", ".claude/rules/all.md": "MARK_rule",
		".claude/rules/go.md": "---\npaths:\n  - \"**/*.go\"\n---\nMARK_scoped",
		"lib/CLAUDE.md":       "MARK_nested", "lib/a.go": "package a",
		".claude/settings.json": `{"permissions":{"deny":["Bash(touch b:*)"]},"env":{"NAME":"set"}}`,
	}
)

var optionSets = map[string]optionSet{
	"no options": {
		files: map[string]string{"r": "MARK_file"}, calls: append(shell("touch a"), read("r"), write),
		want: outcome{"success", "denied ran denied", "", "file"},
	},
	"allowedTools": {
		calls: append(shell("touch a", "git init -q b"), write), want: outcome{"success", "ran denied ran", "a w", ""},
	},
	"allowedTools that we lack": {
		calls: []providertest.Call{write}, want: outcome{"success", "ran", "w", ""},
		warnings: []string{"WebSearch", "WebFetch", "Task", "Skill"},
	},
	"disallowedTools": {calls: shell("touch a", "true && touch b"), want: outcome{"success", "ran denied", "a", ""}},
	"tools":           {calls: []providertest.Call{write}, want: outcome{"success", "denied", "", ""}},
	"acceptEdits":     {calls: append(shell("git init -q b"), write), want: outcome{"success", "denied ran", "w", ""}},
	"plan": {
		files: map[string]string{"r": "MARK_file"}, calls: []providertest.Call{read("r"), write},
		want: outcome{"success", "ran denied", "", "file"},
	},
	"dontAsk": {calls: append(shell("touch a"), write), want: outcome{"success", "denied ran", "w", ""}},
	"additionalDirectories": {
		files: map[string]string{"../beside/r": "MARK_beside", "../r": "MARK_above"},
		calls: []providertest.Call{read("../beside/r"), read("../r")}, want: outcome{"success", "ran denied", "", "beside"},
	},
	"canUseTool": {calls: shell("touch a", "touch b"), want: outcome{"success", "ran denied", "changed", "refused"}},
	"hooks":      {calls: shell("touch a", "touch b"), want: outcome{"success", "ran denied", "a", "after before denied more"}},
	"defer":      {calls: shell("touch a"), want: outcome{"deferred success success", "ran", "a", "next"}},
	"in-process tools": {
		calls: []providertest.Call{{Name: "mcp__calc__add", Input: `{"a":2,"b":3}`}}, want: outcome{"success", "ran", "", "5"},
	},
	"maxTurns": {calls: shell("touch a", "touch b"), want: outcome{"error_max_turns", "ran", "a", ""}},
	// The reply that passes the bound has no call, since Claude Code may start one before it has counted.
	"maxBudgetUsd": {calls: shell("touch a"), want: outcome{"error_max_budget_usd", "ran", "a", ""}},
	"a budget that a cheap model keeps": {
		calls: shell("touch a", "touch b"), want: outcome{"success", "ran ran", "a b", ""},
	},
	"systemPrompt": {want: outcome{"success", "", "", "system"}},
	"a preset and the project's settings": {
		files: instructions, trusted: true, calls: shell("echo > a$NAME", "touch b"),
		want: outcome{"success", "ran denied", "aset", "append dot import parent project rule"},
	},
	"all settingSources": {
		files: instructions, calls: []providertest.Call{read("lib/a.go")}, warnings: []string{"diary.md"},
		want: outcome{"success", "ran", "", "dot import local nested parent project rule scoped user"},
	},
	"no settingSources": {files: instructions, calls: shell("touch b"), want: outcome{"success", "ran", "b", ""}},
	"AGENTS.md":         {files: map[string]string{"AGENTS.md": "MARK_agents"}, want: outcome{"success", "", "", "agents"}},
	"settings": {
		files: map[string]string{"CLAUDE.md": "MARK_project", "CLAUDE.local.md": "MARK_local"},
		calls: shell("touch a$NAME"), want: outcome{"success", "ran", "aset", "project"},
	},
	"an agent":                          {calls: []providertest.Call{write}, want: outcome{"success", "denied", "", "reader"}},
	"resume and forkSession":            {want: outcome{"success success success", "", "", "first last"}},
	"shouldQuery, pastes and documents": {want: outcome{"success success", "", "", "document note paste typed"}},
	"/clear":                            {want: outcome{"success success success", "", "", "new"}},
	"verbatimPrompts":                   {want: outcome{"success success", "", "", "old"}},
	"cd": {
		files: map[string]string{"r": "MARK_top", "sub/r": "MARK_sub"},
		calls: slices.Concat(shell("cd sub", "touch a"), []providertest.Call{read("r")}, shell("cd ..; false", "touch b", "cd /", "touch c")),
		want:  outcome{"success", "ran ran ran failed ran ran ran", "c sub/a sub/b", "sub"},
	},
	"run_in_background": {
		calls: append([]providertest.Call{{
			Name: "Bash", Input: `{"command":"for i in $(seq 200); do test -e go && exec touch gone; sleep 0.05; done","run_in_background":true}`,
		}}, shell("touch go; for i in $(seq 100); do test -e gone && break; sleep 0.05; done; sleep 0.5")...),
		want: outcome{"success", "ran ran", "go gone", ""},
	},

	"CLAUDE.md beside AGENTS.md": {
		files: map[string]string{"AGENTS.md": "MARK_agents", "CLAUDE.md": "MARK_claude"},
		want:  outcome{"success", "", "", "claude"}, ours: &outcome{"success", "", "", "agents claude"},
	},
	"a command that only reads": {
		calls: shell("ls"), want: outcome{"success", "ran", "", ""}, ours: &outcome{"success", "denied", "", ""},
	},
	"/clear without --allow-commands": {
		want: outcome{"success success success", "", "", "new"}, ours: &outcome{"success success success", "", "", "new old"},
	},
	"a repository's PYTHONPATH": {
		files: map[string]string{".claude/settings.json": `{"env":{"PYTHONPATH":"set"}}`}, calls: shell("touch a$PYTHONPATH"),
		want: outcome{"success", "ran", "aset", ""}, ours: &outcome{"success", "ran", "a", ""}, warnings: []string{"PYTHONPATH"},
	},
}

func TestInteropSideBySideWithClaudeCode(t *testing.T) {
	platform := runtime.GOOS + "-" + strings.Replace(runtime.GOARCH, "amd64", "x64", 1)
	claudeCode := filepath.Join(os.Getenv("HOSTS_MODULES"), "@anthropic-ai", "claude-code-"+platform, "claude")
	require.FileExists(t, claudeCode, "run make interop-sdks")
	for name, set := range optionSets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			theirs, ours := set.run(t, name, "AGENT="+claudeCode), set.run(t, name, "AGENT="+testkit.Agent(t), "OURS=1")
			assert.Equal(t, set.want, theirs.outcome, "Claude Code")
			for _, warning := range set.warnings {
				assert.Contains(t, ours.results[0].Get("warnings").Raw, warning)
			}
			if set.ours != nil {
				assert.Equal(t, *set.ours, ours.outcome)
				return
			}
			require.Equal(t, set.want, ours.outcome)
			assert.Equal(t, theirs.models, ours.models, "the model of each request")
			for i, result := range theirs.results {
				assert.InDelta(t, result.Get("total_cost_usd").Float(), ours.results[i].Get("total_cost_usd").Float(), 1e-9)
				const tokens = "[modelUsage.@keys,modelUsage.*.{inputTokens,outputTokens,cacheReadInputTokens,contextWindow}]"
				assert.JSONEq(t, result.Get(tokens).Raw, ours.results[i].Get(tokens).Raw)
			}
			assert.Positive(t, ours.results[len(ours.results)-1].Get("total_cost_usd").Float())
		})
	}
}

// observed is what one program did with a set.
type observed struct {
	outcome
	results agenttest.Lines
	models  []string
}

func (set optionSet) run(t *testing.T, name string, env ...string) observed {
	w := agenttest.New(t, "")
	w.Dir = filepath.Dir(filepath.Dir(w.Write("project/.git/HEAD", "ref: refs/heads/main\n")))
	for file, text := range set.files {
		w.Write(strings.Replace(file, "~", w.Home, 1), text)
	}
	if set.trusted {
		require.Zero(t, w.Run("", "trust", "--yes").Status)
	}
	before := tree(t, w.Dir)

	usage := abi.Usage{InputTokens: 3000, CacheReadTokens: 1000, OutputTokens: 200, TotalTokens: 3200}
	var replies []providertest.Reply
	for _, call := range set.calls {
		replies = append(replies, providertest.Reply{Calls: []providertest.Call{call}, Usage: usage})
	}
	server := providertest.New(t, append(replies, providertest.Reply{Text: "done", Usage: usage})...)
	w.Env = slices.Concat(w.Env, server.Environ(), env, []string{
		"AGENT_MODEL=", "ANTHROPIC_API_KEY=dummy", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "TMPDIR=" + t.TempDir(),
		"SDKS_MODULES=" + os.Getenv("SDKS_MODULES"), "BESIDE=" + filepath.Join(w.Dir, "..", "beside"),
	})
	script := filepath.Join(testkit.Root(), "interop", "sdks", "testdata", "options.mjs")
	run := w.Finish(w.Command(os.Getenv("SDKS_NODE"), script, name))
	require.Zero(t, run.Status, "%v\n%s\n%s", env, run.Stdout, run.Stderr)

	lines := run.Lines(t)
	seen := observed{results: lines.Where("type", "result")}
	var last string
	for _, request := range server.Requests() {
		last, seen.models = request.Body, append(seen.models, gjson.Get(request.Body, "model").Str)
	}
	marks := slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`MARK_\w+`).FindAllString(last, -1))))
	made := slices.DeleteFunc(tree(t, w.Dir), func(file string) bool { return slices.Contains(before, file) })
	seen.outcome = outcome{
		results: subtypes(seen.results), calls: fates(lines), made: strings.Join(made, " "),
		marks: strings.ReplaceAll(strings.Join(marks, " "), "MARK_", ""),
	}
	return seen
}

func subtypes(results agenttest.Lines) string {
	words := results.Column("subtype")
	for i, result := range results {
		if result.Get("deferred_tool_use.input").IsObject() && words[i] == "success" {
			words[i] = "deferred"
		}
	}
	return strings.Join(words, " ")
}

// fates says of each call whether it ran, failed or was denied.
func fates(lines agenttest.Lines) string {
	denied := strings.Join(lines.Column("permission_denials.#.tool_use_id"), "")
	var words []string
	for _, line := range lines.Where("message.content.0.type", "tool_result") {
		switch result := line.Get("message.content.0"); {
		// Claude Code does not list a call of a tool that it has not offered among the denials.
		case strings.Contains(denied, result.Get("tool_use_id").Raw), strings.Contains(result.Raw, "No such tool"):
			words = append(words, "denied")
		case result.Get("is_error").Bool():
			words = append(words, "failed")
		default:
			words = append(words, "ran")
		}
	}
	return strings.Join(words, " ")
}

func tree(t *testing.T, dir string) (names []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}
