package main

import (
	"testing"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
)

func TestTheChecklistDecides(t *testing.T) {
	var host guesttest.Host
	hook, err := host.Load(setup)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		tasks    string
		criteria []string
		want     abi.Decision
	}{
		{"# Tasks", nil, abi.Pass},
		{"- [x] parser\r\n  1. [ ] docs\r\n", nil, abi.Block},
		{"- [x] parser\n* [X] docs", nil, abi.Allow},
		{"- [x] parser", []string{"it is fast"}, abi.Pass},
	} {
		host.Files = map[string]string{"TASKS.md": step.tasks}
		verdict, err := host.Run(hook, abi.Event{Name: abi.GoalEvaluate, Criteria: step.criteria})
		if err != nil || verdict.Decision != step.want {
			t.Errorf("%q: got %s, %v; want %s", step.tasks, verdict.Decision, err, step.want)
		}
	}
}
