package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/base/whoami"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/store"
)

// actions names the routes in the audit trail.
var actions = map[string]string{
	"POST /v1/modules":                      "module.add",
	"DELETE /v1/modules":                    "module.delete",
	"DELETE /v1/modules/{digest}":           "module.delete",
	"PUT /v1/hooks/{name}":                  "hook.put",
	"DELETE /v1/hooks/{name}":               "hook.delete",
	"POST /v1/hooks/{name}/rollback":        "hook.rollback",
	"DELETE /v1/hooks/{name}/versions":      "hook.forget",
	"PUT /v1/secrets/{name}":                "secret.put",
	"DELETE /v1/secrets/{name}":             "secret.delete",
	"POST /v1/decisions/{id}/allow":         "decision.allow",
	"POST /v1/decisions/{id}/deny":          "decision.deny",
	"POST /v1/outbox/requeue":               "outbox.requeue",
	"DELETE /v1/outbox/events":              "outbox.discard",
	"PUT /v1/tenants/{name}":                "tenant.set",
	"DELETE /v1/tenants/{name}":             "tenant.remove",
	"POST /v1/tenants/{name}/tokens":        "token.add",
	"DELETE /v1/tenants/{name}/tokens/{id}": "token.revoke",
}

const (
	maxTargetBytes = 100
	maxReasonBytes = 500
	// auditTime bounds the writing of an entry that goes with no change.
	auditTime = 5 * time.Second
)

// attempt is a change that a request or a command asks for, on its way to the audit trail.
type attempt struct {
	entry store.AuditEntry
	// tenantID is set if a tenant asks. Otherwise tenantName is the tenant that is to be changed, if any.
	tenantID, tenantName string
	// recorded says that the entry has been handed to a change's transaction.
	recorded bool
}

// attemptKey holds the attempt in a request's context.
type attemptKey struct{}

func newAPIAttempt(r *http.Request, who caller) *attempt {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	a := &attempt{entry: store.AuditEntry{
		By:     store.Actor{Role: store.ByStranger, Via: "api", Address: address},
		Action: actions[r.Pattern],
		Target: cmp.Or(r.PathValue("id"), r.PathValue("name"), r.PathValue("digest")),
	}}
	if who.token == nil {
		return a
	}
	by, token := &a.entry.By, tokenInfo(*who.token)
	by.Role, by.Token, by.Kind, by.Label = store.ByOperator, token.ID, string(token.Kind), token.Label
	if who.tenant != nil {
		by.Role, a.tenantID = store.ByTenant, who.tenant.id
	} else if strings.HasPrefix(r.URL.Path, "/v1/tenants/") {
		a.tenantName = r.PathValue("name")
	}
	return a
}

// begin returns the attempt of the request that ctx belongs to, or else makes a command's.
func (Directory) begin(ctx context.Context, action, tenant, target string) *attempt {
	a, inRequest := ctx.Value(attemptKey{}).(*attempt)
	if !inRequest {
		a = &attempt{entry: store.AuditEntry{By: store.Actor{Role: store.ByOperator, Via: "cli", User: login()}}}
	}
	a.entry.Action, a.entry.Target, a.tenantName = action, target, tenant
	return a
}

// login names who runs this process. It is what the machine says, and proves nothing.
func login() string {
	name, host := whoami.User(), whoami.Machine()
	if original := os.Getenv("SUDO_USER"); original != "" {
		return fmt.Sprintf("%s@%s (sudo by %.64s)", name, host, original)
	}
	return name + "@" + host
}

// record is the attempt's [Recorder].
func (a *attempt) record(before, after any) store.Edit {
	a.recorded = true
	entry := a.entry
	entry.Target = auditText(entry.Target, nil, maxTargetBytes)
	if before != nil {
		entry.Before, _ = plainjson.Marshal(before) // states hold nothing that can fail
	}
	if after != nil {
		entry.After, _ = plainjson.Marshal(after)
	}
	return store.Audit(entry)
}

