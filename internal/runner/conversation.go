package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/store"
)

// defaultAgent is the agent of a session that names none.
const defaultAgent = "agent-default"

// place is the agent and the conversation that a session works in.
type place struct {
	agent        store.Agent
	record       store.Conversation
	conversation *loop.Conversation
	resumed      bool
}

// findPlace opens or makes the agent and the conversation that the options name.
func (r *Runner) findPlace(ctx context.Context, db *store.Store) (place, error) {
	o := &r.options
	agentID := r.namedAgent()
	old, err := r.findConversation(ctx, db, agentID)
	if err != nil {
		return place{}, err
	}
	id := cmp.Or(o.SessionID, o.Conversation, r.newConversationID())
	if old != nil {
		agentID, id = old.AgentID, old.ID
		if o.Fork {
			id = cmp.Or(o.SessionID, r.newConversationID())
		}
	}
	p := place{agent: store.Agent{ID: cmp.Or(agentID, defaultAgent)}, resumed: old != nil}
	if p.agent.ID != defaultAgent {
		// A new agent remembers these. The default one is everybody's, so it does not.
		p.agent.Name, p.agent.Model = o.AgentName, o.Model
		p.agent.System, p.agent.Notes = o.SystemPrompt, r.settings.Notes
	}

	if o.NoPersistence {
		if old == nil {
			db = nil
		} else {
			p.record = *old
		}
		p.conversation = loop.NewConversation(db, p.record, false)
		p.record.ID = id
		return p, nil
	}
	p.agent, p.record, err = db.OpenConversation(ctx, p.agent, id, r.cwd)
	if err == nil && old != nil && o.Fork {
		p.record.Summary, err = old.Summary, db.CopyConversation(ctx, *old, p.record.Key)
	}
	if err != nil {
		return p, fmt.Errorf("cannot store the conversation (--no-session-persistence runs without): %w", err)
	}
	p.conversation = loop.NewConversation(db, p.record, true)
	return p, nil
}

// namedAgent returns the agent that the options name, if any. To the Claude Agent SDK, --agent is
// one of its definitions instead.
func (r *Runner) namedAgent() string {
	switch {
	case r.options.NewAgent:
		return "agent-" + uuid.NewString()
	case r.options.Protocol == Claude:
		return ""
	}
	return r.options.Agent
}

// newConversationID suits the SDK: Letta's resumes only ids that start with "conv-", and Claude's
// expects a UUID.
func (r *Runner) newConversationID() string {
	if r.options.Protocol == Claude {
		return uuid.NewString()
	}
	return "conv-" + uuid.NewString()
}

// findConversation returns the stored conversation to go on from, or nil.
func (r *Runner) findConversation(ctx context.Context, db *store.Store, agentID string) (*store.Conversation, error) {
	o := &r.options
	if o.SessionID != "" {
		if taken, err := db.FindConversation(ctx, "", o.SessionID); err != nil {
			return nil, err
		} else if taken != nil {
			return nil, UsageError{fmt.Errorf("--session-id %s is in use: go on with it by --resume", o.SessionID)}
		}
	}
	var found *store.Conversation
	var err error
	switch id := cmp.Or(o.Conversation, o.Resume); {
	case o.Continue:
		found, err = db.LastConversation(ctx, r.cwd)
	case id == convkey.Default:
		found, err = db.FindConversation(ctx, cmp.Or(agentID, defaultAgent), id)
	case id != "":
		found, err = db.FindConversation(ctx, "", id)
	}
	switch {
	case err != nil:
		return nil, err
	case found == nil && o.Resume != "":
		return nil, UsageError{
			errors.New("there is no conversation " + o.Resume + " to resume: check the id and AGENT_HOME"),
		}
	case found == nil && o.Protocol == Letta && o.Bidirectional():
		return nil, r.checkUnknown(ctx, db, agentID)
	case found != nil && agentID != "" && found.AgentID != agentID:
		return nil, UsageError{
			fmt.Errorf("the conversation %s belongs to the agent %s: name that agent, or none",
				found.ID, found.AgentID),
		}
	}
	return found, nil
}

// checkUnknown deals with the flags of the Letta Code SDK's resumeSession when they name nothing
// that is stored. Other callers choose names of their own, which are made on first use.
func (r *Runner) checkUnknown(ctx context.Context, db *store.Store, agentID string) error {
	o := &r.options
	kind, id := "conversation", o.Conversation
	if id == convkey.Default && o.Agent != "" && o.Agent != defaultAgent {
		known, err := db.HasAgent(ctx, agentID)
		if known || err != nil {
			return err
		}
		kind, id = "agent", agentID
	} else if !strings.HasPrefix(id, "conv-") {
		return nil
	}
	_, name, _ := strings.Cut(id, "-")
	if o.StrictResume || uuid.Validate(name) == nil {
		return UsageError{fmt.Errorf("there is no %s %s to resume: check the id and AGENT_HOME", kind, id)}
	}
	r.LeaveOut(fmt.Sprintf("there was no %s %s, so it starts with no history", kind, id))
	return nil
}
