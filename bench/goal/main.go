// Goal times the machine's own cost per turn: early and late in one goal, and in projects of two
// sizes. The agent, the judge and the observer do next to nothing, so what is left is the driver,
// the engine and the store.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	turns = 10_100
	// window is how many turns each median covers.
	window = 99
)

type agent struct {
	last  time.Time
	costs []time.Duration
}

func (a *agent) Turn(context.Context, string) goal.Turn {
	a.costs = append(a.costs, time.Since(a.last))
	a.last = time.Now()
	return goal.Turn{Reply: fmt.Sprint("turn ", len(a.costs))}
}

func main() {
	dir, err := os.MkdirTemp("", "bench-goal")
	if err == nil {
		err = measure(context.Background(), dir)
		_ = os.RemoveAll(dir)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func measure(ctx context.Context, dir string) error {
	db := store.Lazy(filepath.Join(dir, "agent.db"))
	defer func() { _ = db.Close() }()
	notDone := func(context.Context, []byte) (abi.Verdict, error) { return abi.Verdict{Decision: abi.Block}, nil }
	// Deliveries are held, as if the receiver were down, so the outbox grows all the while.
	hooks, err := engine.New(ctx, engine.Options{
		Outbox: db.Outbox(), Recorder: db, HoldDeliveries: true,
		Hooks: []engine.Hook{
			{Name: "both", Events: []abi.EventName{abi.GoalEvaluate, abi.GoalProgress}, Func: notDone},
		},
	})
	if err != nil {
		return err
	}
	defer func() { _ = hooks.Close(ctx) }()
	driver := goal.NewDriver(goal.Options{Store: db, Hooks: hooks, Conversation: "bench"})
	if _, err := driver.Set(ctx, goal.Spec{Text: "never met", Budget: goal.Budget{Turns: turns}}); err != nil {
		return err
	}
	var a agent
	if g, err := driver.Run(ctx, &a); g.TotalTurns != turns {
		return fmt.Errorf("the goal stopped in turn %d: %w", g.TotalTurns, err)
	}
	median := func(from int) time.Duration {
		return slices.Sorted(slices.Values(a.costs[from : from+window]))[window/2]
	}
	for _, from := range []int{10, 1000, 10_000} {
		fmt.Printf("from turn %6d: %4d µs a turn, %.2f of turn 10\n",
			from, median(from).Microseconds(), float64(median(from))/float64(median(10)))
	}
	for _, files := range []int{10_000, 100_000} {
		if err := measureProject(ctx, goal.Options{Store: db, Hooks: hooks}, dir, files); err != nil {
			return err
		}
	}
	return nil
}
