package store

import (
	"cmp"
	"context"
	"database/sql"
	"math"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
)

// Agent is what outlives an agent's conversations.
type Agent struct {
	ID, Name, Model string
	// System replaces the runner's system prompt, and Notes are added to it.
	System, Notes string
}

// HasAgent reports whether the agent id has been made.
func (s *Store) HasAgent(ctx context.Context, id string) (found bool, err error) {
	err = s.get(ctx, `SELECT EXISTS (SELECT 1 FROM agents WHERE id = $1)`, id).Scan(&found)
	return found, err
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
			ON CONFLICT (id) DO UPDATE SET name = COALESCE(NULLIF($2, ''), agents.name)
			RETURNING name, model, system, notes`,
			agent.ID, agent.Name, agent.Model, agent.System, agent.Notes, millis(s.now()),
		).Scan(&agent.Name, &agent.Model, &agent.System, &agent.Notes)
		if err != nil {
			return err
		}
		err = tx.get(`INSERT INTO conversations (id, agent, dir, opened) VALUES ($1, $2, $3, $4)
			ON CONFLICT (id, agent) DO UPDATE SET dir = $3, opened = $4 RETURNING key, summary, summarised`,
			id, agent.ID, dir, millis(s.now()),
		).Scan(&conversation.Key, &conversation.Summary, &conversation.Summarised)
		if err != nil {
			return err
		}
		return tx.noteUser(conversation.Key)
	})
	return agent, conversation, err
}

// noteUser keeps a conversation from being deleted until this store is closed, or its process ends.
func (tx *txn) noteUser(conversation int64) error {
	process, err := tx.store.backend.process()
	if err != nil || process == "" {
		return tx.store.explain(err)
	}
	if _, err := tx.forgetDeadUsers(conversation); err != nil {
		return err
	}
	_, err = tx.exec(`INSERT INTO conversation_users (conversation, process) VALUES ($1, $2) ON CONFLICT DO NOTHING`,
		conversation, process)
	return err
}

func (tx *txn) forgetDeadUsers(conversation int64) (alive int, err error) {
	var dead []string
	err = tx.each(func(rows *sql.Rows) error {
		var process string
		err := rows.Scan(&process)
		if tx.store.backend.dead(process) {
			dead = append(dead, process)
		} else {
			alive++
		}
		return err
	}, `SELECT process FROM conversation_users WHERE conversation = $1`, conversation)
	for i := 0; err == nil && i < len(dead); i++ {
		_, err = tx.exec(`DELETE FROM conversation_users WHERE conversation = $1 AND process = $2`,
			conversation, dead[i])
	}
	return alive, err
}

// deleteHostTurns removes the last prompts that the bridge remembers of other agents' conversations.
func (tx *txn) deleteHostTurns(doomed map[string]bool, erased *Erased) error {
	var keys []string
	err := tx.each(func(rows *sql.Rows) error {
		var key string
		var value sql.RawBytes
		err := rows.Scan(&key, &value)
		if doomed[convkey.OfEvent(value)] {
			keys = append(keys, key)
		}
		return err
	}, `SELECT key, value FROM host_sessions WHERE tenant = ''`)
	for i := 0; err == nil && i < len(keys); i++ {
		_, err = tx.exec(`DELETE FROM host_sessions WHERE tenant = '' AND key = $1`, keys[i])
		erased.Messages++
	}
	return err
}

// Listing describes a conversation that has been opened here, or has a goal.
type Listing struct {
	// Name is the conversation's id, or AGENT/default for an agent's default one.
	Name string
	// Conversation is zero if only a goal is stored.
	Conversation
	Dir string
	// Inherited is the ID of the last message that came from the conversation that this is a fork of.
	Inherited int64
	// Used is when it was last opened, or got a message, or its goal changed.
	Used time.Time
	// Open says that a running process has opened it.
	Open bool
}

// conversationKey is [convkey.Of] in SQL.
const conversationKey = `(CASE WHEN id = '` + convkey.Default + `' THEN agent || '/' || id ELSE id END)`

// Conversations lists them all, from the one that was used last.
func (s *Store) Conversations(ctx context.Context) ([]Listing, error) {
	var all []Listing
	places := map[string]int{}
	err := s.each(ctx, func(rows *sql.Rows) error {
		var row Listing
		var opened, spoken int64
		var process string
		err := rows.Scan(&row.Name, &row.Key, &row.ID, &row.AgentID, &row.Dir, &row.Inherited,
			&opened, &spoken, &process)
		if _, seen := places[row.Name]; !seen {
			places[row.Name] = len(all)
			all = append(all, row)
		}
		first := &all[places[row.Name]]
		first.Used = fromMillis(max(millis(first.Used), opened, spoken))
		first.Open = first.Open || process != "" && !s.backend.dead(process)
		return err
	}, `SELECT `+conversationKey+`, key, id, agent, dir, inherited, opened,
			coalesce((SELECT created FROM messages AS m WHERE m.conversation = key ORDER BY m.id DESC LIMIT 1), 0),
			coalesce(process, '')
		FROM conversations LEFT JOIN conversation_users AS users ON users.conversation = key
		UNION ALL SELECT conversation, 0, '', '', '', 0, updated, 0, '' FROM goals
		ORDER BY 2 DESC`)
	slices.SortStableFunc(all, func(a, b Listing) int { return b.Used.Compare(a.Used) })
	return all, err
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
	err := s.get(ctx, `SELECT key, id, agent, summary, summarised FROM conversations WHERE `+where+`
		ORDER BY opened DESC, key DESC LIMIT 1`, args...).
		Scan(&c.Key, &c.ID, &c.AgentID, &c.Summary, &c.Summarised)
	if err != nil {
		return nil, unlessNone(err)
	}
	return &c, nil
}

// CopyConversation gives the empty conversation to what a model would see of from.
func (s *Store) CopyConversation(ctx context.Context, from Conversation, to int64) error {
	return s.write(ctx, func(tx *txn) error {
		_, err := tx.exec(`INSERT INTO messages (conversation, created, body)
			SELECT CAST($1 AS BIGINT), created, body FROM messages WHERE conversation = $2 AND id > $3 ORDER BY id`,
			to, from.Key, from.Summarised)
		if err == nil {
			_, err = tx.exec(`UPDATE conversations SET summary = $1,
				inherited = coalesce((SELECT max(id) FROM messages WHERE conversation = $2), 0) WHERE key = $2`,
				from.Summary, to)
		}
		return err
	})
}

// Summarise lets summary stand for a conversation's messages up to and including through. They
// stay in the store.
func (s *Store) Summarise(ctx context.Context, key int64, summary string, through int64) error {
	_, err := s.exec(ctx, `UPDATE conversations SET summary = $1, summarised = $2 WHERE key = $3`,
		summary, through, key)
	return err
}

// AddMessage appends to a conversation, and returns the message's ID.
func (s *Store) AddMessage(ctx context.Context, key int64, body []byte) (id int64, err error) {
	err = s.write(ctx, func(tx *txn) error {
		return tx.get(`INSERT INTO messages (conversation, created, body) VALUES ($1, $2, $3) RETURNING id`,
			key, millis(s.now()), body).Scan(&id)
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
	before, limit := cmp.Or(page.Before, math.MaxInt64), cmp.Or(int64(page.Limit), math.MaxInt64)
	err = s.each(ctx, func(rows *sql.Rows) error {
		var message Message
		var created int64
		err := rows.Scan(&message.ID, &created, &message.Body)
		message.Created = fromMillis(created)
		messages = append(messages, message)
		return err
	}, `SELECT id, created, body FROM messages WHERE conversation = $1 AND id > $2 AND id < $3
		ORDER BY id `+direction(!page.NewestFirst)+` LIMIT $4`, key, page.After, before, limit)
	return messages, err
}
