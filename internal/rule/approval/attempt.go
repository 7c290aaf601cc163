package approval

import (
	"context"

	"github.com/wasmhooks/wasmhooks/abi"
)

// Attempt is one tool call over all the times that it is judged: before and after a rewrite, at
// PermissionRequest, and for each file of a patch. It uses one allowance for all of them.
type Attempt struct {
	// Entry tells apart two entries in a host's settings, which both get the call.
	Entry string
	// Whole is a digest of a host's call that is judged in several parts.
	Whole func() string
	// Doubt, if set, says why no stored allowance can be believed, or returns nil.
	Doubt func() error
	// Answered is the id of the event whose waiting ask a person has just allowed.
	Answered string

	// Pending has the objections to the parts so far that no allowance covers, and Reasons their words.
	Pending, Reasons []string

	// The rest is the allowance that the attempt has taken, if any.
	Answer     *abi.Answer
	Call       string
	Objections []string
}

// MayTakeAllowance reports whether a stored allowance should be looked for. An attempt that is already
// objected to would only use one up.
func (a *Attempt) MayTakeAllowance() bool {
	if a.Answered != "" {
		return true
	}
	return a.Answer == nil && len(a.Pending) == 0 && (a.Doubt == nil || a.Doubt() == nil)
}

type attemptKey struct{}

// WithAttempt makes the events that are judged under ctx, one after another, parts of attempt.
func WithAttempt(ctx context.Context, attempt *Attempt) context.Context {
	return context.WithValue(ctx, attemptKey{}, attempt)
}

// AttemptOf returns the attempt of ctx, or a new one.
func AttemptOf(ctx context.Context) *Attempt {
	if attempt, ok := ctx.Value(attemptKey{}).(*Attempt); ok {
		return attempt
	}
	return &Attempt{}
}
