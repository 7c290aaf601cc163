//go:build unix

package store

import (
	"crypto/sha256"
	"database/sql"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/testkit"
	"github.com/wasmhooks/wasmhooks/internal/testkit/servetest"
)

// released returns a file that the released version wrote or read. See testdata/released.
func released(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(testkit.Root(), "testdata", "released", name))
	require.NoError(t, err)
	return string(content)
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

// copyReleased returns the path of a copy of an SQLite file, and a connection that migrates nothing.
func copyReleased(t *testing.T, name, dir string) (string, *sql.DB) {
	t.Helper()
	path := filepath.Join(dir, name)
	writeFile(t, path, released(t, name))
	db, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return path, db
}

var releasedTables = []string{
	"agents", "conversations", "counters", "decisions", "goals", "host_sessions", "host_sightings", "leases",
	"messages", "module_code", "outbox", "state", "tenant_hooks", "tenant_modules", "tenant_secrets", "tenants",
	"tokens",
}

// readRows returns the columns of a query, and its rows as text.
func readRows(t *testing.T, db *sql.DB, query string) (columns, texts []string) {
	t.Helper()
	rows, err := db.QueryContext(t.Context(), query)
	require.NoError(t, err)
	defer func() { _ = rows.Close() }()
	columns, err = rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		values, targets := make([]string, len(columns)), make([]any, len(columns))
		for i := range targets {
			targets[i] = new(sql.NullString)
		}
		require.NoError(t, rows.Scan(targets...))
		for i, target := range targets {
			values[i] = fmt.Sprint(*target.(*sql.NullString))
		}
		texts = append(texts, strings.Join(values, "|"))
	}
	require.NoError(t, rows.Err())
	return columns, texts
}

// assertMigratesWhole applies every migration, and finds each value of each row as it was.
func assertMigratesWhole(t *testing.T, db *sql.DB, dsn string) {
	t.Helper()
	renamed := strings.NewReplacer(`"faults"`, `"own_faults"`)
	before := map[string][]string{}
	for _, table := range releasedTables {
		columns, rows := readRows(t, db, `SELECT * FROM `+table)
		before[renamed.Replace(`SELECT "`+strings.Join(columns, `", "`)+`" FROM `+table)] = rows
	}
	s := openAt(t, dsn)
	for query, want := range before {
		_, got := readRows(t, s.db.Load(), query)
		assert.ElementsMatch(t, want, got, query)
	}
}

// trustFile is the name under which the released version records trust in a project.
func trustFile(project string) string {
	return fmt.Sprintf("%x.json", sha256.Sum256(fmt.Appendf(nil, "[%q]\n", project)))
}

