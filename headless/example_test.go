package headless_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
)

func ExampleStopRule() {
	ctx := context.Background()
	hooks, err := engine.New(ctx, engine.Options{Hooks: []engine.Hook{{
		Name: "tests", Events: []abi.EventName{abi.Stop},
		Func: func(context.Context, []byte) (abi.Verdict, error) {
			return abi.Verdict{Decision: abi.Block, Reason: "Run the tests."}, nil
		},
	}}})
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = hooks.Close(ctx) }()

	rule := headless.StopRule{Hooks: hooks, MaxBlocks: 2}
	for input := "Fix the bug."; input != ""; {
		fmt.Println("the model works on:", input)
		input, err = rule.Try(ctx, abi.Event{SessionID: "s1", AssistantMessage: "Done."})
	}
	fmt.Println(err)
	// Output:
	// the model works on: Fix the bug.
	// the model works on: Run the tests.
	// the model works on: Run the tests.
	// the turn was sent back 2 times, which is max_stop_blocks, and its end was blocked by hook tests: Run the tests.
}
