package goal

import (
	"context"
	"errors"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// Store keeps goals. Package store has one.
type Store interface {
	// Goal returns a conversation's goal. Its version counts its writes, and is zero if there is none.
	Goal(ctx context.Context, conversation string) (data []byte, version int64, err error)
	// SaveGoal stores a goal and adds its events to the outbox, all or nothing. It does nothing
	// unless version is still the stored one.
	SaveGoal(
		ctx context.Context, conversation string, data []byte, version int64, events []engine.Delivery,
	) (saved bool, err error)
	// LeaseGoal takes or renews owner's sole right to drive a goal. A duration of zero gives it up.
	LeaseGoal(ctx context.Context, id, owner string, d time.Duration) (leased bool, err error)
	// GoalLeased reports whether anyone drives a goal.
	GoalLeased(ctx context.Context, id string) (bool, error)
}

// Archive is a [Store] that also keeps what would make a goal large. Package store's is one. With
// any other, a goal has only its last turn on record, and its judges do not see which files changed.
type Archive interface {
	// SaveGoalTurn replaces any record with the same sequence, and may forget the oldest.
	SaveGoalTurn(ctx context.Context, conversation string, sequence int64, data []byte) error
	// GoalTurns returns the records in order.
	GoalTurns(ctx context.Context, conversation string) ([][]byte, error)
	SaveGoalFiles(ctx context.Context, conversation, name string, data []byte) error
	// GoalFiles returns nil for a name that is absent.
	GoalFiles(ctx context.Context, conversation, name string) ([]byte, error)
	DeleteGoalFiles(ctx context.Context, conversation, name string) error
}

// Hooks is the part of an [engine.Engine] that a goal needs.
type Hooks interface {
	Dispatch(ctx context.Context, event []byte) (abi.Outcome, error)
	// Observers returns event for each of its observers, which the goal then queues in its own
	// transaction. Wake follows the commit.
	Observers(event []byte, absent ...engine.HookID) ([]engine.Delivery, error)
	Wake()
	// Secrets lists the values that no prompt, judge or event may hold.
	Secrets(ctx context.Context) []string
}

// Model judges turns. A provider.Completer is one.
type Model interface {
	// Ask returns the whole reply to one message. usage counts even with an error.
	Ask(ctx context.Context, instructions, message string) (reply string, usage abi.Usage, err error)
}

// modelError is the error of a judge or an agent that can tell why its model failed.
type modelError interface {
	error
	Passing() bool
	OutOfQuota() bool
	Unanswered() bool
}

// modelFailed reports whether err is a [modelError] of one kind.
func modelFailed(err error, kind func(modelError) bool) bool {
	failure, ok := errors.AsType[modelError](err)
	return ok && kind(failure)
}

// resetTime returns when the limit that err tells of ends, or zero if it does not say.
func resetTime(err error) time.Time {
	var limited interface{ ResetAt() time.Time }
	if errors.As(err, &limited) {
		return limited.ResetAt()
	}
	return time.Time{}
}
