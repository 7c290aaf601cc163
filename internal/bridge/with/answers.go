package with

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
	"github.com/wasmhooks/wasmhooks/store"
)

// logPoll is how often the log is read for calls that a person can let through.
const logPoll = 250 * time.Millisecond

// objections tells the person of the program's calls that wait or can be allowed. Another process judges
// those, so it reads them from the log.
type objections struct {
	*agent
	// last is the newest entry that has been read.
	last int64
	// asks are those that have not begun to wait.
	asks []store.Entry
}

func (a *agent) followObjections(ctx context.Context) (stop func()) {
	o := &objections{agent: a}
	if newest, _ := a.app.Store().Decisions(ctx, store.Filter{Limit: 1}); len(newest) > 0 {
		o.last = newest[0].ID
	}
	following, cancel := context.WithCancel(ctx)
	var done sync.WaitGroup
	done.Go(func() {
		for more := true; more; {
			more = wait.Sleep(following, logPoll)
			o.look(context.WithoutCancel(ctx))
		}
	})
	return func() {
		cancel()
		done.Wait()
	}
}

// look leaves a fault of the database to the turn, which needs it too.
func (o *objections) look(ctx context.Context) {
	db := o.app.Store()
	entries, _ := db.Decisions(ctx, store.Filter{After: o.last, Oldest: true, Conversation: o.driver.Conversation})
	for _, entry := range entries {
		o.last = entry.ID
		switch outcome := &entry.Outcome; {
		case outcome.AllowID == "" || entry.ToolName == "":
		case outcome.Decision == abi.Ask && o.kept.AskTimeout > 0:
			o.asks = append(o.asks, entry)
		default:
			o.console.Warn("a hook blocked a call of " + entry.ToolName + ". " + approval.ForPerson(outcome.AllowID))
		}
	}
	asks := o.asks
	o.asks = nil
	for _, entry := range asks {
		switch now, _ := db.Approval(ctx, "", entry.EventID); now.State {
		case "":
			o.asks = append(o.asks, entry)
		case store.ApprovalWaiting:
			input := gjson.GetBytes(entry.Event, "tool_input").Raw
			subject := cmp.Or(derive.Subject(entry.ToolName, []byte(input)), input)
			o.console.Warn(app.WaitNotice(entry.ToolName, subject, entry.Outcome.Reason, entry.Outcome.AllowID,
				now.Expires))
		default:
		}
	}
}
