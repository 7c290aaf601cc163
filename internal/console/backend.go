// Package console is the web pages of agent ui, and of agent serve at /console. It renders on the
// server from a [Backend], and holds the rules for signing in and for keeping other sites out.
package console

import (
	"context"
	"encoding/json"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/store"
)

// Backend is what one viewer may see and do, for one request. It enforces the viewer's rights
// itself: the pages only leave out what [Viewer] says would be refused. An [*Error] picks the status
// of the error page.
type Backend interface {
	Viewer() Viewer

	// Search, Summary and Decision read the viewer's log. A filter has no Tenant.
	Search(ctx context.Context, f store.Filter) (store.LogPage, error)
	Summary(ctx context.Context, f store.Filter, by store.Periods) (*store.Summary, error)
	// Decision returns the entries of an event, as records.Find does. Finding none is a 404.
	Decision(ctx context.Context, id string) ([]store.Entry, error)

	// Policy describes the hooks of a project, which is one of Policy.Projects or else empty.
	Policy(ctx context.Context, project string) (Policy, error)
	// Try runs an event through those hooks. It records nothing and has no outside effects.
	Try(ctx context.Context, project string, event []byte) (*engine.Record, error)

	// Approvals lists the open ones, and Approval finds an entry's. Answer allows or denies an entry's call.
	Approvals(ctx context.Context) ([]store.LoggedApproval, error)
	Approval(ctx context.Context, entry *store.Entry) (store.LoggedApproval, error)
	Answer(ctx context.Context, entry *store.Entry, decision abi.Decision) error

	Queues(ctx context.Context) ([]Queue, error)
	// Pending lists the oldest events of one of the Queues.
	Pending(ctx context.Context, of Queue, limit int) ([]store.Pending, error)
	// Retry tries the events of one of the Queues again, and says in a sentence what came of it.
	Retry(ctx context.Context, of Queue) (string, error)
}

// Goals is a [Backend] that has goals.
type Goals interface {
	// Goals reports on all without their turns, from the one that changed last.
	Goals(ctx context.Context) ([]goal.Report, error)
	Goal(ctx context.Context, conversation string) (goal.Report, error)
	ChangeGoal(ctx context.Context, of goal.Report, input goal.Input) error
}

// Server is the [Backend] of agent serve.
type Server interface {
	// Versions returns those of a hook, the newest first.
	Versions(ctx context.Context, hook string) ([]Version, error)
	RollBack(ctx context.Context, hook string, version int64) error
	Tenants(ctx context.Context) ([]TenantSummary, error)
	Tenant(ctx context.Context, name string) (Tenant, error)
	// Usage returns the days since the given one: the viewer's own, or for an operator everyone's.
	Usage(ctx context.Context, since time.Time) ([]store.UsageDay, error)
	// Audit uses Tenant, Action, Before and Limit of the filter.
	Audit(ctx context.Context, f store.AuditFilter) ([]store.AuditEntry, error)
}

// Viewer is who looks at the pages.
type Viewer struct {
	// Name is a login, a tenant's name or "operator". Kind is that of a server's token.
	Name, Kind string
	// Operator has tenants, and no decisions, hooks or approvals.
	Operator bool
	ReadOnly bool
}

// Error is a refusal with its HTTP status. A 401 leads to the page for signing in.
type Error struct {
	Status  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Policy is the hooks that apply in one place. A server fills in Hooks, Problems and Warnings.
type Policy struct {
	app.Report
	// Projects are the folders whose hooks can be shown.
	Projects []string
}

// Queue is a hook's part of the outbox. Tenant is a name, and is set only for an operator.
type Queue struct {
	Tenant string `json:"tenant"`
	store.Queue
}

// Version is a server's hook as one change left it. A deletion has no Entry.
type Version struct {
	Version int64           `json:"version"`
	Created time.Time       `json:"created"`
	Token   string          `json:"token"`
	Entry   json.RawMessage `json:"entry"`
}

// TenantSummary is a tenant as the API lists it.
type TenantSummary struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	store.Activity
}

// Tenant is one tenant as the API describes it.
type Tenant struct {
	Name    string          `json:"name"`
	Ceiling json.RawMessage `json:"ceiling"`
	Usage   struct {
		store.Activity
		Hooks       int   `json:"hooks"`
		StoredBytes int64 `json:"stored_bytes"`
	} `json:"usage"`
	Tokens []Token       `json:"tokens"`
	Outbox []store.Queue `json:"outbox"`
}

// Token describes a token without giving it away.
type Token struct {
	ID      string    `json:"id"`
	Kind    string    `json:"kind"`
	Label   string    `json:"label"`
	Expires time.Time `json:"expires"`
}