// Recorder returns the edit that writes a change's entry. A state that is nil does not exist.
type Recorder func(before, after any) store.Edit

// Audited runs a change that is no part of a policy. change applies what record returns in each of its
// transactions. If it has none, or is refused, the entry is written afterwards.
func (d Directory) Audited(ctx context.Context, action, tenant, target string, change func(Recorder) error) error {
	a := d.begin(ctx, action, tenant, target)
	return a.end(ctx, d, change(a.record))
}

// end writes what a command's attempt still lacks, and returns err. A request's is left to finishAttempt.
func (a *attempt) end(ctx context.Context, d Directory, err error) error {
	if a.entry.By.Via == "api" || !a.settle(err) {
		return err
	}
	if failure := a.write(ctx, d.Store); failure != nil {
		return errors.Join(err, fmt.Errorf("the audit trail lacks this: %w", failure))
	}
	return err
}

// settle notes how the attempt ended, and reports whether its entry has yet to be written.
func (a *attempt) settle(err error) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	switch {
	case errors.Is(err, store.ErrSecretsKey):
		refusal = errNoKey
	case err == nil:
		return !a.recorded
	case !refused:
		return false // the database has failed
	case a.recorded && refusal.Status == http.StatusServiceUnavailable:
		return false // it came after the commit
	}
	a.entry.Refused, a.entry.Reason = refusal.Status, refusal.Message
	return true
}

// write stores an entry that goes with no transaction, even if its caller has gone.
func (a *attempt) write(ctx context.Context, database *store.Store) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTime)
	defer cancel()
	id, entry := a.tenantID, a.entry
	var secrets map[string]string
	if id == "" && a.tenantName != "" {
		tenant, _ := database.Tenant(ctx, a.tenantName) // without one, the entry is the operator's
		id = tenant.ID
	} else if id != "" {
		stored, err := database.Policy(ctx, id)
		if err == nil {
			secrets = stored.Secrets
		} else if entry.Reason != errNoKey.Message {
			entry.Reason = "" // it may quote a secret
		}
	}
	entry.Target = auditText(entry.Target, secrets, maxTargetBytes)
	entry.Reason = auditText(entry.Reason, secrets, maxReasonBytes)
	return database.AddAudit(ctx, id, entry)
}

// auditText makes a caller's words fit for the trail.
func auditText(text string, secrets map[string]string, limit int) string {
	return clip.Head(strings.ToValidUTF8(maskerFor(text, secrets).Text(text), "\ufffd"), limit)
}

// maskerFor knows only the secrets that text holds, plain or as JSON, since a tenant may have thousands.
func maskerFor(text string, secrets map[string]string) mask.Masker {
	var found []string
	for _, value := range secrets {
		if len(value) > len(text) {
			continue
		}
		quoted, _ := json.Marshal(value) // a string always encodes
		if strings.Contains(text, value) || strings.Contains(text, string(quoted[1:len(quoted)-1])) {
			found = append(found, value)
		}
	}
	return mask.New(found...)
}

// maskSecrets hides the tenant's secrets in what was stored earlier: a value is often pasted into an
// entry first, and made a secret afterwards.
func (r *request) maskSecrets(states []*json.RawMessage) (*store.Policy, error) {
	stored, _, err := r.tenant.read(r.ctx)
	for i := 0; err == nil && i < len(states); i++ {
		state, started := states[i], time.Now()
		*state = maskerFor(string(*state), stored.Secrets).HeldJSON(*state)
		err = r.tenant.pace(r.ctx, time.Since(started))
	}
	return stored, err
}

// finishAttempt writes what a request's attempt still lacks.
func (s *Server) finishAttempt(r *request, err error) {
	a := r.attempt
	if err == nil {
		change := []any{"by", a.entry.By.Kind, "token", a.entry.By.Token, "request", r.Method + " " + r.URL.Path}
		if r.tenant != nil {
			change = append(change, "tenant", r.tenant.name())
		}
		s.log.Info("changed", change...)
	}
	if !a.settle(err) || err != nil && !s.refusals.admit(a) {
		return
	}
	started := time.Now()
	if err := a.write(r.ctx, s.store); err != nil {
		s.logFault("cannot write the audit trail", err)
	}
	if r.tenant != nil {
		r.tenant.charge(min(time.Since(started), maxChangeWork))
	}
}

