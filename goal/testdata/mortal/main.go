// Mortal works through goals until it is killed. Each goal pauses twice on its budget and is met
// in its seventh turn.
//
//	mortal DIR STEPS MICROS   dies by SIGKILL that long after that many steps
//	mortal DIR                finishes the goal at hand, and delivers its events
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/store"
)

var stepsLeft, micros atomic.Int64

func step() {
	if stepsLeft.Add(-1) != 0 {
		return
	}
	go func() {
		// A timer is too coarse to land inside a transaction.
		for began := time.Now(); time.Since(began).Microseconds() < micros.Load(); {
		}
		_ = must(os.FindProcess(os.Getpid())).Kill()
	}()
}

type agent struct{ store *store.Store }

func (a agent) Turn(ctx context.Context, _ string) goal.Turn {
	step()
	return goal.Turn{Reply: fmt.Sprint("turn ", must(goal.Load(ctx, a.store, "chat")).TotalTurns+1)}
}

func main() {
	ctx, dir, doomed := context.Background(), os.Args[1], len(os.Args) > 2
	if doomed {
		stepsLeft.Store(must(strconv.ParseInt(os.Args[2], 10, 64)))
		micros.Store(must(strconv.ParseInt(os.Args[3], 10, 64)))
	}
	step()
	db := must(store.Open(ctx, filepath.Join(dir, "agent.db")))
	heard := must(os.OpenFile(filepath.Join(dir, "heard"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	hooks := must(engine.New(ctx, engine.Options{Outbox: db.Outbox(), Hooks: []engine.Hook{{
		Name:   "observer",
		Events: []abi.EventName{"on_goal_set", "on_goal_pause", "on_goal_resume", "on_goal_complete", abi.GoalProgress, abi.GoalClear},
		Func: func(_ context.Context, event []byte) (abi.Verdict, error) {
			step()
			_, err := fmt.Fprintf(heard, "\n%s", event)
			return abi.Verdict{}, err
		},
	}, {
		Name: "judge", Events: []abi.EventName{abi.GoalEvaluate}, Grant: engine.Grant{Approve: true},
		Func: func(ctx context.Context, _ []byte) (abi.Verdict, error) {
			step()
			turn := must(goal.Load(ctx, db, "chat")).TotalTurns + 1
			if turn < 7 {
				return abi.Verdict{Decision: abi.Block, Reason: strconv.Itoa(turn)}, nil
			}
			return abi.Verdict{Decision: abi.Allow, Reason: strconv.Itoa(turn)}, nil
		},
	}}}))
	driver := goal.NewDriver(goal.Options{Store: db, Hooks: hooks, Conversation: "chat", Stamp: func(*abi.Event) { step() }})
	for {
		g := must(goal.Load(ctx, db, "chat"))
		switch number, _ := strconv.Atoi(g.Text); {
		case g.Status.Open():
			must(driver.Resume(ctx, goal.Resume{}))
		case doomed:
			must(driver.Set(ctx, goal.Spec{Text: strconv.Itoa(number + 1), Budget: goal.Budget{Turns: 3}}))
		default:
			fmt.Print(number, " ", must(hooks.Flush(ctx)))
			return
		}
		_, err := driver.Run(ctx, agent{db})
		if _, unmet := errors.AsType[*goal.Unmet](err); err != nil && !unmet {
			log.Fatal(err)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
