package bridge

import (
	"context"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

// waitsVariable says that a goal has lent the host an entry whose asks wait for a person. The host
// would give up on an installed entry long before that.
const waitsVariable = "AGENT_GOAL_WAITS"

const (
	// askMargin is left of the entry's timeout for judging an allowed call again.
	askMargin = 5 * time.Second
	// claimWait is how long an installed entry looks for the claim of the lent one, which starts beside it.
	claimWait = 3 * time.Second
)

// canWaitAt lists the events at which a host holds a call until its hooks have answered.
func canWaitAt(event abi.EventName) bool {
	return event == abi.PreToolUse || event == abi.PermissionRequest
}

// askTimeout is how long an ask can wait for a person, which may be no time at all.
func (x *exchange) askTimeout(ctx context.Context) time.Duration {
	if x.Machine == nil || x.Ask == nil || !canWaitAt(x.event.Name) {
		return 0
	}
	if deadline, bounded := ctx.Deadline(); bounded {
		return min(x.Machine.Entry.AskTimeout, time.Until(deadline)-askMargin)
	}
	return x.Machine.Entry.AskTimeout
}

// leftToWaitingEntry reports whether the lent entry has claimed this very payload, for the same hooks.
// The variable alone proves nothing, since a host that the agent starts inherits it.
func (x *exchange) leftToWaitingEntry(ctx context.Context) bool {
	if x.getenv(waitsVariable) == "" || x.Machine.Config == nil || !canWaitAt(x.event.Name) {
		return false
	}
	key := "claim/" + x.question()
	if x.Machine.Entry.AskTimeout > 0 {
		now, _ := time.Now().MarshalText()
		_ = x.Sessions.Save(ctx, key, now) // without it, both entries judge
		return false
	}
	looking, cancel := context.WithTimeout(ctx, claimWait)
	defer cancel()
	for {
		var claimed time.Time
		stored, _ := x.Sessions.Load(looking, key)
		if claimed.UnmarshalText(stored) == nil && time.Since(claimed).Abs() < answerLife {
			return true
		}
		if !wait.Sleep(looking, 5*time.Millisecond) {
			return false
		}
	}
}
