package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

// parrot is an entry for a hook that always gives this verdict.
func parrot(name, verdict, more string) string {
	return fmt.Sprintf("[[hook]]\nname = %q\nmodule = %q\nevents = [\"PreToolUse\"]\nconfig = %s\n%s\n",
		name, filepath.Join(testkit.Root(), "testdata", "parrot.wasm"), verdict, more)
}

func TestAllowingPassesThatCallOnceInThatProject(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	b := openConsole(t, w)
	assert.Contains(t, b.post("/answer", allowing("1")).text(), "Allowed the call of decision 1, once.")
	assert.NotContains(t, b.get("/").text(), "Allowed the call", "the notice shows once")

	assert.True(t, commandBlocked(t, w.Another(), "git reset --hard"))
	assert.True(t, commandBlocked(t, w, "git reset --hard HEAD~1"))
	assert.False(t, commandBlocked(t, w, "git reset --hard"))
	assert.True(t, commandBlocked(t, w, "git reset --hard"))
	assert.Regexp(t, `Allowed once by .* \(browser\).*It has passed`, b.get("/decisions/1").text())
	assert.Contains(t, w.Run("", "log", "--answered").Stdout, "(browser)")
}

func TestWhatCannotBeLiftedHasNoButtonAndIsRefused(t *testing.T) {
	t.Parallel()
	for why, policy := range map[string]string{
		"not overridable": parrot("firm", `{ decision = "block", reason = "no" }`, "overridable = false"),
		"a hook failed":   parrot("confused", `{ decision = "perhaps" }`, ""),
	} {
		w := agenttest.New(t, "")
		w.Configure(policy)
		require.True(t, commandBlocked(t, w, "ls"))
		b := openConsole(t, w)
		shown := b.get("/decisions/1")
		assert.Contains(t, shown.text(), why)
		assert.NotContains(t, shown.body, `/answer"`)
		refused := b.post("/answer", allowing("1"))
		assert.Equal(t, http.StatusConflict, refused.status)
		assert.Contains(t, refused.text(), why)
		assert.True(t, commandBlocked(t, w, "ls"))
	}
}

func TestEventsStayText(t *testing.T) {
	t.Parallel()
	const hostile = "\"'><xss onx=1>&lt;\u202e\u200b\u00a0\x1b\r."
	const spelled = `"'><xss onx=1>&lt;\u202e\u200b\u00a0\x1b\r.`
	w := agenttest.New(t, "")
	w.Configure(parrot("guard", `{ decision = "block", reason = "<xss>\u202e", rule = "<xss>" }`, ""))
	require.True(t, blocked(t, w, "mcp__<xss>\u202e", map[string]string{"command": hostile, "<xss>\u202e": "x"}))
	b := openConsole(t, w)
	assert.Contains(t, b.get("/decisions/1").text(), spelled)

	query := url.QueryEscape(hostile)
	for _, path := range append([]string{
		"/decisions?grep=" + query, "/decisions?since=" + query, "/decisions?" + query + "=1", "/decisions/" + query,
		"/hook?name=" + query, "/goal?conversation=" + query, "/" + query,
	}, pages...) {
		if shown := b.get(path); !strings.HasSuffix(path, ".toml") {
			assert.NotContains(t, shown.body, "<xss", path)
			assert.False(t, strings.ContainsAny(shown.text(), "\u202e\x1b"), path)
		}
	}
	assert.NotContains(t, b.post("/try", url.Values{"command": {hostile}}).body, "<xss")
	assert.NotContains(t, b.post("/try", url.Values{"event": {"</textarea>" + hostile}}).body, "<xss")
}

func TestAPersonSeesAllThatTheyAllow(t *testing.T) {
	t.Parallel()
	w := agenttest.New(t, "")
	w.Configure(parrot("rewriter", `{ updated_input = { command = "as rewritten" } }`, "grant = { rewrite = true }"))
	w.Configure(parrot("stop", `{ decision = "block", reason = "no" }`, ""))
	padding := strings.Repeat("x ", 10_000)
	require.True(t, commandBlocked(t, w, padding+"in the middle "+padding+"at the end"))
	b := openConsole(t, w)

	shown := b.get("/decisions/1").text()
	assert.Contains(t, shown, "Hooks rewrite it tocommandas rewritten")
	assert.Contains(t, shown, "at the end")
	assert.Contains(t, shown, "not shown. Show everything")
	whole := b.get("/decisions/1?whole=1").text()
	assert.Contains(t, whole, "x in the middle x")
	assert.NotContains(t, whole, "not shown")
}

func TestSecretsStayMasked(t *testing.T) {
	t.Parallel()
	secret := "ghp_" + strings.Repeat("a1B2c3", 6)
	w := agenttest.New(t, "")
	w.Configure(guard)
	require.True(t, commandBlocked(t, w, "TOKEN="+secret+" git reset --hard"))
	b := openConsole(t, w)
	for _, path := range pages {
		assert.NotContains(t, b.get(path).body, secret, path)
	}
}

