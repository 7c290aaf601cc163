package goal

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/store"
)

// Hooks is the part of an [engine.Engine] that a goal needs.
type Hooks interface {
	Dispatch(ctx context.Context, event []byte) (abi.Outcome, error)
	// Observers names the hooks that observe event, which the goal then queues in its own
	// transaction. Wake follows the commit.
	Observers(event []byte) (stamped []byte, hooks []engine.HookID, err error)
	Wake()
}

const defaultConversation = "default"

// Key returns the name under which a conversation's goal is kept. That is its ID, except for the
// conversation "default", of which every agent has its own.
func Key(agentID, conversationID string) string {
	if conversationID == defaultConversation && agentID != "" {
		return agentID + "/" + conversationID
	}
	return conversationID
}

// conversationOf undoes [Key].
func conversationOf(agentID, key string) string {
	if key == Key(agentID, defaultConversation) {
		return defaultConversation
	}
	return key
}

// Conversation returns the ID by which the goal's agent knows its conversation.
func (r Report) Conversation() string { return conversationOf(r.AgentID, r.ConversationID) }

// Load returns a conversation's goal, which has no status if there is none.
func Load(ctx context.Context, s *store.Store, conversation string) (Goal, error) {
	row, err := s.Goal(ctx, conversation)
	if err != nil {
		return Goal{}, err
	}
	return decode(row)
}

func decode(row store.GoalRow) (g Goal, err error) {
	if row.Version == 0 {
		return Goal{}, nil
	}
	if err := json.Unmarshal(row.Data, &g); err != nil {
		return Goal{}, fmt.Errorf("the goal of conversation %s is damaged (%w): use another conversation", row.Conversation, err)
	}
	return g, nil
}

// Describe reports on a conversation's goal, or returns [ErrNoGoal].
func Describe(ctx context.Context, s *store.Store, conversation string) (Report, error) {
	row, err := s.Goal(ctx, conversation)
	if err != nil {
		return Report{}, err
	}
	return describe(ctx, s, row)
}

// List reports on every goal, from the one that changed last.
func List(ctx context.Context, s *store.Store) ([]Report, error) {
	rows, err := s.Goals(ctx)
	reports := make([]Report, len(rows))
	for i := 0; err == nil && i < len(rows); i++ {
		reports[i], err = describe(ctx, s, rows[i])
	}
	return reports, err
}

// Nearest reports on the goal that a person in dir means when they name none: the one that runs
// in that project, or else the one there that changed last.
func Nearest(ctx context.Context, s *store.Store, dir string) (Report, error) {
	reports, err := List(ctx, s)
	if err != nil {
		return Report{}, err
	}
	reports = slices.DeleteFunc(reports, func(r Report) bool { return !r.BelongsTo(dir) })
	running := slices.DeleteFunc(slices.Clone(reports), func(r Report) bool { return !r.Running })
	switch {
	case len(running) > 1:
		return Report{}, invalid("%d goals are running in this project: name one with --conversation", len(running))
	case len(reports) == 0:
		return Report{}, fmt.Errorf("%w in this project", ErrNoGoal)
	}
	return slices.Concat(running, reports)[0], nil
}

// BelongsTo reports whether dir is in the project where the goal was set.
func (r Report) BelongsTo(dir string) bool { return project.Dir(r.Dir) == project.Dir(dir) }

func describe(ctx context.Context, s *store.Store, row store.GoalRow) (Report, error) {
	g, err := decode(row)
	if err == nil && g.Status == "" {
		err = ErrNoGoal
	}
	running := false
	if err == nil && g.Status.Live() {
		running, err = s.GoalLeased(ctx, g.ID)
	}
	return g.report(row.Conversation, running), err
}

// Apply takes one [Step], and stores the goal and its events in one transaction. Whichever
// process drives the goal notices within a moment. To work on a goal, use [Driver.Set] and
// [Driver.Resume], which also make this driver the one that does.
func (d *Driver) Apply(ctx context.Context, input Input) (Goal, error) {
	for {
		row, err := d.Store.Goal(ctx, d.Conversation)
		if err != nil {
			return Goal{}, err
		}
		before, err := decode(row)
		if err != nil {
			return Goal{}, err
		}
		after, events, err := Step(before, input, time.Now().UTC())
		if err != nil || events == nil && reflect.DeepEqual(before, after) {
			return before, err
		}
		switch err := d.save(ctx, row, after, events); {
		case err == nil:
			d.notice(after)
			d.announce(events)
			return after, nil
		case !errors.Is(err, store.ErrStale):
			return before, fmt.Errorf("the goal was not changed: %w", err)
		}
	}
}

func (d *Driver) save(ctx context.Context, row store.GoalRow, g Goal, events []abi.Event) (err error) {
	if row.Data, err = json.Marshal(g); err != nil {
		return err
	}
	observed := make([]store.Observed, len(events))
	for i, event := range events {
		encoded, err := d.encode(event)
		if err != nil {
			return err
		}
		if observed[i].Event, observed[i].Hooks, err = d.Hooks.Observers(encoded); err != nil {
			return err
		}
	}
	if err := d.Store.SaveGoal(ctx, row, observed); err != nil {
		return err
	}
	d.Hooks.Wake()
	return nil
}

func (d *Driver) encode(event abi.Event) ([]byte, error) {
	event.ConversationID = conversationOf(event.AgentID, d.Conversation)
	if d.Stamp != nil {
		d.Stamp(&event)
	}
	return event.MarshalJSON()
}

func (d *Driver) announce(events []abi.Event) {
	for _, event := range events {
		if event.Name == abi.GoalProgress {
			d.say(fmt.Sprintf("goal: %s: %.200s", event.Verdict, firstLine(event.Reason)))
		}
	}
}

func (d *Driver) say(line string) {
	if d.Progress != nil {
		d.Progress(line)
	}
}
