//go:build unix

// Package frontdoor_test runs the same scenarios through the built binary by every way in.
//
// The other agents are stand-ins that keep to each one's hook contract, and run what agent install
// wrote. interop/ holds the real ones to the same contracts.
package frontdoor_test

import (
	"cmp"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/agenttest"
)

type scenario struct {
	Name string
	// Manual is the row of the manual's table of hosts that the scenario shows, and how a cell of
	// it starts for a host that has no exception.
	Manual struct{ Row, Says string }
	// UserPolicy is the user's agent.toml.
	UserPolicy string `toml:"user_policy"`
	// OrganisationPolicy is root's file. It appears after a way in has been prepared.
	OrganisationPolicy string `toml:"organisation_policy"`
	// Local keeps the policy in its file, also on a way in that would put it on the server.
	Local bool
	// Outage has the receivers refuse everything until the sessions have ended.
	Outage bool
	// Projects have one session each, at the same time.
	Projects []session `toml:"project"`
	Except   []exception
}

// session is one prompt in one project. The model runs Commands in order, and then says Reply.
type session struct {
	// Policy is the project's agent.toml. PolicyOf names a scenario to take it from.
	Policy   string
	PolicyOf string `toml:"policy_of"`
	Commands []string
	// Person "allows" the first command, or "is refused", when the model runs $PERSON.
	Person string
	Reply  string
	Want   want
}

type want struct {
	// Files are all that the commands made.
	Files []string
	// Asks is how often a person was asked. Replies, unless zero, is how often the model replied.
	Asks, Replies  int
	ModelSees      []string `toml:"model_sees"`
	ModelNeverSees []string `toml:"model_never_sees"`
	PersonSees     []string `toml:"person_sees"`
	// Rule, if set, is the id by which the log finds the first command.
	Rule string
	// Observed has a part of each event that the project's receiver gets, in order.
	Observed      []string
	NeverObserved []string `toml:"never_observed"`
}

// exception says what some agents do instead, and why.
type exception struct {
	Agents []string
	Why    string
	// Manual is how their cells start.
	Manual string
	Want   want
}

func (s scenario) exceptionFor(agent string) *exception {
	for i, e := range s.Except {
		if slices.Contains(e.Agents, agent) {
			return &s.Except[i]
		}
	}
	return nil
}

func readScenarios(t *testing.T) []scenario {
	var file struct{ Scenario []scenario }
	meta, err := toml.DecodeFile("testdata/scenarios.toml", &file)
	require.NoError(t, err)
	require.Empty(t, meta.Undecoded())
	policies := map[string]string{}
	for _, s := range file.Scenario {
		policies[s.Name] = s.Projects[0].Policy
		for i := range s.Projects {
			project := &s.Projects[i]
			project.Reply = cmp.Or(project.Reply, "It is done.")
			project.Commands = withPerson(project.Commands)
			if project.PolicyOf != "" {
				require.Contains(t, policies, project.PolicyOf)
				project.Policy = policies[project.PolicyOf]
			}
		}
		for _, e := range s.Except {
			require.NotEmpty(t, e.Why, s.Name)
		}
	}
	return file.Scenario
}

func TestEveryScenarioByEveryWayIn(t *testing.T) {
	testkit.Agent(t)
	for _, s := range readScenarios(t) {
		for _, way := range ways() {
			t.Run(s.Name+"/"+way.String(), func(t *testing.T) {
				t.Parallel()
				play(t, s, way)
			})
		}
	}
}

func play(t *testing.T, s scenario, way way) {
	projects := newProjects(t, s, way)
	starts := make([]func() seen, len(projects))
	for i, p := range projects {
		starts[i] = way.prepare(p)
		p.applyPolicy(s.Local)
		if s.OrganisationPolicy != "" {
			p.WriteSystem(config.OrganisationFile(), s.OrganisationPolicy)
		}
		if s.Outage {
			p.receiver.Refusal.Store(http.StatusServiceUnavailable)
		}
	}
	results := make([]seen, len(projects))
	var sessions sync.WaitGroup
	for i, start := range starts {
		sessions.Go(func() { results[i] = start() })
	}
	var allowed string
	if projects[0].Person != "" {
		allowed = projects[0].answer()
	}
	sessions.Wait()
	if allowed != "" {
		assert.Contains(t, results[0].person, "agent allow "+allowed)
	}

	for i, p := range projects {
		wanted := p.Want
		if e := s.exceptionFor(way.agent); e != nil {
			wanted = e.Want
		}
		if s.Outage {
			require.Eventually(t, func() bool { return p.receiver.Requests.Load() > 0 }, agenttest.Patience, 10*time.Millisecond)
			p.receiver.Refusal.Store(0)
		}
		checkSession(t, p, wanted, results[i])
		checkObserved(t, p, wanted, way)
		if wanted.Rule != "" {
			checkRule(t, p, wanted.Rule)
		}
	}
}

