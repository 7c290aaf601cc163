package permit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
)

func rules(t testing.TB, list string) []Rule {
	parsed, err := ParseRules(list)
	require.NoError(t, err)
	return parsed
}

func call(tool, key, value string) Call {
	input, _ := json.Marshal(map[string]string{key: value})
	return Call{Tool: tool, Input: input}
}

func ruling(policy Policy, call Call) Ruling {
	ruling, _ := policy.Check(call)
	return ruling
}

func TestParseRules(t *testing.T) {
	assert.Equal(t,
		[]Rule{{tool: "Read"}, {"Bash", "git log --format=%h,%s:*"}, {tool: "Edit"}, {tool: "Bash"}, {tool: "web_search"}},
		rules(t, " Read,Bash(git log --format=%h,%s:*) Edit,,Bash(*),\r\nweb_search"))
	for _, bad := range []string{"Bash(git", "Bash)", "(ls)", "Bash(ls)x", "Read([)", `["Bash"]`, "Bash(a(b),Write"} {
		_, err := ParseRules(bad)
		assert.Error(t, err, bad)
	}
}

// The commands in these tests are only ever parsed.
func TestCommandRulesApproveEachPlainCommand(t *testing.T) {
	policy := Policy{Allow: rules(t, "Bash(git status:*),Bash(npm run *),Bash(make),Bash(git * --dry-run),Bash(make lint && make test)")}
	for _, command := range []string{
		"git status", "git status --short", " git   status 'a b' *.go", `git "status"`, "git status 2>&1", "git status >/dev/null",
		"git status 'a; b'", "git status # && other", "npm run build", "make", "git push --dry-run", "make lint && make test",
		"git status; git status", "make && npm run test || git status", "npm run build 2>&1 | make", "make\ngit status\n",
	} {
		assert.Equal(t, Approved, ruling(policy, call("Bash", "command", command)), command)
	}
	for _, command := range []string{
		"git status; touch x", "git status && touch x", "git status || touch x", "git status | tee x", "git status\ntouch x",
		"git status & touch x", "git status &", "git status $(touch x)", "git status `touch x`",
		`git status "$(touch x)"`, "git status <(touch x)", "git status > x", "git status >> x", "git status >&x", "git status &> x",
		"git status <<EOF\n$(touch x)\nEOF", "git status ${x:=y}", "git status $((a[1]))", "PATH=. git status", "(git status)",
		"git statusx", "'git status'", "./git status", "git stash", "make install", "git status 'open", "", "git status {fd}>/dev/null",
		"make && make && touch x", "make | make > x", "make && A=1 make", "make && (make)", "make && make $X", "make && make &", "# nothing",
		"git push; touch --dry-run", "git status \x00", "git status " + strings.Repeat("x", shell.MaxLiteral),
	} {
		assert.Equal(t, NeedsApproval, ruling(policy, call("Bash", "command", command)), "%.80s", command)
	}
}

func TestCommandRuleDeniesAnyPart(t *testing.T) {
	policy := Policy{Mode: Bypass, Deny: rules(t, "Bash(touch:*),Bash(git push *)"), Allow: rules(t, "Bash")}
	for _, command := range []string{
		"touch x", "true; touch x", "true && (touch x)", "echo $(touch x)", "A=1 touch x", "/usr/bin/touch x", `t\ouch x`, `"touch" x`,
		"env A=1 nice -n 1 touch x", "bash -lc 'touch x'", `eval "touch x"`, "for i in 1; do touch x; done", "find . -exec touch {} +",
		"$COMMAND x", "echo 'touch x' | sh", "git push", "git  push origin", "echo 'open", "tou*h x", `bash -c "$SCRIPT"`,
		"git $WHAT origin", strings.Repeat("(", shell.MaxLiteral),
	} {
		assert.Equal(t, Denied, ruling(policy, call("Bash", "command", command)), "%.80s", command)
	}
	for _, command := range []string{"echo touch x", "git commit -m 'git push'", "touchy", "ls | wc -l", "bash script.sh", "[ -f x ] && echo $HOME"} {
		assert.Equal(t, Approved, ruling(policy, call("Bash", "command", command)), command)
	}
}

func TestADenyRuleSeesThroughWhatTheGuardDoes(t *testing.T) {
	list := rules(t, "Bash(touch:*),Bash(git push *),Bash(doas:*),Bash(export:*)")
	deny, ask, allow := Policy{Mode: Bypass, Deny: list}, Policy{Mode: Bypass, Ask: list}, Policy{Allow: list}
	for _, command := range []string{
		"taskset 1 touch b", "taskset -c 0 touch b", "chrt 1 touch b", "strace -f touch b", "npx touch b", "uv run touch b",
		"uv run --extra dev touch b", "bundle exec touch b", "direnv exec . touch b", "flock f -c 'touch b'", "env -S 'touch b'",
		"su -c 'touch b'", "script -qc 'touch b' log", "watch 'touch b'", "parallel touch ::: b", "fd -x touch", "ash -c 'touch b'",
		"trap 'touch b' EXIT", "ssh box touch b", "docker exec box touch b", "git rebase -x 'touch b' main", "git -C sub push",
		"echo 'touch b' > s.sh; sh s.sh", "source <(echo touch b)", `python3 -c 'import os; os.system("touch b")'`,
		"nice /usr/bin/doas ls", "git {push,} origin", "TOUCH b", "touc[h] b", "sudo $PROGRAM", "ls | xargs touch",
		"xargs --process-slot-var N touch", "sudo --close-from 5 touch b", "timeout $NONE 5 touch b", "true; export A=1",
		"bash -noprofile -c 'touch b'", "bash $OPTIONS -c 'touch b'", "case a in $(touch b)) ;; esac", "${P:-ls} b",
		"if false; then touch() { :; }; fi; touch b", "P=touch; if false; then P=ls; fi; $P b", `$'touch\0' b`,
	} {
		assert.Equal(t, Denied, ruling(deny, call("Bash", "command", command)), command)
		assert.Equal(t, NeedsPerson, ruling(ask, call("Bash", "command", command)), command)
		assert.Equal(t, NeedsApproval, ruling(allow, call("Bash", "command", command)), command)
	}
	for _, command := range []string{
		"taskset 1 ls", "uv run pytest -k touch", "npm install touch", "command -v touch", "sudo -u me ls . $HOME", "ssh -T box",
		`source "$HOME/.cargo/env"`, "docker run $OPTIONS image", "git -C sub status", "ls | xargs -n 1 wc", "./build.sh", "",
		`find . -name '*.go' -exec wc {} +`, "timeout $T go test ./...", "for f in *; do git add $f; done", "bash -n build.sh",
	} {
		assert.Equal(t, Approved, ruling(deny, call("Bash", "command", command)), command)
	}
}

