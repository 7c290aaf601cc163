package main

import (
	"testing"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
)

func TestJudge(t *testing.T) {
	for command, want := range map[string]abi.Decision{
		"rm -rf src":                   abi.Block,
		"git fetch; git reset --hard":  abi.Block,
		"rm notes.txt && go test ./..": abi.Pass,
	} {
		var host guesttest.Host
		verdict, err := host.Run(judge, guesttest.Bash(command))
		if err != nil || verdict.Decision != want {
			t.Errorf("%s: got %s, %v; want %s", command, verdict.Decision, err, want)
		}
	}
}
