package app

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	// answerPoll is how often a waiting ask looks for its answer.
	answerPoll = 100 * time.Millisecond
	// redeliverEvery is how often a waiting ask tries a receiver that is away.
	redeliverEvery = 2 * time.Second
	// endWait bounds the note that nobody answered, which an interrupt must not wait long for.
	endWait = 2 * time.Second
)

// Question is an event that hooks have asked about.
type Question struct {
	Event   abi.Event
	Outcome abi.Outcome
	// Hooks gave the outcome.
	Hooks   engine.Dispatcher
	Timeout time.Duration
	// Tell, if set, shows the person a line.
	Tell func(string)
}

// Ask waits for a person's answer, if the outcome is an ask that one can lift. The hooks then judge an
// allowed call again, since the world may have changed meanwhile. Anything else is a block.
func (a *App) Ask(ctx context.Context, q Question) abi.Outcome {
	attempt := approval.AttemptOf(ctx)
	ctx = approval.WithAttempt(ctx, attempt)
	for q.Outcome.Decision == abi.Ask && q.Outcome.AllowID != "" {
		answer, err := a.await(ctx, &q)
		if err != nil || answer.Decision != abi.Allow {
			return unanswered(q.Outcome, answer, err)
		}
		attempt.Answered = answer.EventID
		event, err := q.Event.MarshalJSON()
		if err != nil {
			return engine.Refusal(err)
		}
		q.Outcome, _ = q.Hooks.Judge(ctx, event) // an error comes with an outcome that blocks
	}
	return q.Outcome
}

// unanswered turns an ask into a block.
func unanswered(outcome abi.Outcome, answer *abi.Answer, err error) abi.Outcome {
	why := "Nobody answered in time."
	switch {
	case err != nil:
		why, outcome.AllowID = "Nobody could be asked: "+err.Error(), ""
	case answer.By != "":
		why, outcome.AllowID = "The user was asked, and denied it.", ""
	}
	outcome.Decision, outcome.Reason, outcome.UpdatedInput = abi.Block, outcome.Reason+"\n"+why, nil
	return outcome
}

func (a *App) await(ctx context.Context, q *Question) (*abi.Answer, error) {
	// Only a command that runs meanwhile could write the answer.
	if confine.Running() {
		if err := a.DoubtAnswers(); err != nil {
			return nil, err
		}
	}
	until := time.Now().Add(q.Timeout)
	record, err := a.beginWait(ctx, q.Outcome.AllowID, until)
	if err != nil {
		return nil, err
	}
	a.announce(ctx, q, until)

	waiting, stop := context.WithDeadline(ctx, until)
	var following sync.WaitGroup
	following.Go(func() { a.followAsk(waiting, record, until) })
	if a.options.HoldDeliveries {
		following.Go(func() { a.deliverMeanwhile(waiting) })
	}
	var now store.Approval
	for now.Answer == nil && wait.Sleep(waiting, answerPoll) {
		now, _ = a.store.Approval(waiting, "", record.EventID) // a fault may pass, and shows below if it does not
	}
	stop()
	following.Wait()
	if now.Answer != nil {
		return now.Answer, nil
	}

	why := "timeout"
	if ctx.Err() != nil {
		why = "interrupt"
	}
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), endWait)
	defer cancel()
	if err := a.store.EndWait(ending, record, why); err != nil {
		return nil, err
	}
	now, err = a.store.Approval(ending, "", record.EventID)
	return cmp.Or(now.Answer, &abi.Answer{Decision: abi.Block}), err
}

// deliverMeanwhile sends what is held until ctx ends: who could answer may learn of the ask in no other way.
func (a *App) deliverMeanwhile(ctx context.Context) {
	for more := true; more; more = wait.Sleep(ctx, redeliverEvery) {
		_, _ = a.Engine().Flush(ctx) // what fails stays in the outbox
	}
}

func (a *App) beginWait(ctx context.Context, id string, until time.Time) (*engine.Record, error) {
	if err := a.store.FlushLog(ctx); err != nil {
		return nil, err
	}
	found, err := a.store.Decisions(ctx, store.Filter{ShortID: id, Applied: true, Limit: 1})
	if len(found) == 0 {
		return nil, cmp.Or(err, errors.New("the call is not in the log"))
	}
	return &found[0].Record, a.store.BeginWait(ctx, &found[0].Record, until, true)
}

// announce tells the person and the observers that a call waits.
func (a *App) announce(ctx context.Context, q *Question, until time.Time) {
	notification, id := q.Event, q.Outcome.AllowID
	what := cmp.Or(derive.Subject(q.Event.ToolName, q.Event.ToolInput), string(q.Event.ToolInput), q.Event.Prompt)
	mask := a.Masker().Text
	notification.Name, notification.NotificationType = abi.Notification, "permission_prompt"
	notification.Message = WaitNotice(notification.ToolName, mask(what), mask(q.Outcome.Reason), id, until)
	notification.Prompt, notification.HostEvent = "", nil
	notification.Extra = map[string]json.RawMessage{"allow_id": json.RawMessage(`"` + id + `"`)}
	event, err := notification.MarshalJSON()
	if err == nil {
		err = q.Hooks.Observe(ctx, a.Masker().JSON(event))
	}
	if err != nil && ctx.Err() == nil {
		a.options.Warn("observers did not get Notification: " + err.Error())
	}
	if q.Tell != nil {
		q.Tell(notification.Message)
	}
}

// WaitNotice says on one line that a call waits for a person. Its arguments are masked.
func WaitNotice(tool, subject, reason, id string, until time.Time) string {
	return fmt.Sprintf("%s %q waits up to %s for approval (%s). %s", cmp.Or(tool, "The prompt"), clip.Line(subject, 200),
		time.Until(until).Round(time.Second), clip.Line(reason, 200), approval.WhileWaiting(id))
}

// DoubtAnswers fails if this process's confined agent could have written an answer itself.
func (a *App) DoubtAnswers() error {
	if !a.worked.Load() {
		return nil
	}
	database := project.Resolve("", filepath.Join(a.dataDir, "agent.db"))
	if !a.Sandbox().Plan(a.options.Environ).Exposes(database) {
		return nil
	}
	return fmt.Errorf("the agent's commands can change %s, so no answer in it counts once they have run: "+
		"move AGENT_HOME out of the temporary folder and the sandbox's write list", database)
}

// CheckPerson fails in a process that an agent's command has started, as far as that can be told.
func CheckPerson(getenv func(string) string) error {
	if confine.Inside() || getenv(convkey.Variable) != "" {
		return errors.New("an agent's command cannot answer in a person's place: run this in a terminal of your own")
	}
	return nil
}
