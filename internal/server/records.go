package server

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	maxPage = 1000
	// pageMemory is what a page of the largest records can take on its way out.
	pageMemory = 16 << 20
)

// beginSearch holds the memory for a page. A tenant has one search at a time, or it could keep all of the
// database's connections busy.
func (r *request) beginSearch() (unlock func(), err error) {
	unlock, err = r.tenant.lockPaced(r.ctx, r.tenant.searching)
	if err != nil {
		return nil, err
	}
	if err := r.hold(pageMemory); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// nextPage returns the path of the page that follows the entry last.
func (r *request) nextPage(last int64, oldestFirst bool) string {
	query, cursor := r.URL.Query(), "before"
	if oldestFirst {
		cursor = "after"
	}
	query.Set(cursor, strconv.FormatInt(last, 10))
	return r.URL.Path + "?" + query.Encode()
}

// readLog runs read on the tenant's log as it is now.
func (r *request) readLog(read func(*store.Store) error) error {
	unlock, err := r.beginSearch()
	if err != nil {
		return err
	}
	defer unlock()
	s := r.server
	if err := s.store.FlushLog(r.ctx); err != nil {
		s.logFault("cannot write the log", err) // what is stored can still be read
	}
	return read(s.store)
}

// logFilter reads a filter for the tenant's own log.
func (r *request) logFilter(query url.Values) (store.Filter, error) {
	filter, err := records.ParseFilter(query)
	filter.Tenant, filter.Limit, filter.Hide = r.tenant.id, min(filter.Limit, maxPage), hideOperator
	return filter, invalid(err)
}

// decisionPage is a part of the log.
type decisionPage struct {
	Decisions []store.Entry `json:"decisions"`
	Next      string        `json:"next,omitempty"`
	// More says that the search has not reached the end of the log.
	More bool `json:"more,omitempty"`
}

func (s *Server) listDecisions(r *request) error {
	filter, err := r.logFilter(r.URL.Query())
	if err != nil {
		return err
	}
	return r.readLog(func(log *store.Store) error {
		found, err := log.Search(r.ctx, filter)
		if err != nil {
			return err
		}
		page, last := decisionPage{Decisions: []store.Entry{}, More: found.Next != 0}, found.Next
		if len(found.Entries) > 0 {
			page.Decisions, last = found.Entries, cmp.Or(last, found.Entries[len(found.Entries)-1].ID)
		}
		if last != 0 {
			page.Next = r.nextPage(last, filter.Oldest)
		}
		return r.reply(http.StatusOK, page)
	})
}

// withEntries runs use on the entries that the path names, of which the enforcing hooks' is first.
func (r *request) withEntries(use func([]store.Entry) error) error {
	return r.readLog(func(log *store.Store) error {
		found, err := records.Find(r.ctx, log, r.tenant.id, r.PathValue("id"))
		if errors.Is(err, records.ErrNotFound) {
			return notFound("%v", err)
		} else if err != nil {
			return err
		}
		return use(found)
	})
}

func (s *Server) getDecision(r *request) error {
	return r.withEntries(func(found []store.Entry) error {
		for i := range found {
			hideOperator(&found[i].Record)
		}
		return r.reply(http.StatusOK, decisionPage{Decisions: found})
	})
}

func (s *Server) getSummary(r *request) error {
	query := r.URL.Query()
	by, err := records.TakePeriods(query)
	if err != nil {
		return invalid(err)
	}
	filter, err := r.logFilter(query)
	if err != nil {
		return err
	}
	return r.readLog(func(log *store.Store) error {
		summary, err := log.Summary(r.ctx, filter, by)
		if err != nil {
			return err
		}
		return r.reply(http.StatusOK, summary)
	})
}

// hideOperator keeps what the operator's hooks logged and read from the tenant.
func hideOperator(record *engine.Record) {
	record.Tenant = ""
	for i := range record.Runs {
		run := &record.Runs[i]
		run.Hook.Tenant = ""
		if run.Hook.Source == operatorSource {
			*run = engine.Run{Hook: run.Hook, Verdict: run.Verdict}
		}
	}
}

func (s *Server) getUsage(r *request) error { return s.replyTenant(r, http.StatusOK, r.tenant.id, "") }

// replyTenant describes a tenant, with this replica's latest counts. token is set for a new one.
func (s *Server) replyTenant(r *request, status int, id, token string) error {
	if err := s.storeActivity(r.ctx); err != nil {
		s.logFault("cannot store usage", err) // with a full disk, the operator needs to see who fills it
	}
	info, err := s.directory.describe(r.ctx, id)
	if err != nil {
		return err
	}
	return r.reply(status, struct {
		*TenantInfo
		Token string `json:"token,omitempty"`
	}{info, token})
}
