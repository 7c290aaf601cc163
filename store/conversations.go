package store

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// Agent is what outlives an agent's conversations.
type Agent struct {
	ID, Name, Model string
	// System replaces the runner's system prompt, and Notes are added to it.
	System, Notes string
}

// Conversation is a list of messages that belongs to an agent.
type Conversation struct {
	// Key names it to the store, since every agent has a conversation with the ID "default".
	Key         int64
	ID, AgentID string
	// Summary stands for the messages up to and including Summarised.
	Summary    string
	Summarised int64
}

// Message is one entry of a conversation. IDs rise with time.
type Message struct {
	ID      int64
	Created time.Time
	Body    []byte
}

// OpenConversation returns the conversation id of agent, and the agent as it is stored. It makes
// whichever of them is new, and notes that the conversation was last opened in dir.
func (s *Store) OpenConversation(ctx context.Context, agent Agent, id, dir string) (Agent, Conversation, error) {
	conversation := Conversation{ID: id, AgentID: agent.ID}
	err := s.write(ctx, func(tx *txn) error {
		// A name is only a label, so a new one takes over.
		err := tx.get(`INSERT INTO agents (id, name, model, system, notes, created) VALUES ($1, $2, $3, $4, $5, $6)
			ON CONFLICT (id) DO UPDATE SET name = COALESCE(NULLIF($2, ''), agents.name) RETURNING name, model, system, notes`,
			agent.ID, agent.Name, agent.Model, agent.System, agent.Notes, millis(s.now()),
		).Scan(&agent.Name, &agent.Model, &agent.System, &agent.Notes)
		if err != nil {
			return err
		}
		return tx.get(`INSERT INTO conversations (id, agent, dir, opened) VALUES ($1, $2, $3, $4)
			ON CONFLICT (id, agent) DO UPDATE SET dir = $3, opened = $4 RETURNING key, summary, summarised`,
			id, agent.ID, dir, millis(s.now()),
		).Scan(&conversation.Key, &conversation.Summary, &conversation.Summarised)
	})
	return agent, conversation, err
}

// FindConversation returns the conversation id, of agentID unless that is empty, or nil.
func (s *Store) FindConversation(ctx context.Context, agentID, id string) (*Conversation, error) {
	return s.conversation(ctx, `id = $1 AND (agent = $2 OR $2 = '')`, id, agentID)
}

// LastConversation returns the conversation with messages that was last opened in dir, or nil.
func (s *Store) LastConversation(ctx context.Context, dir string) (*Conversation, error) {
	return s.conversation(ctx, `dir = $1 AND EXISTS (SELECT 1 FROM messages WHERE conversation = key)`, dir)
}

func (s *Store) conversation(ctx context.Context, where string, args ...any) (*Conversation, error) {
	var c Conversation
	err := s.get(ctx, `SELECT key, id, agent, summary, summarised FROM conversations WHERE `+where+` ORDER BY opened DESC, key DESC LIMIT 1`, args...).
		Scan(&c.Key, &c.ID, &c.AgentID, &c.Summary, &c.Summarised)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	} else if err == nil {
		return &c, nil
	}
	return nil, err
}

// CopyConversation gives the empty conversation to what a model would see of from.
func (s *Store) CopyConversation(ctx context.Context, from Conversation, to int64) error {
	return s.write(ctx, func(tx *txn) error {
		_, err := tx.exec(`INSERT INTO messages (conversation, created, body)
			SELECT CAST($1 AS BIGINT), created, body FROM messages WHERE conversation = $2 AND id > $3 ORDER BY id`, to, from.Key, from.Summarised)
		if err == nil {
			_, err = tx.exec(`UPDATE conversations SET summary = $1 WHERE key = $2`, from.Summary, to)
		}
		return err
	})
}

// Summarise lets summary stand for a conversation's messages up to and including through. They
// stay in the store.
func (s *Store) Summarise(ctx context.Context, key int64, summary string, through int64) error {
	_, err := s.exec(ctx, `UPDATE conversations SET summary = $1, summarised = $2 WHERE key = $3`, summary, through, key)
	return err
}

// AddMessage appends to a conversation, and returns the message's ID.
func (s *Store) AddMessage(ctx context.Context, key int64, body []byte) (id int64, err error) {
	err = s.write(ctx, func(tx *txn) error {
		return tx.get(`INSERT INTO messages (conversation, created, body) VALUES ($1, $2, $3) RETURNING id`, key, millis(s.now()), body).Scan(&id)
	})
	return id, err
}

// Page picks messages by ID. The bounds are exclusive, and zero is no bound.
type Page struct {
	After, Before int64
	NewestFirst   bool
	Limit         int
}

// Messages returns a page of a conversation.
func (s *Store) Messages(ctx context.Context, key int64, page Page) (messages []Message, err error) {
	const unbounded = int64(1) << 62
	before, limit, order := page.Before, int64(page.Limit), "ASC"
	if before == 0 {
		before = unbounded
	}
	if limit == 0 {
		limit = unbounded
	}
	if page.NewestFirst {
		order = "DESC"
	}
	err = s.each(ctx, func(rows *sql.Rows) error {
		var message Message
		var created int64
		err := rows.Scan(&message.ID, &created, &message.Body)
		message.Created = fromMillis(created)
		messages = append(messages, message)
		return err
	}, `SELECT id, created, body FROM messages WHERE conversation = $1 AND id > $2 AND id < $3 ORDER BY id `+order+` LIMIT $4`,
		key, page.After, before, limit)
	return messages, err
}
