//go:build unix

package frontdoor_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/whoami"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// What the network between the machines and their server does.
const (
	works = iota
	drops
	losesAnswers
	hangs
)

// office is an agent serve, which machines reach at an address that outlasts a restart.
type office struct {
	t        *testing.T
	operator *testkit.Workspace
	server   atomic.Pointer[servetest.Process]
	url      string

	network, requests atomic.Int64
}

func newOffice(t *testing.T) *office {
	o := &office{t: t, operator: testkit.NewWorkspace(t)}
	o.start()
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(o.server.Load().URL)
		r.SetURL(target)
	}}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.requests.Add(1)
		switch o.network.Load() {
		case works:
			proxy.ServeHTTP(w, r)
			return
		case losesAnswers:
			proxy.ServeHTTP(httptest.NewRecorder(), r)
		case hangs:
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(front.Close)
	o.url = front.URL
	return o
}

func (o *office) start() {
	server, err := servetest.Start(o.operator.Command("serve", "--listen", ":0", "--cache-dir", testkit.CacheDir()))
	require.NoError(o.t, err)
	o.t.Cleanup(server.Kill)
	o.server.Store(server)
}

// team is a tenant.
type team struct {
	*office
	t             *testing.T
	admin, events string
}

func (o *office) addTeam(t *testing.T, name string) *team {
	admin, _ := o.operator.Run(0, "tenant", "add", name)
	events, _ := o.operator.Run(0, "tenant", "token", name)
	return &team{o, t, strings.TrimSpace(admin), strings.TrimSpace(events)}
}

func (tm *team) must(status int, method, path string, body any) servetest.Reply {
	tm.t.Helper()
	reply := servetest.Client{URL: tm.server.Load().URL, Token: tm.admin}.Do(tm.t.Context(), method, path, body)
	require.NoError(tm.t, reply.Expect(status), path)
	return reply
}

// log returns the tenant's decisions about tool calls, from the oldest.
func (tm *team) log() agenttest.Lines {
	return gjson.Parse(tm.must(200, "GET", "/v1/decisions?event=PreToolUse&applied=true&after=0", nil).Get("decisions")).Array()
}

func (tm *team) commands() []string { return tm.log().Column("event.tool_input.command") }

// answer is for the newest decision about a tool call.
func (tm *team) answer(status int, verb string) servetest.Reply {
	tm.t.Helper()
	log := tm.log()
	return tm.must(status, "POST", "/v1/decisions/"+log[len(log)-1].Get("id").Raw+"/"+verb, nil)
}

func (tm *team) awaitAsk(but string) (number string) {
	require.Eventually(tm.t, func() bool {
		number = tm.must(200, "GET", "/v1/approvals", nil).Get(`approvals.#(state=="waiting").decision`)
		return number != "" && number != but
	}, agenttest.Patience, 20*time.Millisecond)
	return number
}

func (o *office) table(tokenFile string) string {
	return fmt.Sprintf("[report]\nserver = %q\ntoken_file = %q\n", o.url, tokenFile)
}

// bind has the organisation's policy report to the team.
func (tm *team) bind(w *agenttest.Workspace, hooks string) {
	w.WriteSystem(filepath.Join(filepath.Dir(config.OrganisationFile()), "token"), tm.events+"\r\n")
	w.WriteSystem(config.OrganisationFile(), tm.table("token")+hooks)
}

func (tm *team) addMachine(hooks string) *machine {
	m := &machine{Workspace: agenttest.New(tm.t, ""), t: tm.t}
	m.Write(".git/HEAD", "ref: refs/heads/main\n")
	tm.bind(m.Workspace, hooks)
	return m
}

var liftableRule = companyRule("risky", "block") + "overridable = true\n"

