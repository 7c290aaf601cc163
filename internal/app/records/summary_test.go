package records_test

import (
	"net/url"
	"os/user"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/store"
)

func TestSummaryCountsARunsDecisions(t *testing.T) {
	w := workspace(t, "[[hook]]\nmodule = 'builtin:guard'\ntimeout = '1m'\n", "git stash clear", "echo hi", "git stash clear")
	empty, _ := w.Run(0, "log", "--summary")
	assert.Equal(t, "0 decisions: 0 blocked, 0 asked, 0 with a failed hook\n", empty)
	w.Run(0, "-p", "go", "--yolo")
	person, err := user.Current()
	require.NoError(t, err)

	text, _ := w.Run(0, "log", "--summary", "--tool", "Bash")
	for _, line := range []string{
		`3 decisions: 2 blocked, 0 asked, 0 with a failed hook`, `guard +3 +1 +0 +0 +2 +0`,
		`guard: git-stash-drop +2 +0 +0 +0 +2 +0`, regexp.QuoteMeta(person.Username) + ` +3 +1 +0 +0 +2 +0`,
		`\d{4}-\d\d-\d\d( +\d){6}`,
	} {
		assert.Regexp(t, `(?m)^`+line+`$`, text)
	}
	counts, _ := w.Run(0, "log", "--summary", "--json", "--decision", "block", "--person", person.Username)
	assert.Equal(t, `[2,"git-stash-drop"]`, gjson.Get(counts, "[total,by_rule.0.name]").Raw)
	for _, flags := range []string{"--summary 1", "--summary --follow", "--server http://127.0.0.1:1", "--summary --since never"} {
		w.Run(2, strings.Fields("log "+flags)...)
	}
}

func TestSummaryShowsReportedNamesAsText(t *testing.T) {
	t.Parallel()
	w, dsn := testkit.NewWorkspace(t), t.TempDir()+"/agent.db"
	s, err := store.Open(t.Context(), dsn)
	require.NoError(t, err)
	for _, name := range []string{"a\x1b[2J\tb\nc", "plain", "plain"} {
		s.Record(&engine.Record{Time: time.Now(), Event: []byte("{}"), User: name, Machine: name, Repository: name})
	}
	require.NoError(t, s.Close())
	text, _ := w.Run(0, "log", "--summary", "--database", dsn)
	assert.NotRegexp(t, "[\x1b\t]|\nc", text)
	assert.Regexp(t, `(?s)PERSON.*MACHINE.*REPOSITORY`, text)
	for _, flag := range []string{"--person", "--machine", "--repository"} {
		listed, _ := w.Run(0, "log", "--json", "--database", dsn, flag, "plain")
		assert.Equal(t, []string{"plain", "plain"}, column(listed, "user"), flag)
	}
	text, warning := w.Run(0, "log", "--summary", "--database", dsn, "-n", "1")
	assert.NotContains(t, text, "[2J")
	assert.Contains(t, warning, "-n 0")
}

func TestAFilterSurvivesItsQuery(t *testing.T) {
	at := time.Date(2027, 1, 2, 3, 4, 5, 6e6, time.UTC)
	for _, want := range []store.Filter{{}, {Oldest: true}, {
		After: 1, Before: 9, Oldest: true, Limit: 3, Since: at, Until: at, Event: abi.Stop, EventID: "e", Session: "s",
		Conversation: "c", Tool: "t", Hook: "a&b=c", Rule: "r", Decision: abi.Ask, Failed: true, Person: "p", Machine: "m",
		Repository: "r/r", Policy: "v", Observed: true, Applied: true, Answered: true, Text: "# %",
	}} {
		query, err := url.ParseQuery(records.Query(want).Encode())
		require.NoError(t, err)
		got, err := records.ParseFilter(query)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}
