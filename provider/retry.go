package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

const (
	defaultAttempts = 5
	firstDelay      = 500 * time.Millisecond
	longestDelay    = 30 * time.Second
	// longestRetryAfter is how long a server may ask us to wait before we give up instead.
	longestRetryAfter = 5 * time.Minute
)

// withRetries calls try until it succeeds, fails for good or has had its attempts. A failed try
// may return a response too, for the tokens that it spent.
func withRetries(ctx context.Context, request Request, attempts int, try func() (*Response, error)) (*Response, error) {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval, delays.Multiplier = firstDelay, longestDelay, 2
	for number := 1; ctx.Err() == nil; number++ {
		attempt := Attempt{Number: number, Max: attempts}
		notify(request.BeforeAttempt, attempt)
		start := time.Now()
		response, err := try()
		attempt.Duration = time.Since(start)
		if response != nil {
			attempt.Usage = response.Usage
		}
		failure, _ := errors.AsType[*Error](err)
		switch {
		case err == nil:
			attempt.Status = 200
		case ctx.Err() != nil:
			attempt.Err = ctx.Err()
		case failure != nil:
			attempt.Status, attempt.Err = failure.Status, failure
			planRetry(&attempt, failure, delays.NextBackOff())
		default:
			attempt.Err = err
		}
		notify(request.AfterAttempt, attempt)
		if err == nil {
			return response, nil
		}
		if !attempt.Retry {
			return nil, attempt.Err
		}
		wait.Sleep(ctx, attempt.Delay)
	}
	return nil, ctx.Err()
}

func planRetry(attempt *Attempt, failure *Error, delay time.Duration) {
	switch {
	case !errors.Is(failure, ErrPassing):
	case failure.retryAfter > longestRetryAfter:
		failure.Message += fmt.Sprintf(" (the server asks for a wait of %s)", failure.retryAfter.Round(time.Second))
	case attempt.Number < attempt.Max:
		attempt.Retry, attempt.Delay = true, delay
		if failure.retryAfter > 0 {
			attempt.Delay = failure.retryAfter
		}
	case attempt.Number > 1:
		failure.Message += fmt.Sprintf(" (%d attempts)", attempt.Number)
	}
}

func notify[T any](callback func(T), value T) {
	if callback != nil {
		callback(value)
	}
}
