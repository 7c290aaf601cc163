package engine_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
)

// A service embeds the engine with one sandboxed hook and one written in Go.
func Example() {
	ctx := context.Background()
	policy, err := os.ReadFile("testdata/no-writes.wasm")
	if err != nil {
		log.Fatal(err)
	}
	tools := []abi.EventName{abi.PreToolUse}
	hooks, err := engine.New(ctx, engine.Options{Hooks: []engine.Hook{
		{Name: "no-writes", Wasm: policy, Events: tools, Matcher: "Write|Edit"},
		{Name: "no-sudo", Events: tools, Func: func(_ context.Context, event []byte) (abi.Verdict, error) {
			if bytes.Contains(event, []byte("sudo")) {
				return abi.Verdict{Decision: abi.Ask, Reason: "this needs root"}, nil
			}
			return abi.Verdict{}, nil
		}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = hooks.Close(ctx) }()

	for _, event := range []string{
		`{"hook_event_name":"PreToolUse","tool_name":"Write","tool_input":{"file_path":"a.txt","content":""}}`,
		`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"sudo make install"}}`,
	} {
		outcome, _ := hooks.Dispatch(ctx, []byte(event)) // an error comes with an outcome that blocks
		fmt.Println(outcome.Decision+":", outcome.Reason)
	}
	// Output:
	// block: this session is read-only
	// ask: this needs root
}
