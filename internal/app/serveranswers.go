package app

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app/remote"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	// questionTime is how long a block waits for the servers that have seen its call blocked before. It
	// then stands.
	questionTime = 2 * time.Second
	// askEvery is how often the servers are asked while an ask waits, and askTime how long each time.
	askEvery = 500 * time.Millisecond
	askTime  = 10 * time.Second
)

// lift is for [engine.Options]. An answer on this machine comes before a server's.
func (r *recorder) lift(ctx context.Context, record *engine.Record) *abi.Answer {
	database := r.app.store
	mayAsk := len(r.destinations) > 0 && approval.AttemptOf(ctx).MayTakeAllowance()
	if answer := database.Lift(ctx, record); answer != nil || record.Call == "" || !mayAsk {
		return answer
	}
	answer := r.ask(ctx, record, remote.Question{Call: record.Call}, questionTime)
	if answer == nil || answer.Decision != abi.Allow || database.FlushLog(ctx) != nil {
		return nil
	}
	// What is lifted is what this machine's own record of that block says. Without one, the block stands.
	block, _ := database.FindCall(ctx, "", answer.EventID, record.Call)
	if block == nil || !r.accept(ctx, &block.Record, answer) {
		return nil
	}
	return database.Lift(ctx, record)
}

// ask returns the first answer of any server that has the call, and may lift what record objects to. One
// that is away has none, and holds up no other.
func (r *recorder) ask(
	ctx context.Context, record *engine.Record, question remote.Question, limit time.Duration,
) *abi.Answer {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	asked := slices.DeleteFunc(slices.Clone(r.destinations), func(to *destination) bool {
		return !r.mayAnswer(to, record) || !r.app.store.WasDelivered(ctx, to.Server, question.Call)
	})
	answers := make(chan *abi.Answer, len(asked))
	for _, to := range asked {
		go func() {
			var answer *abi.Answer
			if server, err := r.client(to); err == nil {
				answer, _ = server.Ask(ctx, question) // the queue of reports tells of the failure
			}
			answers <- answer
		}()
	}
	for range asked {
		if answer := <-answers; answer != nil {
			return answer
		}
	}
	return nil
}

// accept stores a server's answer to a record of this machine's log.
func (r *recorder) accept(ctx context.Context, record *engine.Record, answer *abi.Answer) bool {
	const maxName = 200
	own := abi.Answer{Decision: answer.Decision, By: clip.Head(termtext.Line(answer.By), maxName), Via: store.ViaServer}
	_, err := r.app.store.Answer(ctx, record, own)
	if err != nil {
		r.app.options.Warn("the server's answer cannot be applied: " + err.Error())
	}
	return err == nil
}

// followAsk offers a waiting ask, which is a record from the log, to the servers that it was reported to,
// until one has an answer or ctx ends.
func (a *App) followAsk(ctx context.Context, record *engine.Record, until time.Time) {
	r, lasting := a.latest().recorder, context.WithoutCancel(ctx)
	if len(r.destinations) == 0 {
		return
	}
	question := remote.Question{Call: record.Call, EventID: record.EventID}
	for ctx.Err() == nil {
		question.WaitSeconds = max(int64(math.Ceil(time.Until(until).Seconds())), 1)
		if answer := r.ask(ctx, record, question, askTime); answer != nil {
			r.accept(lasting, record, answer)
			return
		}
		wait.Sleep(ctx, askEvery)
	}
	// The call need not wait for this. If it is lost, the server lists the ask until its time is up.
	question.WaitSeconds = 0
	a.farewells.Go(func() { r.ask(lasting, record, question, questionTime) })
}
