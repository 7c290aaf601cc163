// Package transcript lists, shows and deletes stored conversations.
package transcript

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

// pageSize bounds the messages that are in memory at once. One may hold images.
const pageSize = 64

// Summary describes a conversation.
type Summary struct {
	ID      string    `json:"conversation_id"`
	AgentID string    `json:"agent_id,omitempty"`
	Dir     string    `json:"dir,omitempty"`
	Used    time.Time `json:"updated,omitzero"`
	// Running says that a process has it open, or works on its goal.
	Running  bool      `json:"running"`
	Messages int       `json:"message_count"`
	Title    string    `json:"title"`
	Usage    abi.Usage `json:"usage"`
	// CostUSD is null if any part of it is unknown.
	CostUSD *float64     `json:"cost_usd"`
	Goal    *goal.Report `json:"goal,omitempty"`

	// unpriced says that some model calls were not stored with their usage.
	unpriced bool
}

// Summarise reads one conversation through.
func Summarise(ctx context.Context, db *store.Store, listing store.Listing) (Summary, error) {
	return read(ctx, db, listing, func(*loop.Entry) {})
}

// read gives each of a conversation's entries to visit.
func read(ctx context.Context, db *store.Store, listing store.Listing, visit func(*loop.Entry)) (Summary, error) {
	s := Summary{
		ID: listing.Name, AgentID: listing.AgentID, Dir: listing.Dir, Used: listing.Used, Running: listing.Open,
		unpriced: listing.Key == 0,
	}
	for entry, err := range entries(ctx, db, listing.Key) {
		if err != nil {
			return s, err
		}
		if entry.ID > listing.Inherited {
			s.addCost(entry)
		}
		if entry.IsMessage() && !entry.FromHook {
			s.Messages++
			s.Title = cmp.Or(s.Title, entry.Text())
		}
		visit(entry)
	}
	report, err := goal.Describe(ctx, db, listing.Name)
	if err == nil {
		s.addGoal(report)
	} else if !errors.Is(err, goal.ErrNoGoal) {
		return s, err
	}
	const titleBytes = 200
	s.Title = clip.Line(mask.Masker{}.Text(s.Title), titleBytes)
	if s.unpriced {
		s.Usage.CostUSD = nil
	} else if dollars, known := s.Usage.Cost(); known {
		s.CostUSD = &dollars
	}
	return s, nil
}

func (s *Summary) addCost(entry *loop.Entry) {
	if entry.Usage != nil {
		s.Usage = s.Usage.Plus(*entry.Usage)
	} else if entry.Role == provider.Assistant {
		s.unpriced = true
	}
}

func (s *Summary) addGoal(report goal.Report) {
	report.Turns = nil // a transcript has each in its place
	s.Goal = &report
	s.Running = s.Running || report.Running
	s.AgentID, s.Dir, s.Title = cmp.Or(s.AgentID, report.AgentID), cmp.Or(s.Dir, report.Dir), report.GoalText
	if s.Messages == 0 {
		// Another program keeps the messages.
		s.Usage, s.unpriced = abi.Usage{TotalTokens: report.TotalTokens, CostUSD: report.TotalCostUSD}, false
	}
}

// entries yields a conversation's entries, from the first.
func entries(ctx context.Context, db *store.Store, key int64) iter.Seq2[*loop.Entry, error] {
	return func(yield func(*loop.Entry, error) bool) {
		for page := (store.Page{Limit: pageSize}); ; {
			rows, err := db.Messages(ctx, key, page)
			if err != nil {
				yield(nil, err)
			}
			if err != nil || len(rows) == 0 {
				return
			}
			for _, row := range rows {
				entry := &loop.Entry{ID: row.ID, Created: row.Created}
				if err := json.Unmarshal(row.Body, entry); err != nil {
					// One damaged message must not hide the rest.
					entry.Message, entry.FromHook = provider.UserText("This message is damaged: "+err.Error()), true
				}
				if !yield(entry, nil) {
					return
				}
				page.After = row.ID
			}
		}
	}
}

// ErrAmbiguous is the error for "default", if several agents have such a conversation.
var ErrAmbiguous = errors.New("several agents have a default conversation")

// Find returns the conversation that id names. If none is stored, only its Name is set: the log and
// the outbox may still have its events.
func Find(ctx context.Context, db *store.Store, id string) (store.Listing, error) {
	all, err := db.Conversations(ctx)
	if err != nil {
		return store.Listing{}, err
	}
	found := slices.DeleteFunc(all, func(c store.Listing) bool {
		return c.Name != id && (id != convkey.Default || !strings.HasSuffix(c.Name, "/"+id))
	})
	switch len(found) {
	case 0:
		return store.Listing{Name: id}, nil
	case 1:
		return found[0], nil
	}
	return store.Listing{}, fmt.Errorf("%w: name one, such as %s or %s", ErrAmbiguous, found[0].Name, found[1].Name)
}

func notFound(id string) error {
	return fmt.Errorf("there is no conversation %.100q: agent conversation list shows those that are stored", id)
}
