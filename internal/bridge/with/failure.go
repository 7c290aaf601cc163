package with

import (
	"errors"
	"fmt"
	"time"

	"github.com/wasmhooks/wasmhooks/headless"
)

var (
	errNoResult = errors.New("ended without a result")
	// errNoSession says that the program no longer has the session that it was to resume.
	errNoSession = errors.New("its session is gone")
)

// modelError is a failure of the program's model, in the form that a goal tells apart.
type modelError struct {
	message        string
	passing, quota bool
	resetAt        time.Time
}

func (e *modelError) Error() string      { return e.message }
func (e *modelError) Passing() bool      { return e.passing }
func (e *modelError) OutOfQuota() bool   { return e.quota }
func (e *modelError) Unanswered() bool   { return false }
func (e *modelError) ResetAt() time.Time { return e.resetAt }

func (e *modelError) failure() error { return &headless.Failure{Reason: headless.APIError, Err: e} }

// failed returns an error that ends a turn for a reason.
func failed(reason headless.StopReason, format string, args ...any) error {
	return &headless.Failure{Reason: reason, Err: fmt.Errorf(format, args...)}
}

func passingStatus(status int) bool { return status == 408 || status == 429 || status >= 500 }
