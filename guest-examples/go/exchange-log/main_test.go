package main

import (
	"testing"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
)

func TestLogsBothSides(t *testing.T) {
	var host guesttest.Host
	if _, err := host.Run(observe, abi.Event{Name: abi.Stop, UserMessage: "Hello", AssistantMessage: "Hi"}); err != nil {
		t.Fatal(err)
	}
	if len(host.Calls) != 2 || host.Calls[0].Message != "user: Hello" || host.Calls[1].Message != "assistant: Hi" {
		t.Errorf("got %+v", host.Calls)
	}
}
