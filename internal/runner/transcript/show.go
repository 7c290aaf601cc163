package transcript

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

// Transcript is a whole conversation, with secrets masked.
type Transcript struct {
	Summary
	Items []*Item `json:"items"`
}

// Kind says what an [Item] is.
type Kind string

// The kinds of item.
const (
	User      Kind = "user"       // a prompt, or what a Stop hook or a goal sent back
	Context   Kind = "context"    // text that a hook or the runner gave the model
	Assistant Kind = "assistant"  // a reply
	ToolCall  Kind = "tool_call"  // with its result in Text
	ModelCall Kind = "model_call" // by a compaction, a judge or a hook, as Text says
	Decision  Kind = "decision"   // hooks objected to something that is not a tool call
	GoalTurn  Kind = "goal_turn"  // how a goal's turn was judged
	Note      Kind = "note"       // the model was made to forget
)

// Item is one thing that happened.
type Item struct {
	Kind   Kind      `json:"kind"`
	Time   time.Time `json:"time"`
	TurnID string    `json:"turn_id,omitempty"`
	Text   string    `json:"text,omitempty"`
	// Attachments has the media type of each image and document.
	Attachments []string   `json:"attachments,omitempty"`
	Reasoning   string     `json:"reasoning,omitempty"`
	Model       string     `json:"model,omitempty"`
	Usage       *abi.Usage `json:"usage,omitempty"`

	ToolName  string          `json:"tool_name,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	ToolInput json.RawMessage `json:"tool_input,omitempty"`
	// Status is ok, error, denied or unfinished.
	Status   string           `json:"status,omitempty"`
	Verdicts []Verdict        `json:"verdicts,omitempty"`
	Turn     *goal.TurnRecord `json:"goal_turn,omitempty"`
}

// Verdict is what the enforcing hooks, or the permissions, made of an event.
type Verdict struct {
	// LogID names the decision to agent log.
	LogID int64         `json:"log_id"`
	Event abi.EventName `json:"event"`
	abi.Outcome
}

// Read puts a conversation's messages, the decisions that the log still has, and its goals' turns in
// the order in which they happened.
func Read(ctx context.Context, db *store.Store, listing store.Listing) (*Transcript, error) {
	b := builder{calls: map[string]*Item{}, items: []*Item{}}
	summary, err := read(ctx, db, listing, b.addEntry)
	if err != nil {
		return nil, err
	}
	logged := false
	for entry, err := range records.Read(ctx, db, store.Filter{Conversation: listing.Name}, false) {
		if err != nil {
			return nil, err
		}
		b.addDecision(entry)
		logged = true
	}
	turns, err := goal.Turns(ctx, db, listing.Name)
	if err != nil {
		return nil, err
	}
	b.addTurns(turns)
	switch {
	case !listing.Used.IsZero() || len(b.others) > 0:
	case logged:
		return nil, fmt.Errorf("%.100q has no stored messages: see agent log --conversation", listing.Name)
	default:
		return nil, notFound(listing.Name)
	}
	return &Transcript{Summary: summary, Items: b.merged()}, nil
}

type builder struct {
	// items come from the conversation, in its order, and others from elsewhere.
	items, others []*Item
	// calls has the latest tool call with each id.
	calls map[string]*Item
}

func (b *builder) addEntry(entry *loop.Entry) {
	masker := mask.Masker{}
	item := &Item{
		Kind: User, Time: entry.Created, TurnID: entry.Turn, Model: entry.Model, Usage: entry.Usage,
		Text: masker.Text(entry.Text()), Reasoning: masker.Text(entry.Reasoning()),
		Attachments: attachments(entry.Parts),
	}
	switch {
	case entry.Cleared:
		item.Kind, item.Text = Note, "The conversation was cleared here."
	case entry.Drops > 0:
		item.Kind, item.Text = Note, "The conversation was resumed from an earlier message."
	case !entry.IsMessage():
		item.Kind, item.Text = ModelCall, string(entry.Purpose)
	case entry.Role == provider.Assistant:
		item.Kind = Assistant
	case entry.FromHook:
		item.Kind = Context
	}
	if item.Kind == Assistant || item.Text != "" || item.Attachments != nil {
		b.items = append(b.items, item)
	}
	for _, part := range entry.Parts {
		if part.Kind == provider.ToolCall {
			b.calls[part.ID] = &Item{
				Kind: ToolCall, Time: entry.Created, TurnID: entry.Turn, Status: "unfinished",
				ToolName: part.Name, ToolUseID: part.ID, ToolInput: masker.JSON(part.Input),
			}
			b.items = append(b.items, b.calls[part.ID])
		}
		if call := b.calls[part.ID]; part.Kind == provider.ToolResult && call != nil {
			call.Text, call.Attachments, call.Status = masker.Text(part.Text), attachments(part.Images), "ok"
			if entry.Denied {
				call.Status = "denied"
			} else if part.IsError {
				call.Status = "error"
			}
		}
	}
}

func attachments(parts []provider.Part) (types []string) {
	for _, part := range parts {
		if part.Kind == provider.Image || part.Kind == provider.Document {
			types = append(types, part.MediaType)
		}
	}
	return types
}

func (b *builder) addDecision(entry *store.Entry) {
	outcome := entry.Outcome
	changed := outcome.Decision != abi.Pass || outcome.Failed ||
		outcome.UpdatedInput != nil || outcome.UpdatedOutput != nil
	if records.IsDelivery(&outcome) || len(outcome.Hooks) == 0 && !changed {
		return
	}
	verdict := Verdict{LogID: entry.ID, Event: entry.EventName, Outcome: outcome}
	event := gjson.ParseBytes(entry.Event)
	if call := b.calls[event.Get("tool_use_id").Str]; call != nil {
		call.Verdicts = append(call.Verdicts, verdict)
	} else if changed {
		b.others = append(b.others, &Item{
			Kind: Decision, Time: entry.Time, TurnID: event.Get("turn_id").Str,
			ToolName: entry.ToolName, Verdicts: []Verdict{verdict},
		})
	}
}

// addTurns puts each turn's verdict after the last of its items, or else at its end by the clock.
func (b *builder) addTurns(turns []goal.TurnRecord) {
	ends := map[string]time.Time{}
	for _, item := range slices.Concat(b.others, b.items) {
		if item.TurnID != "" && item.Time.After(ends[item.TurnID]) {
			ends[item.TurnID] = item.Time
		}
	}
	for _, turn := range turns {
		end, known := ends[turn.TurnID]
		if !known {
			end = turn.Began.Add(time.Duration(turn.Seconds * float64(time.Second)))
		}
		b.others = append(b.others, &Item{Kind: GoalTurn, Time: end, TurnID: turn.TurnID, Turn: &turn})
	}
}

// merged puts the others among the items. Those keep their order even if the clock was set back.
func (b *builder) merged() []*Item {
	slices.SortStableFunc(b.others, func(x, y *Item) int { return x.Time.Compare(y.Time) })
	all := make([]*Item, 0, len(b.items)+len(b.others))
	for _, item := range b.items {
		for len(b.others) > 0 && precedes(b.others[0], item) {
			all = append(all, b.others[0])
			b.others = b.others[1:]
		}
		all = append(all, item)
	}
	return append(all, b.others...)
}

// precedes allows for messages' times being in whole milliseconds. Within one, a verdict comes after
// the reply that it judges, and before the message that it causes.
func precedes(other, item *Item) bool {
	order := cmp.Compare(other.Time.UnixMilli(), item.Time.UnixMilli())
	if order != 0 {
		return order < 0
	}
	if other.Kind == GoalTurn {
		return other.TurnID != item.TurnID
	}
	return item.Kind == User
}