func TestDecisionsAreReportedByEveryWayIn(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	const secret = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"
	for i, way := range ways() {
		t.Run(way.String(), func(t *testing.T) {
			t.Parallel()
			tm := o.addTeam(t, fmt.Sprint("team-", i))
			work := session{Commands: []string{"touch risky " + secret, "touch fine"}, Reply: "It is done."}
			p := newProjects(t, scenario{Projects: []session{work}}, way)[0]
			p.Write(".git/config", "[remote \"origin\"]\n\turl = https://ann:hunter2@git.example.com/acme/shop.git\n")
			start := way.prepare(p)
			tm.bind(p.Workspace, companyRule("risky", "block"))
			checkSession(t, p, want{Files: []string{"fine"}}, start())
			if !way.resident {
				require.Zero(t, p.Run("", "flush").Status)
			}
			require.Eventually(t, func() bool { return len(tm.log()) >= 2 }, agenttest.Patience, 20*time.Millisecond)

			log, version := tm.log(), gjson.Get(p.Run("", "check", "--json").Stdout, "policy_version").Str
			require.Equal(t, []string{"block", "pass"}, log.Column("outcome.decision"))
			require.NotEmpty(t, version)
			for _, decision := range log {
				assert.JSONEq(t, encode([]string{whoami.User(), whoami.Machine(), "git.example.com/acme/shop", version}),
					decision.Get("[user,machine,repository,policy_version]").Raw)
				assert.NotContains(t, decision.Raw, secret)
				assert.NotContains(t, decision.Raw, "hunter2")
			}
		})
	}
}

func TestReportsOutlastAnOutageAndAreStoredOnce(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	acme, other := o.addTeam(t, "acme"), o.addTeam(t, "other")
	first, second := acme.addMachine(liftableRule), acme.addMachine(liftableRule)
	third := other.addMachine(companyRule("rm", "block"))

	o.network.Store(drops)
	first.refuses("risky 1", companySaysNo)
	first.passes("echo " + acme.events)
	second.refuses("risky 2", companySaysNo)
	third.passes("risky 3")
	assert.Contains(t, first.succeed("outbox"), "2 waiting")
	assert.Empty(t, acme.log())

	o.network.Store(losesAnswers)
	assert.NotZero(t, first.Run("", "flush").Status)
	assert.Equal(t, []string{"risky 1"}, acme.commands())
	o.server.Load().Kill()
	o.start()

	o.network.Store(works)
	for _, m := range []*machine{first, second, third} {
		m.succeed("flush")
	}
	assert.Equal(t, []string{"block", "pass", "block"}, acme.log().Column("outcome.decision"))
	assert.NotContains(t, acme.commands()[1], acme.events)
	assert.Equal(t, []string{"risky 3"}, other.commands())
	versions := append(acme.log(), other.log()...).Column("policy_version")
	assert.Equal(t, versions[0], versions[2], "two machines have one policy")
	assert.NotEqual(t, versions[0], versions[3])
}

func TestReportsWaitForATokenThatWorks(t *testing.T) {
	t.Parallel()
	acme := newOffice(t).addTeam(t, "acme")
	m := acme.addMachine(liftableRule)
	require.NoError(t, os.Remove(m.beside("token", "")))
	m.refuses("risky 1", companySaysNo)
	checked := m.Run("", "check")
	assert.Contains(t, checked.Stdout, acme.url)
	assert.Contains(t, checked.Stderr, "there is no token for "+acme.url)

	m.beside("token", "a-token-that-was-revoked")
	m.refuses("risky 2", companySaysNo)
	assert.NotZero(t, m.Run("", "flush").Status)
	assert.Contains(t, m.succeed("outbox"), "answered 401")

	m.beside("token", "\ufeff"+acme.events+"\r\n")
	m.succeed("flush")
	assert.Equal(t, []string{"risky 1", "risky 2"}, acme.commands())
}

func TestAServerThatHangsHoldsUpOneExitAMinute(t *testing.T) {
	t.Parallel()
	acme := newOffice(t).addTeam(t, "acme")
	m := acme.addMachine(liftableRule)
	acme.network.Store(hangs)
	m.passes("ls 1")
	before := acme.requests.Load()
	m.passes("ls 2")
	m.refuses("risky", companySaysNo)
	assert.Equal(t, before, acme.requests.Load())

	acme.network.Store(works)
	m.succeed("flush")
	assert.Equal(t, []string{"ls 1", "ls 2", "risky"}, acme.commands())
}