func TestFiltersComeFromTheURL(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	w.Configure(parrot("watcher", `{}`, `mode = "observe"`))
	require.False(t, commandBlocked(t, w, "echo harmless"))
	b := openConsole(t, w)
	for query, rows := range map[string]int{
		"": 2, "decision=block": 1, "decision=ask": 0, "grep=harmless&tool=": 1, "rule=git-reset-hard": 1,
		"observed=true": 1, "hook=watcher": 1, "until=2000-01-01": 0, "before=2": 1,
	} {
		assert.Equal(t, rows, strings.Count(b.get("/decisions?"+query).body, "data-row"), query)
	}
	wrong := b.get("/decisions?since=soon")
	assert.Equal(t, http.StatusBadRequest, wrong.status)
	assert.Contains(t, wrong.text(), `"soon" is not a time`)
	assert.Contains(t, wrong.body, `value="soon"`)
}

func TestADownloadedCaseHoldsThePolicyToItsVerdict(t *testing.T) {
	t.Parallel()
	w := guarded(t)
	w.Write("case.toml", openConsole(t, w).get("/decisions/1/case.toml").body)
	run := w.Run("", "test", "--config", w.Write("same.toml", guard), "case.toml")
	assert.Zero(t, run.Status, run.Stdout+run.Stderr)
	looser := w.Write("looser.toml", guard+`config.disable = ["git-reset-hard"]`)
	assert.Equal(t, 1, w.Run("", "test", "--config", looser, "case.toml").Status)
}

func TestHooksAreThoseOfEachProjectAsItsFilesNowStand(t *testing.T) {
	t.Parallel()
	home := guarded(t)
	other, unseen := home.Another(), home.Another()
	other.Write("agent.toml", parrot("others-own", `{ decision = "block", reason = "not in this project" }`, ""))
	unseen.Write("agent.toml", parrot("never-ran", `{}`, ""))
	b := openConsole(t, home)
	require.True(t, commandBlocked(t, other, "ls"))
	try := func(w *agenttest.Workspace) string {
		return b.post("/try", url.Values{"command": {"ls"}, "project": {w.Dir}}).text()
	}

	assert.Regexp(t, "Other hooks in the log.*others-own", b.get("/hooks").text())
	others := b.get("/hooks?project=" + url.QueryEscape(other.Dir)).text()
	assert.Contains(t, others, "others-own")
	assert.NotContains(t, others, "Other hooks in the log")
	assert.NotContains(t, b.get("/hooks?project="+url.QueryEscape(unseen.Dir)).text(), "never-ran")
	assert.Contains(t, try(other), "not in this project")
	assert.Contains(t, try(home), "passThe decision")

	home.Write("agent.toml", parrot("added", `{ decision = "ask", reason = "added just now" }`, ""))
	assert.Contains(t, try(home), "added just now")
	home.Write("agent.toml", "[[hook]\n")
	assert.Regexp(t, `Fault: .*agent.toml:\d`, b.get("/hooks").text())
	assert.NotContains(t, try(home), "passThe decision", "a session would refuse the call")
}

func TestTryingHasNoEffects(t *testing.T) {
	t.Parallel()
	w, receiver := agenttest.New(t, ""), testkit.NewReceiver(t)
	w.Configure(guard + fmt.Sprintf(`[[hook]]
module = "builtin:webhook"
events = ["PreToolUse"]
grant = { http = [%q] }

[[hook]]
name = "program"
command = ["touch", %q]
events = ["PreToolUse"]
`, receiver.URL, filepath.Join(w.Dir, "ran")))
	b := openConsole(t, w)
	const event = `{"hook_event_name": "PreToolUse",` + "\r\n" + `"tool_name": "Bash", "tool_input": {"command": "rm -r ~"}}`
	for _, text := range []string{event, "\ufeff" + event + "\r\n\r\n"} {
		shown := b.post("/try", url.Values{"event": {text}}).text()
		assert.Contains(t, shown, "delete-home-or-root")
		assert.Contains(t, shown, "left out: program")
	}
	assert.Contains(t, b.post("/try", url.Values{"command": {"ls"}}).text(), "passThe decision")
	assert.Zero(t, receiver.Requests.Load())
	assert.NoFileExists(t, filepath.Join(w.Dir, "ran"))
	assert.Contains(t, b.get("/decisions").text(), "No decisions yet")

	for _, bad := range []string{"", "[]", "{", `{"hook_event_name": "Nope"}`, strings.Repeat("[", 1<<20)} {
		assert.Equal(t, http.StatusBadRequest, b.post("/try", url.Values{"event": {bad}}).status, "%.20s", bad)
	}
	tooLarge := b.post("/try", url.Values{"event": {strings.Repeat("x", 8<<20)}})
	assert.Equal(t, http.StatusRequestEntityTooLarge, tooLarge.status)
}

func TestAStalePageCannotClearANewerGoal(t *testing.T) {
	t.Parallel()
	w := agenttest.New(t, `"Not yet."`)
	run := w.Run("", "goal", "set", "It <b>builds</b>", "--conversation", "c", "--turns", "1", "--gate", "false", "--json")
	require.Equal(t, 4, run.Status, run.Stderr)
	b := openConsole(t, w.Another())
	assert.Regexp(t, `It <b>builds</b>.*Turn 1.*Not yet\.(?s:.*)1 of 1`, b.get("/goal?conversation=c").text())

	form := url.Values{"conversation": {"c"}, "goal": {"an earlier goal"}, "change": {"clear"}}
	assert.Equal(t, http.StatusConflict, b.post("/goal", form).status)
	form.Set("goal", run.Lines(t)[0].Get("goal_id").Str)
	assert.Contains(t, b.post("/goal", form).text(), "Cleared the goal.")
	assert.Contains(t, w.Run("", "goal", "--conversation", "c", "--json").Stdout, `"status":"cleared"`)
}
