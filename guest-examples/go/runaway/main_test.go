package main

import (
	"testing"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
)

// Only the engine can end the spin, so a plain test covers the other path.
func TestOtherCommandsPass(t *testing.T) {
	host := guesttest.Host{Config: `{"trigger": "deploy"}`}
	hook, err := host.Load(setup)
	if err != nil {
		t.Fatal(err)
	}
	verdict, err := host.Run(hook, guesttest.Bash("ls"))
	if err != nil || verdict.Decision != abi.Pass {
		t.Errorf("got %s, %v; want pass", verdict.Decision, err)
	}
}
