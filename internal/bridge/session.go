package bridge

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/rule/stop"
)

// Sessions keeps what the bridge remembers between one session's events, since each may reach
// another process. It may forget old keys. It is safe for concurrent use.
type Sessions interface {
	// Load returns nil for a key that it does not have.
	Load(ctx context.Context, key string) ([]byte, error)
	// Save deletes the key if value is nil.
	Save(ctx context.Context, key string, value []byte) error
}

// Session names the request's session among those of all hosts.
func (r *Request) Session() string { return r.key("session") }

func (r *Request) key(topic string) string {
	return topic + "/" + r.host.name + "/" + digest(r.event.SessionID)
}

func (r *Request) load(ctx context.Context, sessions Sessions, topic string, into any) error {
	if err := loadKey(ctx, sessions, r.key(topic), into); err != nil {
		return fmt.Errorf("reading the session's %s: %w", topic, err)
	}
	return nil
}

func loadKey(ctx context.Context, sessions Sessions, key string, into any) error {
	stored, err := sessions.Load(ctx, key)
	if err != nil || stored == nil {
		return err
	}
	return json.Unmarshal(stored, into)
}

func (r *Request) save(ctx context.Context, sessions Sessions, topic string, value any) error {
	if err := sessions.Save(ctx, r.key(topic), encode(value)); err != nil {
		return fmt.Errorf("storing the session's %s: %w", topic, err)
	}
	return nil
}

// start is where a session started.
type start struct {
	Dir string `json:"dir"`
	// Guessed says that the start itself was missed.
	Guessed bool `json:"guessed,omitempty"`
}

// Caller is the process that brought a request.
type Caller struct {
	Dir    string
	Getenv func(string) string
	// Configured reports whether a folder has a project's configuration.
	Configured func(dir string) bool
}

// StartDir returns the folder whose configuration judges the request: where its session started,
// whatever cd has happened since. For a session whose start was missed, because the hooks were
// installed later, that is the last folder seen that has a configuration. While sessions fails,
// every start counts as missed: a damaged database must not stop all work.
func (r *Request) StartDir(ctx context.Context, sessions Sessions, caller Caller) string {
	r.started = r.findStart(ctx, sessions, caller)
	return r.started
}

func (r *Request) findStart(ctx context.Context, sessions Sessions, caller Caller) string {
	if len(r.roots) > 0 && filepath.IsAbs(r.roots[0]) {
		return r.roots[0]
	}
	if dir := caller.Getenv(r.host.startVariable); r.host.startVariable != "" && filepath.IsAbs(dir) {
		return dir
	}
	// Codex names the session's folder beside a patch that applies in another.
	here := cmp.Or(r.text("workspace_cwd"), r.event.Cwd)
	if !filepath.IsAbs(here) {
		here = filepath.Join(caller.Dir, here)
	}
	var known start
	if r.event.SessionID == "" {
		return here
	}
	_ = r.load(ctx, sessions, "start", &known)
	switch {
	case r.event.Name == abi.SessionEnd:
		_ = sessions.Save(ctx, r.key("start"), nil)
		return cmp.Or(known.Dir, here)
	case r.event.Name == abi.SessionStart && r.event.Source != "compact":
		_ = r.save(ctx, sessions, "start", start{Dir: here})
	case known.Dir == "", known.Guessed && known.Dir != here && caller.Configured(here):
		_ = r.save(ctx, sessions, "start", start{Dir: here, Guessed: true})
	default:
		return known.Dir
	}
	return here
}

