package loop

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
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

	// turn is the ID of the latest turn, for the entries that are stored.
	turn atomic.Pointer[string]

	prefix prefix
	// entries holds the messages that follow the prefix and the summary.
	entries []Entry
	// told has what the model was last told is in force on each topic.
	told map[string]string
	// tokens estimates all of these, and bytes measures them.
	tokens, bytes int64
	// reported is the size of the whole request, by the model's last count plus what came since.
	reported int64
}

// NewConversation continues record, whose messages are read at the first turn. Unless keep is
// set, nothing is added to the store. db may be nil for a new conversation that is not kept.
func NewConversation(db *store.Store, record store.Conversation, keep bool) *Conversation {
	return &Conversation{store: db, record: record, keep: keep, loaded: db == nil, told: map[string]string{}}
}

// History returns stored entries, compacted ones too: of this conversation if id is empty, or
// else of another of the same agent's. It may be called while the agent works.
func (c *Conversation) History(ctx context.Context, id string, page store.Page) ([]Entry, error) {
	if c.store == nil {
		return nil, nil
	}
	record := &c.record
	if id != "" && id != record.ID {
		var err error
		record, err = c.store.FindConversation(ctx, record.AgentID, id)
		if err != nil {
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
			return nil, fmt.Errorf("message %d of conversation %s is damaged: start a new conversation: %w",
				row.ID, record.ID, err)
		}
	}
	return entries, nil
}

// load reads the conversation once, and again after a failed write has left it in doubt.
func (c *Conversation) load(ctx context.Context) error {
	if c.loaded {
		return nil
	}
	start, entries, err := c.live(ctx)
	if err == nil {
		c.restore(start, pairUp(entries))
	}
	return err
}

// live reads the messages that the model sees after the summary, and the prefix that they follow.
func (c *Conversation) live(ctx context.Context) (start prefix, entries []Entry, err error) {
	stored, err := c.History(ctx, "", store.Page{After: c.record.Summarised})
	if err != nil {
		return start, nil, fmt.Errorf("cannot read the conversation: %w", err)
	}
	for _, entry := range stored {
		switch {
		case entry.IsMessage():
			entries = append(entries, entry)
		case entry.Drops > 0:
			entries = entries[:max(0, len(entries)-entry.Drops)]
		case entry.Prefix != nil:
			start = *entry.Prefix
			entries = start.carry(entries)
		}
	}
	return start, entries, nil
}

// restore holds entries in place of all others.
func (c *Conversation) restore(start prefix, entries []Entry) {
	c.prefix, c.entries, c.told, c.loaded = start, nil, map[string]string{}, true
	c.tokens, c.bytes, c.reported = 0, 0, 0
	for _, n := range start.Notices {
		c.told[n.Topic] = n.Text
	}
	for _, message := range start.lead(c.record.Summary) {
		c.count(message)
	}
	for _, entry := range entries {
		c.hold(entry)
	}
}

// messages returns what the model is sent.
func (c *Conversation) messages() []provider.Message {
	return append(c.prefix.lead(c.record.Summary), messagesOf(c.entries)...)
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
			lost := resultMessage(call.ID, tools.Result{Text: interrupted, IsError: true})
			open[call.ID] = &answer{Entry: Entry{Message: lost}}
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

func (c *Conversation) hold(entry Entry) {
	c.entries = append(c.entries, entry)
	if entry.Topic != "" {
		c.told[entry.Topic] = entry.InForce
	}
	c.count(entry.Message)
}

func (c *Conversation) count(message provider.Message) {
	tokens, bytes := measure(message)
	c.tokens += tokens
	c.reported += tokens
	c.bytes += bytes
}

func measure(message provider.Message) (tokens, bytes int64) {
	for _, part := range message.Parts {
		bytes += int64(len(part.Text) + len(part.Input) + len(part.Data) + len(part.Signature))
		for _, image := range part.Images {
			bytes += int64(len(image.Data))
		}
	}
	return provider.EstimateTokens(provider.Request{Messages: []provider.Message{message}}), bytes
}

// write stores entry even if ctx has ended, since an interrupted call still needs its result. It
// may be called from any goroutine.
func (c *Conversation) write(ctx context.Context, entry Entry) (id int64, err error) {
	if !c.keep {
		return 0, nil
	}
	if turn := c.turn.Load(); turn != nil {
		entry.Turn = *turn
	}
	// Escapes for HTML would give a tool's input other bytes after a restart.
	body, err := plainjson.Marshal(entry)
	if err == nil {
		id, err = c.store.AddMessage(context.WithoutCancel(ctx), c.record.Key, body)
	}
	if err != nil {
		return 0, fmt.Errorf("cannot store the conversation: %w", err)
	}
	return id, nil
}

// save writes an entry that changes what the model sees.
func (c *Conversation) save(ctx context.Context, entry Entry) (id int64, err error) {
	id, err = c.write(ctx, entry)
	if err != nil {
		c.loaded = false
	}
	return id, err
}

func (c *Conversation) add(ctx context.Context, entry Entry) (err error) {
	entry.ID, err = c.save(ctx, entry)
	if err == nil {
		c.hold(entry)
	}
	return err
}

// addPrompt adds what hooks have added, and then the prompt. Either may be empty.
func (c *Conversation) addPrompt(ctx context.Context, prompt headless.Prompt, added string) error {
	if text := headless.JoinText(prompt.Context, added); text != "" {
		if err := c.add(ctx, reminder(text)); err != nil {
			return err
		}
	}
	parts := imageParts(prompt.Images)
	for _, d := range prompt.Documents {
		if text, isText := d.Text(); isText {
			d.Data = base64.StdEncoding.EncodeToString([]byte(text))
		}
		document := provider.Part{Kind: provider.Document, Name: d.Title, MediaType: d.MediaType, Data: d.Data}
		parts = append(parts, document)
	}
	if prompt.Text != "" {
		parts = append(parts, provider.Part{Kind: provider.Text, Text: prompt.Text})
	}
	if len(parts) == 0 {
		return nil
	}
	return c.add(ctx, Entry{Message: provider.Message{Role: provider.User, Parts: parts}, UUID: prompt.UUID})
}

func (c *Conversation) addReply(ctx context.Context, reply headless.Reply, response *provider.Response) error {
	if len(response.Message.Parts) == 0 {
		return c.addSpend(ctx, headless.Spend{Purpose: headless.ForStep, Model: reply.Model, Usage: reply.Usage})
	}
	// Storing takes the spaces out of a tool's input, and a restart must send the same bytes.
	message := provider.Message{Role: response.Message.Role, Parts: slices.Clone(response.Message.Parts)}
	for i, part := range message.Parts {
		var input bytes.Buffer
		if json.Compact(&input, part.Input) == nil {
			message.Parts[i].Input = input.Bytes()
		}
	}
	err := c.add(ctx, Entry{Message: message, UUID: reply.UUID(), Model: reply.Model, Usage: new(reply.Usage)})
	c.reported = response.Usage.TotalTokens
	return err
}

func (c *Conversation) addResult(ctx context.Context, call headless.ToolCall, result tools.Result, denied bool) error {
	return c.add(ctx, Entry{Message: resultMessage(call.ID, result), UUID: call.ResultUUID(), Denied: denied})
}
