package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/remote"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/whoami"
	"github.com/wasmhooks/wasmhooks/store"
)

// silence is how long a request must have taken to fail for exiting processes to leave that server alone.
const silence = time.Second

// recorder is the [engine.Recorder] of one configuration. It says who decided, and reports.
type recorder struct {
	app    *App
	config *config.Config
	// origin has the fields that all records get.
	origin       func() *engine.Record
	destinations []*destination
	// started is closed once engine is set, or could not be made.
	started chan struct{}
	engine  *engine.Engine
}

// destination is one [report] that is in force.
type destination struct {
	config.Reporting
	// earlier are the servers that have a better claim to a token.
	earlier []config.Reporting
	hook    engine.Hook
	// client has no token.
	client *remote.Client
}

func (to *destination) ofProject() bool { return to.Scope == config.ProjectScope }

// newRecorder adds the log, reporting and answers to the options of an engine. The caller then calls start.
func (a *App) newRecorder(loaded *config.Config, options *engine.Options) *recorder {
	r := &recorder{app: a, config: loaded, started: make(chan struct{})}
	r.origin = sync.OnceValue(func() *engine.Record {
		return &engine.Record{
			User: whoami.User(), Machine: whoami.Machine(),
			Repository: project.Name(loaded.ProjectDir), PolicyVersion: loaded.Version(),
		}
	})
	for i, report := range loaded.Reports {
		to := &destination{Reporting: report, earlier: loaded.Reports[:i:i]}
		to.client, _ = remote.New(report.Server, "") // the configuration has checked the address
		if judge, given := config.ServerURL(a.options.Server); given && to.ofProject() {
			to.earlier = append(to.earlier, config.Reporting{Server: judge, Token: engine.Secret{Env: config.TokenVariable}})
		}
		// As the hook's secret, the token is kept from records and other hooks, and each tenant has a queue.
		to.hook = engine.Hook{
			Name: "report", Source: strings.TrimSpace(report.Server + " " + report.Token.File),
			Grant:   engine.Grant{Secrets: map[string]engine.Secret{config.TokenVariable: report.Token}},
			Receive: func(ctx context.Context, batch [][]byte) (map[int]string, error) { return r.deliver(ctx, to, batch) },
		}
		r.destinations = append(r.destinations, to)
		options.Hooks = append(options.Hooks, to.hook)
	}
	if !a.options.Ephemeral {
		options.Recorder, options.Lift = r, r.lift
	}
	return r
}

func (r *recorder) start(made *engine.Engine) {
	r.engine = made
	close(r.started)
}

func (r *recorder) close() {
	for _, to := range r.destinations {
		to.client.Close()
	}
}

// client has the token as it now stands. Tokens are compared by value, since a link or a copy would pass
// for another file.
func (r *recorder) client(to *destination) (*remote.Client, error) {
	getenv, dir := r.app.getenv, r.config.ProjectDir
	token, err := to.Token.Read(getenv, dir)
	if err != nil {
		return nil, fmt.Errorf("there is no token for %s: %w", to.Server, err)
	}
	for _, owner := range to.earlier {
		theirs, _ := owner.Token.Read(getenv, dir)
		if owner.Server != to.Server && theirs != "" && strings.Contains(token, theirs) {
			return nil, fmt.Errorf("the token for %s is not sent to %s: give that [report] a token_file of its own",
				owner.Server, to.Server)
		}
	}
	return to.client.As(token), nil
}