// turn is a session's latest prompt, and what has come of it.
type turn struct {
	ID     string `json:"id,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	Blocks int    `json:"blocks,omitempty"`
	// Feedback is a Stop hook's reason, until the host has sent it back as a prompt.
	Feedback string `json:"feedback,omitempty"`
	// Said is the reply at the last attempt to stop, where the host repeats it in the next or has
	// none in its Stop.
	Said string `json:"said,omitempty"`
	// Open holds from the prompt until observers have seen the turn's Stop, and Observed after.
	Open     bool `json:"open,omitempty"`
	Observed bool `json:"observed,omitempty"`
}

// prompt does not hold a failure to remember against the prompt, which hooks have judged all the same.
func (x *exchange) prompt(ctx context.Context) (ruling, error) {
	if x.event.SubagentID != "" { // its prompt starts no turn of the person's
		return x.dispatch(ctx, x.event, x.payload)
	}
	if v, refused := x.afterHalt(ctx); refused {
		return v, nil
	}
	var last turn
	forgot := x.load(ctx, x.Sessions, "turn", &last)
	if feedback := last.Feedback; feedback != "" {
		last.Feedback = ""
		forgot = x.saveTurn(ctx, last)
		switch prompt := strings.TrimSpace(x.event.Prompt); {
		case prompt == feedback:
			return ruling{}.noting(forgot), nil
		case strings.Contains("\n"+prompt+"\n", "\n"+feedback+"\n"):
			// The host may have joined other hooks' reasons to ours, so the count of blocks goes on.
			// A person may have written it too, so it is judged.
			v, err := x.dispatch(ctx, x.event, x.payload)
			return v.noting(forgot), err
		}
	}
	// On the other hosts, an open turn means that this prompt joins it.
	if last.Open && !x.host.reportsInterrupts() {
		forgot = x.observeStop(ctx, &last, x.bareStop(), stop.Interrupted)
	}
	v, err := x.dispatch(ctx, x.event, x.payload)
	if err != nil || v.decision.Stricter(abi.Allow) {
		return v, err
	}
	next := turn{ID: x.event.TurnID, Prompt: x.event.Prompt, Open: true}
	return v.noting(cmp.Or(forgot, x.saveTurn(ctx, next))), nil
}

func (x *exchange) stop(ctx context.Context) (ruling, error) {
	var t turn
	if err := x.load(ctx, x.Sessions, "turn", &t); err != nil {
		return ruling{}, err
	}
	if x.kind.ending != "" {
		if t.Observed {
			return ruling{}, nil
		}
		return ruling{}, x.observeStop(ctx, &t, x.event, x.kind.ending)
	}
	said := t.Said
	// Gemini CLI forgets stop_hook_active after a tool call, and Letta Code has none, so its
	// absence alone does not start the count again.
	if !x.event.StopHookActive && (t.Observed || t.ID != x.event.TurnID) {
		t = turn{ID: x.event.TurnID, Prompt: t.Prompt}
	}
	if t.Prompt == "" || !t.Open && !x.event.StopHookActive {
		t.Prompt = cmp.Or(x.event.UserMessage, t.Prompt)
	}
	whole := x.event.AssistantMessage
	if x.host.accumulates {
		if t.Said != "" {
			x.event.AssistantMessage = strings.TrimPrefix(whole, t.Said+"\n")
		}
		t.Said = whole
	} else if whole == "" {
		x.event.AssistantMessage, t.Said = said, ""
	}
	return x.judgeStop(ctx, &t)
}

// judgeStop asks the hooks about an attempt to end t.
func (x *exchange) judgeStop(ctx context.Context, t *turn) (ruling, error) {
	attempt := t.describe(x.event, stop.EndTurn)
	event, err := x.encode(&attempt, x.payload)
	if err != nil {
		return ruling{}, err
	}
	outcome, fault := x.hooks.Judge(ctx, event)
	outcome.Failed = outcome.Failed || fault != nil
	v, ending := x.stopRuling("the turn", outcome, t.Blocks)
	if ending != "" {
		attempt.Outcome = outcome.ForObservers()
		return v, cmp.Or(fault, x.observeStop(context.WithoutCancel(ctx), t, attempt, ending))
	}
	t.Blocks++
	t.Open = !t.Observed
	if x.host.echoesFeedback {
		t.Feedback = strings.TrimSpace(v.refusal())
	}
	return v, x.saveTurn(ctx, *t)
}

// stopRuling applies the Stop rule to an attempt to end what has been sent back so many times.
func (x *exchange) stopRuling(what string, outcome abi.Outcome, blocks int) (v ruling, ending string) {
	v, ending = rulingOf(outcome), stop.Decide(outcome, blocks, x.MaxStopBlocks)
	switch {
	case ending == "":
		return v, ""
	case ending == stop.HookFailed:
		v.notice = prefix + what + " ends unchecked: " + v.reason
	case ending == stop.CapReached:
		const capped = "%s ends, since Stop hooks have sent it back %d times (max_stop_blocks). They still say: %s"
		v.notice = prefix + fmt.Sprintf(capped, what, blocks, v.reason)
	case v.decision == abi.Ask:
		v.notice = lines(prefix+v.reason, v.notice)
	}
	// Context would make Claude Code go on, outside the cap.
	return ruling{notice: v.notice}, ending
}

func (t *turn) describe(event abi.Event, ending string) abi.Event {
	event.UserMessage, event.TurnID = t.Prompt, cmp.Or(event.TurnID, t.ID)
	stop.Describe(&event, ending, t.Blocks)
	return event
}

// observeStop shows observers the end of t, unless they have seen it: a hook that is not ours
// can send a turn back after we let it end.
func (x *exchange) observeStop(ctx context.Context, t *turn, end abi.Event, ending string) error {
	if t.Observed {
		return nil
	}
	var payload []byte
	if x.event.Name == abi.Stop {
		payload = x.payload
	}
	event, err := x.encode(new(t.describe(end, ending)), payload)
	if err == nil {
		err = x.hooks.Observe(ctx, event)
	}
	if err != nil {
		return err
	}
	t.Open, t.Observed, t.Feedback = false, true, ""
	return x.saveTurn(ctx, *t)
}

// bareStop is the Stop of a turn whose end the host did not report.
func (x *exchange) bareStop() abi.Event {
	e := x.event
	return abi.Event{Name: abi.Stop, Host: e.Host, SessionID: e.SessionID, Cwd: e.Cwd, AgentID: e.AgentID, ConversationID: e.ConversationID}
}

func (x *exchange) sessionEnd(ctx context.Context) (ruling, error) {
	var last turn
	unfinished := x.load(ctx, x.Sessions, "turn", &last)
	if last.Open {
		unfinished = x.observeStop(ctx, &last, x.bareStop(), stop.Interrupted)
	}
	v, err := x.dispatch(ctx, x.event, x.payload)
	_ = cmp.Or(x.Remembered, x.Sessions).Save(ctx, x.key(addedTopic), nil) // a fault shows below
	return v, cmp.Or(err, unfinished, x.Sessions.Save(ctx, x.key("turn"), nil))
}

// digest is a short name for text of any length.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