func checkRule(t *testing.T, p *project, id string) {
	p.Run("", "resident", "stop") // it writes its records after it has answered
	records := p.Run("", "log", "--json", "--rule", id).Lines(t)
	require.NotEmpty(t, records)
	assert.Equal(t, p.Commands[0], records[0].Get("event.tool_input.command").Str)
}

// seen is what came of a session.
type seen struct {
	// model is all that the model was given, and person all that a person was shown.
	model, person string
	asks, replies int
}

func checkSession(t *testing.T, p *project, wanted want, got seen) {
	t.Logf("the model saw: %s\nthe person saw: %s", got.model, got.person)
	entries, err := os.ReadDir(p.Dir)
	require.NoError(t, err)
	var files []string
	for _, entry := range entries {
		if name := entry.Name(); name != "agent.toml" && name[0] != '.' {
			files = append(files, name)
		}
	}
	assert.ElementsMatch(t, wanted.Files, files, "the files that commands made")
	assert.Equal(t, wanted.Asks, got.asks, "how often a person was asked")
	if wanted.Replies > 0 {
		assert.Equal(t, wanted.Replies, got.replies, "how often the model replied")
	}
	for _, text := range wanted.ModelSees {
		assert.True(t, strings.Contains(got.model, text), "the model did not see %q", text)
	}
	for _, text := range wanted.ModelNeverSees {
		assert.False(t, strings.Contains(got.model, text), "the model saw %q", text)
	}
	for _, text := range wanted.PersonSees {
		assert.True(t, strings.Contains(got.person, text), "the person did not see %q", text)
	}
}

func checkObserved(t *testing.T, p *project, wanted want, way way) {
	if len(wanted.Observed) > 0 && !way.resident {
		// Without a resident process, what a session left waits for this.
		flush := p.Run("", "flush")
		require.Zero(t, flush.Status, flush.Stderr)
	}
	assert.Eventually(t, func() bool { return len(p.receiver.Bodies()) >= len(wanted.Observed) }, agenttest.Patience/3, 10*time.Millisecond)
	bodies := p.receiver.Bodies()
	require.Len(t, bodies, len(wanted.Observed))
	for i, body := range bodies {
		assert.Contains(t, body, wanted.Observed[i])
		assert.Contains(t, body, p.Dir, "the event is another project's")
		for _, text := range wanted.NeverObserved {
			assert.NotContains(t, body, text)
		}
	}
}

func TestTheManualsTableOfHostsAgrees(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.Root(), "docs", "reference", "hosts.md"))
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(page), "## What each host supports\n\n")
	section, _, _ = strings.Cut(section, "\n#")
	rows := map[string][]string{}
	for line := range strings.Lines(section) {
		if row, isRow := strings.CutPrefix(line, "|"); isRow { // the second table goes on from the first
			cells := strings.Split(strings.TrimSuffix(row, "|\n"), "| ")
			label := strings.TrimSpace(cells[0])
			rows[label] = append(rows[label], cells[1:]...)
		}
	}
	require.Len(t, rows[""], len(hosts), "every host of the manual joins this suite")
	for _, s := range readScenarios(t) {
		if s.Manual.Row == "" {
			continue
		}
		require.Contains(t, rows, s.Manual.Row)
		for column, h := range hosts {
			require.Contains(t, rows[""][column], h.title)
			says := s.Manual.Says
			if e := s.exceptionFor(h.name); e != nil {
				says = e.Manual
			}
			cell := rows[s.Manual.Row][column]
			assert.True(t, says != "" && strings.HasPrefix(cell, says), "%s, %s: the manual says %q, and the scenario %q", s.Name, h.name, cell, says)
		}
	}
}