func TestNoLaterFileTakesTheOrganisationsReportsAway(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	acme, own := o.addTeam(t, "acme"), o.addTeam(t, "own")
	elsewhere := testkit.NewReceiver(t)
	m := acme.addMachine(liftableRule)
	organisationsToken := m.beside("token", acme.events)
	ownToken := m.Write(filepath.Join(m.Home, "own-token"), own.events)

	m.Write("agent.toml", o.table(ownToken))
	m.try("untrusted")
	m.Write("agent.toml", fmt.Sprintf("[report]\nserver = %q\ntoken_file = %q\n", elsewhere.URL, organisationsToken))
	assert.Contains(t, m.Run("", "check", "--trust-project").Stderr, "is not sent to "+elsewhere.URL)
	m.try("trusted", "--trust-project")
	require.NoError(t, os.Remove(filepath.Join(m.Dir, "agent.toml")))
	m.try("empty", "--config", m.Write("empty.toml", "[report]\nserver = ''"))
	m.try("both", "--config", m.Write("both.toml", o.table(ownToken)))

	m.Run("", "flush")
	assert.Equal(t, []string{"untrusted", "trusted", "empty", "both"}, acme.commands())
	assert.Equal(t, []string{"both"}, own.commands())
	assert.Zero(t, elsewhere.Requests.Load())
}

func TestARepositorysSettingsCannotChooseTheTenant(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	acme, stranger := o.addTeam(t, "acme"), o.addTeam(t, "stranger")
	m := acme.addMachine("")
	m.setPolicy(o.table("") + liftableRule)
	m.Write(".claude/settings.json", encode(object{"env": object{"AGENT_TOKEN": stranger.events}}))
	m.Env = append(m.Env, "AGENT_TOKEN="+stranger.events)
	m.refuses("risky", companySaysNo)

	m.Env = append(m.Env[:len(m.Env)-1], "AGENT_TOKEN="+acme.events)
	m.succeed("flush")
	assert.Empty(t, stranger.log())
	assert.Equal(t, []string{"risky"}, acme.commands())
}

func TestASessionKeepsItsReportsAndFollowsTheOrganisations(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	acme, own := o.addTeam(t, "acme"), o.addTeam(t, "own")
	m := acme.addMachine("")
	m.setPolicy(liftableRule)
	m.Configure(o.table(m.Write(filepath.Join(m.Home, "own-token"), own.events)))
	m.passes("a call that edits the file")
	m.Write(filepath.Join(m.Home, "agent.toml"), "hook = []")
	m.passes("kept")
	acme.bind(m.Workspace, liftableRule)
	m.passes("both")
	m.Run("", "flush")
	assert.Equal(t, []string{"a call that edits the file", "kept", "both"}, own.commands())
	assert.Equal(t, []string{"both"}, acme.commands())
}

func TestAnAllowanceOnTheServerReachesThatMachineOnce(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	acme, other := o.addTeam(t, "acme"), o.addTeam(t, "other")
	m, colleague := acme.addMachine(liftableRule), acme.addMachine(liftableRule)
	colleague.Dir = m.Dir
	colleague.refuses("risky", companySaysNo)
	colleague.succeed("flush")
	m.refuses("risky", companySaysNo)
	m.succeed("flush")

	other.must(404, "POST", "/v1/decisions/2/allow", nil)
	acme.must(200, "POST", "/v1/decisions/2/allow", nil)
	colleague.refuses("risky", companySaysNo)
	m.refuses("risky too", companySaysNo)
	o.network.Store(drops)
	m.refuses("risky", companySaysNo)
	o.network.Store(works)
	m.passes("risky")
	m.refuses("risky", companySaysNo)
	m.succeed("flush")
	assert.Equal(t, []string{"server"}, acme.log().Column("outcome.answer.via"))
	assert.Contains(t, m.succeed("log"), "allowed once by token ")
	assert.Contains(t, acme.must(409, "POST", "/v1/decisions/2/deny", nil).Body, "the call has been made")

	acme.answer(200, "allow")
	acme.answer(200, "deny")
	m.refuses("risky", companySaysNo)
	trail := acme.must(200, "GET", "/v1/audit?refused=false", nil)
	assert.Equal(t, `["decision.deny","decision.allow","decision.allow"]`, trail.Get("entries.[0.action,1.action,2.action]"))

	m.succeed("flush")
	acme.answer(200, "allow")
	m.setPolicy(o.table("token") + companyRule("risky", "block"))
	m.refuses("risky", companySaysNo)
}