func TestPathRules(t *testing.T) {
	root := project.Resolve("", t.TempDir())
	cwd, home := filepath.Join(root, "a[1]"), filepath.Join(root, "home")
	require.NoError(t, os.MkdirAll(filepath.Join(cwd, "src"), 0o700))
	require.NoError(t, os.Symlink(home, filepath.Join(cwd, "src", "out")))
	require.NoError(t, os.Symlink(".env", filepath.Join(cwd, "alias")))
	policy := Policy{
		Cwd: cwd, Home: home, Dirs: []string{"../common"},
		Allow: rules(t, "Edit(src/**),Edit(docs),Write(*.md),Read(~/notes/*.txt)"), Deny: rules(t, "Read(.env),Read(/secrets/**),Edit(src/gen/**)"),
	}
	for _, test := range []struct {
		tool, path string
		want       Ruling
	}{
		{"Edit", "src/a/b.go", Approved}, {"Write", filepath.Join(cwd, "src", "b.go"), Approved}, {"Write", "README.md", Approved},
		{"Edit", "docs/a/b", Approved}, {"Read", filepath.Join(home, "notes", "a.txt"), Approved}, {"Read", "../common/x", Approved},
		{"Edit", "src/../main.go", NeedsApproval}, {"Edit", "src/out/x", NeedsApproval}, {"Write", "x.md/run.sh", NeedsApproval},
		{"Write", "../common/x", NeedsApproval}, {"Read", "../common-not/x", NeedsApproval},
		{"Read", ".env", Denied}, {"Read", "deep/er/.ENV", Denied}, {"Read", "alias", Denied}, {"Read", "secrets/a/b", Denied},
		{"Write", "src/gen/x.go", Denied},
	} {
		assert.Equal(t, test.want, ruling(policy, call(test.tool, "file_path", test.path)), "%s %s", test.tool, test.path)
	}
	assert.Equal(t, Denied, ruling(policy, call("Grep", "path", "secrets")))
	assert.True(t, policy.Hides(filepath.Join(cwd, "sub", ".env")))
	assert.False(t, policy.Hides(filepath.Join(cwd, "main.go")))
}

func TestModesAndNames(t *testing.T) {
	read, edit := Call{Tool: "Read", Access: tools.ReadsProject}, Call{Tool: "Edit", Access: tools.EditsProject}
	calls := []Call{read, {Tool: "Read"}, edit, {Tool: "Edit"}, {Tool: "Bash"}, {Tool: "mcp__db__query", External: true}}
	const no, ask, yes = Denied, NeedsApproval, Approved
	for name, test := range map[string]struct {
		policy Policy
		want   []Ruling
	}{
		"zero value":      {Policy{}, []Ruling{yes, ask, ask, ask, ask, ask}},
		"acceptEdits":     {Policy{Mode: AcceptEdits}, []Ruling{yes, ask, yes, ask, ask, ask}},
		"bypass":          {Policy{Mode: Bypass}, []Ruling{yes, yes, yes, yes, yes, yes}},
		"plan over allow": {Policy{Mode: Plan, Allow: rules(t, "*")}, []Ruling{yes, yes, no, no, no, no}},
		"deny over all":   {Policy{Mode: Bypass, Deny: rules(t, "read,mcp__db")}, []Ruling{no, no, yes, yes, yes, no}},
		"ask over all":    {Policy{Mode: Bypass, Ask: rules(t, "Bash")}, []Ruling{yes, yes, yes, yes, NeedsPerson, yes}},
		"only":            {Policy{Mode: Bypass, Only: [][]Rule{rules(t, "Read,Bash"), rules(t, "Bash,Edit")}}, []Ruling{no, no, no, no, yes, no}},
		"server":          {Policy{Allow: rules(t, "mcp__db__*,mcp__d")}, []Ruling{yes, ask, ask, ask, ask, yes}},
		"unread pattern":  {Policy{Mode: Bypass, Deny: rules(t, "mcp__db__query(drop:*)")}, []Ruling{yes, yes, yes, yes, yes, no}},
	} {
		for i, call := range calls {
			assert.Equal(t, test.want[i], ruling(test.policy, call), "%s: call %d", name, i)
		}
	}
}

// FuzzRules checks that a rule which approves a command would also deny it.
func FuzzRules(f *testing.F) {
	f.Add("Bash(git status:*)", "git status -s")
	f.Add("Bash(a * c),Read(x/**)", `a "b" c 2>&1`)
	f.Fuzz(func(t *testing.T, list, command string) {
		parsed, err := ParseRules(list)
		if c := call("Bash", "command", command); err == nil && ruling(Policy{Allow: parsed}, c) == Approved {
			require.Equal(t, Denied, ruling(Policy{Deny: parsed}, c))
		}
	})
}
