// Package local is the console's backend for agent ui: one user's database, and the hooks of their projects.
package local

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/console"
	"github.com/wasmhooks/wasmhooks/internal/runner"
	"github.com/wasmhooks/wasmhooks/store"
)

// Backend is a [console.Backend] with [console.Goals].
type Backend struct {
	// Options name the project in which agent ui started. They need a Store and a Runtime.
	Options app.Options
	// User is who answers.
	User string
	// CloseApp ends an App that may have left events for observers.
	CloseApp func(*app.App)

	// projects has the folders that the log has been seen to name.
	projects sync.Map

	// mu guards what follows, and is held while one of the apps is in use.
	mu sync.Mutex
	// home is the project of Options, and other the last other one that was shown.
	home, other *app.App
	// scanned is the newest entry that was searched for projects.
	scanned int64
}

// Viewer implements [console.Backend].
func (b *Backend) Viewer() console.Viewer { return console.Viewer{Name: b.User} }

// Search implements [console.Backend].
func (b *Backend) Search(ctx context.Context, f store.Filter) (store.LogPage, error) {
	page, err := b.Options.Store.Search(ctx, f)
	b.noteProjects(page.Entries)
	return page, err
}

// Summary implements [console.Backend].
func (b *Backend) Summary(ctx context.Context, f store.Filter, by store.Periods) (*store.Summary, error) {
	return b.Options.Store.Summary(ctx, f, by)
}

// Decision implements [console.Backend].
func (b *Backend) Decision(ctx context.Context, id string) ([]store.Entry, error) {
	entries, err := records.Find(ctx, b.Options.Store, "", id)
	b.noteProjects(entries)
	return entries, withStatus(err, records.ErrNotFound, http.StatusNotFound)
}

func withStatus(err, kind error, status int) error {
	if errors.Is(err, kind) {
		return &console.Error{Status: status, Message: err.Error()}
	}
	return err
}

// Approvals implements [console.Backend].
func (b *Backend) Approvals(ctx context.Context) ([]store.LoggedApproval, error) {
	return b.Options.Store.LoggedApprovals(ctx, "")
}

// Approval implements [console.Backend].
func (b *Backend) Approval(ctx context.Context, entry *store.Entry) (store.LoggedApproval, error) {
	return b.Options.Store.ApprovalOf(ctx, entry)
}

// Answer implements [console.Backend].
func (b *Backend) Answer(ctx context.Context, entry *store.Entry, decision abi.Decision) error {
	_, err := b.Options.Store.Answer(ctx, &entry.Record, abi.Answer{Decision: decision, By: b.User, Via: "browser"})
	return err
}

// Queues implements [console.Backend].
func (b *Backend) Queues(ctx context.Context) (all []console.Queue, err error) {
	queues, err := b.Options.Store.Queues(ctx, "")
	for _, queue := range queues {
		all = append(all, console.Queue{Queue: queue})
	}
	return all, err
}

// Pending implements [console.Backend].
func (b *Backend) Pending(ctx context.Context, of console.Queue, limit int) ([]store.Pending, error) {
	return b.Options.Store.Pending(ctx, store.Pick{Source: of.Hook.Source, Hook: of.Hook.Name}, limit)
}

// retryTime is how long a person waits for a retry.
const retryTime = 10 * time.Second

// Retry implements [console.Backend]. Events go out under the policy of the run that sent them, and
// only if this process has the same secrets.
func (b *Backend) Retry(ctx context.Context, of console.Queue) (string, error) {
	database := b.Options.Store
	if _, err := database.Requeue(ctx, of.Hook); err != nil {
		return "", err
	}
	deadline, cancel := context.WithTimeout(ctx, retryTime)
	defer cancel()
	for _, dir := range of.Dirs {
		options := b.Options
		options.Dir, options.KeepBroken = dir, true
		senders, err := app.OpenSenders(ctx, database, options)
		for _, sender := range senders {
			_, flushErr := sender.Engine().Flush(deadline)
			err = errors.Join(err, flushErr)
			b.CloseApp(sender)
		}
		if err != nil {
			return "", err
		}
	}
	queues, err := b.Queues(ctx)
	for _, queue := range queues {
		if left := queue.Waiting + queue.SetAside; queue.Hook == of.Hook && left > 0 {
			return english.Plural(int(left), "event is", "events are") + " still not delivered. If the hook needs " +
				"a secret that agent ui lacks, run agent flush in the project, with that secret set.", err
		}
	}
	return "All its events were delivered.", err
}

// Goals implements [console.Goals].
func (b *Backend) Goals(ctx context.Context) ([]goal.Report, error) {
	return runner.Goals(ctx, b.Options.Store)
}

// Goal implements [console.Goals].
func (b *Backend) Goal(ctx context.Context, conversation string) (goal.Report, error) {
	report, err := goal.Describe(ctx, b.Options.Store, conversation)
	return report, withStatus(err, goal.ErrNoGoal, http.StatusNotFound)
}

// ChangeGoal implements [console.Goals], under the goal's own hooks, so that its observers hear of it.
func (b *Backend) ChangeGoal(ctx context.Context, of goal.Report, input goal.Input) (err error) {
	options := b.Options
	options.KeepBroken = true // a fault in the configuration must not stand between a person and a pause
	options.Policy, err = runner.GoalPolicy(of, app.Policy{})
	if err != nil {
		return err
	}
	opened, err := app.Open(ctx, options)
	if err != nil {
		return err
	}
	defer b.CloseApp(opened)
	_, err = runner.ChangeGoal(ctx, opened, of, input)
	if err != nil && !errors.Is(err, store.ErrDatabase) {
		return &console.Error{Status: http.StatusConflict, Message: err.Error()}
	}
	return err
}