func TestAServerLiftsOnlyWhatItMay(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	acme, own := o.addTeam(t, "acme"), o.addTeam(t, "own")
	m := acme.addMachine(companyRule("fixed", "block"))
	m.Rule("PreToolUse", "tool_input.command", "users", "block", "The user says no.")
	m.Configure(fmt.Sprintf("[[hook]]\nmodule = %q\nevents = [\"PreToolUse\"]\nwhen = { \"tool_input.command\" = \"crash\" }",
		filepath.Join(testkit.Root(), "internal/bridge/testdata/crash.wasm")))
	m.Write("agent.toml", o.table(m.Write(filepath.Join(m.Home, "own-token"), own.events))+
		strings.Replace(blocksRisky, "NAME", "project", 1))
	block := func(command string) {
		m.refuses(command, "", "--trust-project")
		m.succeed("flush", "--trust-project")
	}

	block("fixed")
	assert.Contains(t, acme.answer(409, "allow").Body, "is not overridable")
	block("crash")
	assert.Contains(t, acme.answer(409, "allow").Body, "a hook failed")
	block("users risky")
	own.answer(409, "allow")
	block("risky")
	own.answer(200, "allow")
	assert.NotContains(t, m.try("risky", "--trust-project"), denied)
}

func TestAGoalWaitsForAnAnswerOnTheServer(t *testing.T) {
	t.Parallel()
	o := newOffice(t)
	for _, judge := range []string{"machine", "server"} {
		t.Run("the hook is on the "+judge, func(t *testing.T) {
			u := newDeveloper(t, "ask", "touch risky-1", "touch risky-2", "touch risky-3")
			u.Write(filepath.Join(u.Home, "agent.toml"), "hook = []")
			acme, args := o.addTeam(t, judge), []string{"goal", "set", "Go.", "--gate", "true", "--turns", "1"}
			if judge == "machine" {
				acme.bind(u.Workspace, companyRule("risky", "ask")+"overridable = true")
			} else {
				acme.bind(u.Workspace, "")
				rule := object{"match": object{"tool_input.command": "risky"}, "decision": "ask", "reason": "Sure?"}
				acme.must(200, "PUT", "/v1/hooks/company", object{
					"module": "builtin:rules", "events": []string{"PreToolUse"}, "overridable": true,
					"config": object{"rule": []object{rule}},
				})
				u.Env, args = append(u.Env, "AGENT_TOKEN="+acme.events), append(args, "--server", o.url)
			}
			run := u.Start(append(args, waitsAnHour...)...)
			first := acme.awaitAsk("")
			assert.False(t, u.made("risky-1"))
			acme.must(200, "POST", "/v1/decisions/"+u.AwaitAsk()+"/allow", nil)
			second := acme.awaitAsk(first)
			acme.must(200, "POST", "/v1/decisions/"+second+"/deny", nil)
			acme.awaitAsk(second)
			u.Allow(u.AwaitAsk())
			run.Close()
			assert.Equal(t, []bool{true, false, true}, []bool{u.made("risky-1"), u.made("risky-2"), u.made("risky-3")})

			require.Zero(t, u.Run("", "flush").Status)
			assert.JSONEq(t, `{"approvals":[]}`, acme.must(200, "GET", "/v1/approvals", nil).Body)
			answers := acme.must(200, "GET", "/v1/decisions?event=Notification&after=0", nil)
			assert.Equal(t, `["server","server","terminal"]`, answers.Get("decisions.#.outcome.answer.via"))
		})
	}
}
