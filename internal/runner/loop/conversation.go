package loop

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

// Conversation is what the model has been told and has said. Each message is stored as it comes,
// and only those since the last compaction are held in memory.
type Conversation struct {
	store  *store.Store
	record store.Conversation
	// keep is false for a conversation that must leave no trace.
	keep, loaded bool

	// messages starts with the summary, if there is one. ids holds each one's ID in the store, or
	// zero.
	messages []provider.Message
	ids      []int64
	// tokens estimates messages, and bytes measures them.
	tokens, bytes int64
	// reported is the size of the whole request, by the model's last count plus what came since.
	reported int64
}

// NewConversation continues record, whose messages are read at the first turn. Unless keep is
// set, nothing is added to the store. db may be nil for a new conversation that is not kept.
func NewConversation(db *store.Store, record store.Conversation, keep bool) *Conversation {
	return &Conversation{store: db, record: record, keep: keep, loaded: db == nil}
}

// Entry is a stored message.
type Entry struct {
	provider.Message
	ID      int64     `json:"-"`
	Created time.Time `json:"-"`
	// FromHook marks context that hooks added, which is no part of what people said.
	FromHook bool `json:"from_hook,omitempty"`
	// UUID is what an SDK calls the message, if anything.
	UUID string `json:"uuid,omitempty"`
	// Drops marks an entry that is no message, and withdraws so many before it.
	Drops int `json:"drops,omitempty"`
}

// History returns stored messages, compacted ones too: of this conversation if id is empty, or
// else of another of the same agent's. It may be called while the agent works.
func (c *Conversation) History(ctx context.Context, id string, page store.Page) ([]Entry, error) {
	if c.store == nil {
		return nil, nil
	}
	record := &c.record
	if id != "" && id != record.ID {
		var err error
		if record, err = c.store.FindConversation(ctx, record.AgentID, id); err != nil {
			return nil, err
		} else if record == nil {
			return nil, fmt.Errorf("the agent %s has no conversation %.100q", c.record.AgentID, id)
		}
	}
	rows, err := c.store.Messages(ctx, record.Key, page)
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(rows))
	for i, row := range rows {
		entries[i] = Entry{ID: row.ID, Created: row.Created}
		if err := json.Unmarshal(row.Body, &entries[i]); err != nil {
			return nil, fmt.Errorf("message %d of conversation %s is damaged: start a new conversation: %w", row.ID, record.ID, err)
		}
	}
	return entries, nil
}

// load reads the conversation once, and again after a failed write has left it in doubt.
func (c *Conversation) load(ctx context.Context) error {
	if c.loaded {
		return nil
	}
	entries, err := c.live(ctx)
	if err == nil {
		c.restore(entries)
	}
	return err
}

func (c *Conversation) restore(entries []Entry) {
	c.reset(c.record.Summary)
	for _, entry := range pairUp(entries) {
		c.hold(entry.Message, entry.ID)
	}
	c.loaded = true
}

// pairUp puts each tool call's result straight after it, as providers demand. A process that was
// killed leaves calls without results, and two that shared the conversation leave them apart.
func pairUp(entries []Entry) (paired []Entry) {
	type answer struct {
		Entry
		used bool
	}
	open := map[string]*answer{}
	answers := make([][]*answer, len(entries))
	for i, entry := range entries {
		for _, call := range entry.ToolCalls() {
			open[call.ID] = &answer{Entry: Entry{Message: resultMessage(call.ID, tools.Result{Text: interrupted, IsError: true})}}
			answers[i] = append(answers[i], open[call.ID])
		}
		if isResult(entry.Message) {
			if waiting := open[entry.Parts[0].ID]; waiting != nil && !waiting.used {
				*waiting = answer{Entry: entry, used: true}
			}
		}
	}
	for i, entry := range entries {
		if !isResult(entry.Message) {
			paired = append(paired, entry)
		}
		for _, answer := range answers[i] {
			paired = append(paired, answer.Entry)
		}
	}
	return paired
}

func isResult(message provider.Message) bool {
	return len(message.Parts) > 0 && message.Parts[0].Kind == provider.ToolResult
}

func resultMessage(callID string, result tools.Result) provider.Message {
	return provider.Message{Role: provider.User, Parts: []provider.Part{
		{Kind: provider.ToolResult, ID: callID, Text: result.Text, IsError: result.IsError, Images: result.Images},
	}}
}

func (c *Conversation) reset(summary string) {
	c.messages, c.ids, c.tokens, c.bytes, c.reported = nil, nil, 0, 0, 0
	if summary != "" {
		c.hold(provider.UserText(headless.Reminder(summaryLead+summary)), 0)
	}
}

func (c *Conversation) hold(message provider.Message, id int64) {
	c.messages, c.ids = append(c.messages, message), append(c.ids, id)
	tokens, bytes := measure(message)
	c.tokens, c.reported, c.bytes = c.tokens+tokens, c.reported+tokens, c.bytes+bytes
}

func measure(message provider.Message) (tokens, bytes int64) {
	for _, part := range message.Parts {
		bytes += int64(len(part.Text) + len(part.Input) + len(part.Data))
		for _, image := range part.Images {
			bytes += int64(len(image.Data))
		}
	}
	return provider.EstimateTokens(provider.Request{Messages: []provider.Message{message}}), bytes
}

// save stores entry even if ctx has ended, since an interrupted call still needs its result.
func (c *Conversation) save(ctx context.Context, entry Entry) (id int64, err error) {
	if !c.keep {
		return 0, nil
	}
	body, err := json.Marshal(entry)
	if err == nil {
		id, err = c.store.AddMessage(context.WithoutCancel(ctx), c.record.Key, body)
	}
	if err != nil {
		c.loaded = false
		return 0, fmt.Errorf("cannot store the conversation: %w", err)
	}
	return id, nil
}

func (c *Conversation) add(ctx context.Context, entry Entry) error {
	id, err := c.save(ctx, entry)
	if err == nil {
		c.hold(entry.Message, id)
	}
	return err
}

func (c *Conversation) addContext(ctx context.Context, text string) error {
	if text == "" {
		return nil
	}
	return c.add(ctx, Entry{Message: provider.UserText(headless.Reminder(text)), FromHook: true})
}

func (c *Conversation) addPrompt(ctx context.Context, prompt headless.Prompt, added string) error {
	if err := c.addContext(ctx, added); err != nil {
		return err
	}
	message := provider.Message{Role: provider.User, Parts: imageParts(prompt.Images)}
	if prompt.Text != "" {
		message.Parts = append(message.Parts, provider.Part{Kind: provider.Text, Text: prompt.Text})
	}
	return c.add(ctx, Entry{Message: message, UUID: prompt.UUID})
}

func (c *Conversation) addReply(ctx context.Context, reply headless.Reply, response *provider.Response) error {
	if len(response.Message.Parts) == 0 {
		return nil
	}
	err := c.add(ctx, Entry{Message: response.Message, UUID: reply.UUID()})
	c.reported = response.Usage.TotalTokens
	return err
}

func (c *Conversation) addResult(ctx context.Context, callID string, result tools.Result) error {
	return c.add(ctx, Entry{Message: resultMessage(callID, result), UUID: headless.ToolCall{ID: callID}.ResultUUID()})
}
