package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/console"
	"github.com/wasmhooks/wasmhooks/store"
)

var _ console.Server = (*consoleClient)(nil)

// withQuery adds pairs of keys and values to a path, but for those whose value is empty.
func withQuery(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return path + "?" + query.Encode()
}

func (c *consoleClient) Viewer() console.Viewer { return c.viewer }

func (c *consoleClient) Search(ctx context.Context, f store.Filter) (store.LogPage, error) {
	var page decisionPage
	if err := c.get(ctx, "/v1/decisions?"+records.Query(f).Encode(), "", &page); err != nil || !page.More {
		return store.LogPage{Entries: page.Decisions}, err
	}
	next, err := url.Parse(page.Next)
	if err != nil {
		return store.LogPage{}, err
	}
	rest, err := records.ParseFilter(next.Query())
	if f.Oldest {
		return store.LogPage{Entries: page.Decisions, Next: rest.After}, err
	}
	return store.LogPage{Entries: page.Decisions, Next: rest.Before}, err
}

func (c *consoleClient) Summary(ctx context.Context, f store.Filter, by store.Periods) (*store.Summary, error) {
	summary := new(store.Summary)
	return summary, c.get(ctx, records.SummaryPath(f, by), "", summary)
}

func (c *consoleClient) Decision(ctx context.Context, id string) ([]store.Entry, error) {
	var page decisionPage
	err := c.get(ctx, "/v1/decisions/"+url.PathEscape(id), "", &page)
	return page.Decisions, err
}

// Policy fills in the defaults that GET /v1/hooks leaves to the modules' manifests. It compiles nothing.
func (c *consoleClient) Policy(ctx context.Context, _ string) (policy console.Policy, err error) {
	err = c.readAs(ctx, "/v1/hooks", func(r *request) error {
		t := r.tenant
		stored, ceiling, err := t.read(r.ctx)
		if err != nil {
			return err
		}
		for _, row := range stored.Hooks {
			var entry config.Hook
			_ = config.DecodeJSON(row.Entry, &entry)    // the hook says what is wrong with its entry
			module, _ := t.module(entry.Module, stored) // and with its module
			hook := t.storedHook(row, stored, &ceiling)
			hook.Grant = entry.Grant // it has no secret's value
			report := app.ReportHook(&engine.HookInfo{Hook: hook, Digest: module.Digest, Manifest: module.Manifest})
			report.Module = entry.Module
			policy.Hooks = append(policy.Hooks, report)
			policy.Warnings = append(policy.Warnings, t.warningsFor(&entry, stored)...)
		}
		shown := r.shown(policy, stored)
		policy = console.Policy{}
		return json.Unmarshal(shown, &policy)
	})
	return policy, err
}

func (c *consoleClient) Try(ctx context.Context, _ string, event []byte) (*engine.Record, error) {
	answer, err := c.post(ctx, "/v1/try", event)
	if err != nil {
		return nil, err
	}
	record := new(engine.Record)
	return record, json.Unmarshal(answer, record)
}

func (c *consoleClient) Approvals(ctx context.Context) (open []store.LoggedApproval, err error) {
	err = c.get(ctx, "/v1/approvals", "approvals", &open)
	return open, err
}

func (c *consoleClient) Approval(ctx context.Context, entry *store.Entry) (approval store.LoggedApproval, err error) {
	err = c.get(ctx, fmt.Sprintf("/v1/decisions/%d/approval", entry.ID), "", &approval)
	return approval, err
}

func (c *consoleClient) Answer(ctx context.Context, entry *store.Entry, decision abi.Decision) error {
	verb := "deny"
	if decision == abi.Allow {
		verb = "allow"
	}
	_, err := c.post(ctx, fmt.Sprintf("/v1/decisions/%d/%s", entry.ID, verb), nil)
	return err
}

func (c *consoleClient) Queues(ctx context.Context) (queues []console.Queue, err error) {
	err = c.get(ctx, "/v1/outbox", "queues", &queues)
	return queues, err
}

func queuePath(path string, of *console.Queue, more ...string) string {
	return withQuery(path, append(more, "tenant", of.Tenant, "source", of.Hook.Source, "hook", of.Hook.Name)...)
}

func (c *consoleClient) Pending(ctx context.Context, of console.Queue, limit int) (events []store.Pending, err error) {
	err = c.get(ctx, queuePath("/v1/outbox/events", &of, "limit", strconv.Itoa(limit)), "events", &events)
	return events, err
}

func (c *consoleClient) Retry(ctx context.Context, of console.Queue) (string, error) {
	answer, err := c.post(ctx, queuePath("/v1/outbox/requeue", &of), nil)
	if requeued := gjson.GetBytes(answer, "requeued").Int(); requeued > 0 {
		return english.Plural(int(requeued), "event is", "events are") + " back in the queue.", err
	}
	return "No event was set aside. The server keeps trying those that wait.", err
}

func (c *consoleClient) Versions(ctx context.Context, hook string) (versions []console.Version, err error) {
	err = c.get(ctx, "/v1/hooks/"+url.PathEscape(hook)+"/versions", "versions", &versions)
	return versions, err
}

func (c *consoleClient) RollBack(ctx context.Context, hook string, version int64) error {
	_, err := c.post(ctx, "/v1/hooks/"+url.PathEscape(hook)+"/rollback", fmt.Appendf(nil, `{"version":%d}`, version))
	return err
}

func (c *consoleClient) Tenants(ctx context.Context) (tenants []console.TenantSummary, err error) {
	err = c.get(ctx, "/v1/tenants", "tenants", &tenants)
	return tenants, err
}

func (c *consoleClient) Tenant(ctx context.Context, name string) (tenant console.Tenant, err error) {
	err = c.get(ctx, "/v1/tenants/"+url.PathEscape(name), "", &tenant)
	return tenant, err
}

func (c *consoleClient) Usage(ctx context.Context, since time.Time) (days []store.UsageDay, err error) {
	err = c.get(ctx, withQuery("/v1/usage/daily", "from", since.UTC().Format(time.DateOnly)), "days", &days)
	return days, err
}

func (c *consoleClient) Audit(ctx context.Context, f store.AuditFilter) (entries []store.AuditEntry, err error) {
	path := withQuery("/v1/audit", "tenant", f.Tenant, "action", f.Action,
		"before", strconv.FormatInt(f.Before, 10), "limit", strconv.Itoa(f.Limit))
	err = c.get(ctx, path, "entries", &entries)
	return entries, err
}