// A replica writes up to maxRefusals entries in each refusalPeriod for each source, and then one for the rest.
const (
	maxRefusals   = 100
	refusalPeriod = 10 * time.Second
)

// refusalSource is a tenant, the operator, or all strangers together.
type refusalSource struct {
	role     store.Role
	tenantID string
}

// refusalCounts keeps a flood of refusals from becoming a flood of writes.
type refusalCounts struct {
	mu     sync.Mutex
	counts map[refusalSource]int
}

func (c *refusalCounts) admit(a *attempt) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[refusalSource]int{}
	}
	source := refusalSource{a.entry.By.Role, a.tenantID}
	c.counts[source]++
	return c.counts[source] <= maxRefusals
}

// sumUpRefusals ends a period.
func (s *Server) sumUpRefusals(ctx context.Context) (err error) {
	s.refusals.mu.Lock()
	counts := s.refusals.counts
	s.refusals.counts = nil
	s.refusals.mu.Unlock()
	for source, count := range counts {
		if count > maxRefusals {
			err = errors.Join(err, s.store.AddAudit(ctx, source.tenantID, store.AuditEntry{
				By: store.Actor{Role: source.role, Via: "api"}, Action: "more",
				Refused: http.StatusTooManyRequests, Count: count - maxRefusals,
				AuditDetail: store.AuditDetail{Reason: "too many changes were refused to list them one by one"},
			}))
		}
	}
	return err
}

func (s *Server) listAudit(r *request) error {
	filter, err := parseAuditFilter(r.URL.Query())
	if err != nil {
		return invalid(err)
	}
	if t := r.tenant; t != nil {
		if filter.Tenant != "" {
			return forbidden("a tenant reads only its own trail: leave tenant out")
		}
		filter.ReadBy = t.id
		unlock, err := r.beginSearch()
		if err != nil {
			return err
		}
		defer unlock()
	}
	page, err := s.store.AuditTrail(r.ctx, filter)
	if err != nil {
		return err
	}
	if r.tenant != nil {
		var states []*json.RawMessage
		for i := range page {
			states = append(states, &page[i].Before, &page[i].After)
		}
		if _, err := r.maskSecrets(states); err != nil {
			return err
		}
	}
	answer := object{"entries": page}
	if len(page) > 0 {
		answer["next"] = r.nextPage(page[len(page)-1].ID, filter.Oldest)
	}
	return r.reply(http.StatusOK, answer)
}

func parseAuditFilter(query url.Values) (filter store.AuditFilter, err error) {
	for key := range query {
		switch value := query.Get(key); key {
		case "limit":
			filter.Limit, err = strconv.Atoi(value)
			filter.Limit = min(filter.Limit, maxPage)
		case "before":
			filter.Before, err = strconv.ParseInt(value, 10, 64)
		case "after":
			filter.After, err = strconv.ParseInt(value, 10, 64)
			filter.Oldest = true
		case "since":
			filter.Since, err = time.Parse(time.RFC3339, value)
		case "until":
			filter.Until, err = time.Parse(time.RFC3339, value)
		case "refused":
			filter.Refused = new(bool)
			*filter.Refused, err = strconv.ParseBool(value)
		case "action":
			filter.Action = value
		case "tenant":
			filter.Tenant, err = value, checkName("tenant", value)
		default:
			return filter, fmt.Errorf("unknown parameter %.40q: "+
				"use limit, before, after, since, until, action, refused or tenant", key)
		}
		if err != nil || key == "limit" && filter.Limit < 1 {
			return filter, fmt.Errorf("%s cannot be %.40q: GET /openapi.json says what it takes", key, query.Get(key))
		}
	}
	return filter, nil
}