func TestAReleasedUsersDatabaseAndTrustOpenWhole(t *testing.T) {
	t.Parallel()
	w := testkit.NewWorkspace(t)
	var err error
	w.Dir, err = filepath.EvalSymlinks(w.Dir)
	require.NoError(t, err)
	plain, secret, server := testkit.NewReceiver(t), testkit.NewReceiver(t), testkit.NewReceiver(t)
	server.Refusal.Store(http.StatusServiceUnavailable)
	here := strings.NewReplacer(
		"/tmp/project", w.Dir, "/tmp/home", w.Home, "http://127.0.0.1:18751", server.URL,
		"RECEIVER/plain", plain.URL, "RECEIVER/secret", secret.URL, "COMMAND", "echo ran >> log",
	)
	path, db := copyReleased(t, "agent.db", w.Home)
	for _, old := range []string{"/tmp/project", "/tmp/home", "http://127.0.0.1:18751"} {
		_, err := db.ExecContext(t.Context(), `UPDATE outbox SET source = replace(source, ?1, ?2);
			UPDATE conversations SET dir = replace(dir, ?1, ?2);
			UPDATE goals SET data = CAST(replace(CAST(data AS TEXT), ?1, ?2) AS BLOB)`, old, here.Replace(old))
		require.NoError(t, err)
	}
	assertMigratesWhole(t, db, path)
	w.Write("agent.toml", released(t, "project.toml"))
	writeFile(t, filepath.Join(w.Home, "agent.toml"), here.Replace(released(t, "user.toml")))
	trust := here.Replace(released(t, trustFile("/tmp/project")))
	writeFile(t, filepath.Join(w.Home, "trust", trustFile(w.Dir)), trust)
	w.Write("replies", `{"text":"Done."}`)
	w.Env = append(w.Env, "AGENT_MODEL=script:replies", "TOKEN=the-new-token")

	log, _ := w.Run(0, "log", "--json")
	assert.Equal(t, 70, strings.Count(log, "\n"))
	summary, _ := w.Run(0, "log", "--summary", "--json")
	runs := 0
	for _, total := range gjson.Get(summary, "by_hook.#.total").Array() {
		runs += int(total.Int())
	}
	assert.Equal(t, strings.Count(log, `"micros":`), runs)
	assert.NotZero(t, gjson.Get(summary, "total").Int())
	outbox, _ := w.Run(0, "log", "--outbox")
	assert.Contains(t, outbox, "from an earlier version")
	status, _ := w.Run(0, "goal", "status", "--conversation", "poem")
	assert.Regexp(t, `(?s)Write a poem.*paused \(budget\)`, status)

	_, stderr := w.Run(0, "-p", "third", "--conversation", "chat") // which needs the project to be trusted
	assert.Contains(t, stderr, `events for hook "secret" wait for agent flush: 3 from an earlier version`)
	assert.Contains(t, stderr, `events for hook "command" wait for agent flush: 3 from an earlier version`)
	assert.Regexp(t, `^first second .*Write a poem.* third$`, prompts(plain))
	assert.Equal(t, "third", prompts(secret))
	assert.Equal(t, "ran\n", w.Shell("cat log"))
	_, messages := readRows(t, db, `SELECT body FROM messages WHERE conversation = 1 ORDER BY id`)
	assert.Regexp(t, `(?s)first.*second.*third`, strings.Join(messages, " "))

	flushed, _ := w.Run(1, "flush")
	assert.Regexp(t, `^Delivered 6 events.\nFor hooks that are not configured here.*\n  server-observers`, flushed)
	assert.Regexp(t, `^third first second .*Write a poem`, prompts(secret))
	assert.Equal(t, strings.Repeat("ran\n", 4), w.Shell("cat log"))

	w.Env = append(w.Env, "AGENT_TOKEN=a-token")
	w.Run(1, "flush", "--server", server.URL)
	assert.NotZero(t, server.Requests.Load())
}

func prompts(receiver *testkit.Receiver) string {
	var texts []string
	for _, body := range receiver.Bodies() {
		texts = append(texts, strings.Fields(gjson.Get(body, "prompt").Str)...)
	}
	return strings.Join(texts, " ")
}

func TestAReleasedServersDatabaseOpensWhole(t *testing.T) {
	t.Parallel()
	path, db := copyReleased(t, "server.db", t.TempDir())
	assertMigratesWhole(t, db, path)
	assertServesItsTenants(t, path, "sqlite")
}

// assertServesItsTenants changes each tenant's stored secret, which is its webhook's URL, and starts
// a server.
func assertServesItsTenants(t *testing.T, dsn, kind string) {
	t.Helper()
	s, ctx, w := openAt(t, dsn), t.Context(), testkit.NewWorkspace(t)
	receivers := map[string]*testkit.Receiver{"acme": testkit.NewReceiver(t), "globex": testkit.NewReceiver(t)}
	for name, receiver := range receivers {
		w.Run(0, "tenant", "set", name, "--database", dsn, "--http", "*", "--http", receiver.URL)
		tenant, err := s.Tenant(ctx, name)
		require.NoError(t, err)
		require.NoError(t, s.EditTenant(ctx, tenant, PutSecret("URL", receiver.URL)))
		const century = 100 * 365 * day // the fixtures grow old
		require.NoError(t, s.SetLimits(ctx, tenant.ID, Limits{LogAge: century, OutboxAge: century}))
	}
	server, err := servetest.Start(w.Command("serve", "--listen", "127.0.0.1:0", "--database", dsn))
	require.NoError(t, err)
	defer server.Kill()
	for name, receiver := range receivers {
		_, token, _ := strings.Cut(released(t, "tokens.txt"), kind+" "+name+" ")
		client := servetest.Client{URL: server.URL, Token: strings.Fields(token)[0]}
		assert.Contains(t, client.Do(ctx, "GET", "/v1/decisions", nil).Body, name+" says no")
		assert.Regexp(t, "^[1-9]", client.Do(ctx, "GET", "/v1/summary", nil).Get("block"))
		assert.Equal(t, name+" says no", client.Send(ctx, servetest.Bash("ls")).Get("reason"))
		require.Eventually(t, func() bool { return len(receiver.Bodies()) > 0 }, time.Minute, 10*time.Millisecond)
		assert.Equal(t, "for "+name, prompts(receiver))
	}
}