func (r *recorder) deliver(ctx context.Context, to *destination, batch [][]byte) (map[int]string, error) {
	server, err := r.client(to)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", engine.ErrOutage, err)
	}
	database, lasting, started := r.app.store, context.WithoutCancel(ctx), time.Now()
	deadline, bounded := ctx.Deadline()
	if exiting := bounded && time.Until(deadline) <= engine.ExitWait; exiting && database.IsSilent(ctx, to.Server) {
		return nil, fmt.Errorf("%w: the server %s did not answer in time a moment ago", engine.ErrOutage, to.Server)
	}
	refused, err := server.Report(ctx, batch)
	if err != nil {
		if time.Since(started) >= silence {
			_ = database.NoteSilent(lasting, to.Server) // at worst the next process waits too
		}
		return nil, err
	}
	var calls []string
	for _, report := range batch {
		if gjson.GetBytes(report, "outcome.allow_id").Exists() {
			calls = append(calls, gjson.GetBytes(report, "call").Str)
		}
	}
	// After a failure the batch is sent again, which the server takes for a repeat.
	if err := database.NoteDelivered(lasting, to.Server, calls); err != nil && !errors.Is(err, engine.ErrStateFull) {
		return nil, fmt.Errorf("%w: %w", engine.ErrOutage, err)
	}
	return refused, nil
}

// Record logs and reports a decision that no hook made. The caller has masked its secrets.
func (a *App) Record(record *engine.Record) {
	if !a.options.Ephemeral {
		a.latest().recorder.Record(record)
	}
}

// Record implements [engine.Recorder]. A report is in the outbox when it returns, so a kill loses none.
func (r *recorder) Record(record *engine.Record) {
	origin := r.origin()
	record.User, record.Machine = origin.User, origin.Machine
	record.Repository, record.PolicyVersion = origin.Repository, origin.PolicyVersion
	other := r.otherProject(record)
	if other != "" {
		record.Repository = project.Name(other)
	}
	if len(r.destinations) == 0 {
		r.app.store.Record(record)
		return
	}
	record.Mask()
	report := &unwritten{from: r, lines: make([][]byte, len(r.destinations))}
	if record.Outcome.AllowID != "" {
		report.call = record.Call
	}
	var err error
	for i, to := range r.destinations {
		if err == nil && (other == "" || !to.ofProject()) {
			report.lines[i], err = store.EncodeReport(record, r.mayAnswer(to, record))
		}
	}
	r.app.store.Record(record)
	err = errors.Join(err, r.app.reports.add(report))
	if err != nil {
		r.app.options.Warn("a decision cannot be reported: " + err.Error())
	}
}

// otherProject returns the folder of the project whose event an observer has got here, if that is another.
func (r *recorder) otherProject(record *engine.Record) string {
	if hooks := record.Outcome.Hooks; len(hooks) == 0 || !hooks[0].Observed {
		return ""
	}
	if dir := gjson.GetBytes(record.Event, "project_dir").Str; dir != r.config.ProjectDir {
		return dir
	}
	return ""
}

// mayAnswer keeps a project's server from lifting any hooks but the project's own.
func (r *recorder) mayAnswer(to *destination, record *engine.Record) bool {
	if !to.ofProject() {
		return true
	}
	for i, result := range record.Outcome.Hooks {
		isItsEntry := func(entry *config.Entry) bool {
			return i < len(record.Runs) && entry.Hook.ID() == record.Runs[i].Hook && entry.File.Scope == config.ProjectScope
		}
		if result.Objects() && !slices.ContainsFunc(r.config.Entries, isItsEntry) {
			return false
		}
	}
	return len(record.AlsoLifts) == 0 // those may be any hook's
}

// queue puts reports in the outbox, in one write for each destination.
func (r *recorder) queue(batch []*unwritten) (err error) {
	<-r.started
	if r.engine == nil {
		return engine.ErrClosed
	}
	ctx := context.Background()
	var queues []engine.Delivery
	for i, to := range r.destinations {
		var lines [][]byte
		for _, report := range batch {
			if report.lines[i] != nil {
				lines = append(lines, report.lines[i])
			}
		}
		sender, failure := r.engine.Send(ctx, to.hook.ID(), lines...)
		queues = append(queues, engine.Delivery{Hook: to.hook.ID(), Sender: sender})
		err = errors.Join(err, failure)
	}
	for _, report := range batch {
		if report.call != "" && err == nil {
			// Without the note, the server still learns of an allowance from the call that uses it.
			_ = r.app.store.NoteQueued(ctx, report.call, queues)
		}
	}
	return err
}
