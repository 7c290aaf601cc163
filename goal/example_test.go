package goal_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/store"
)

// writer is an agent that adds a line to a file in each turn.
type writer struct{ path, text string }

func (w *writer) Turn(context.Context, string) goal.Turn {
	w.text += "a line\n"
	if err := os.WriteFile(w.path, []byte(w.text), 0o600); err != nil {
		return goal.Turn{Fault: &goal.Fault{Message: err.Error()}}
	}
	return goal.Turn{Reply: "The poem is now:\n" + w.text}
}

func ExampleDriver() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "goal")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	db := store.Lazy(filepath.Join(dir, "agent.db"))
	defer func() { _ = db.Close() }()
	hooks, err := engine.New(ctx, engine.Options{Outbox: db.Outbox()})
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = hooks.Close(ctx) }()

	driver := goal.NewDriver(goal.Options{Store: db, Hooks: hooks, Conversation: "poem", Origin: goal.Origin{Dir: dir}})
	if _, err := driver.Set(ctx, goal.Spec{Text: "Write three lines.", Gates: []string{"test $(wc -l < poem) -eq 3"}}); err != nil {
		log.Panic(err)
	}
	g, err := driver.Run(ctx, &writer{path: filepath.Join(dir, "poem")})
	fmt.Println(g.Status, "after", g.Used.Turns, "turns;", "error:", err)
	// Output: complete after 3 turns; error: <nil>
}
