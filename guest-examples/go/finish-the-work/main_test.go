package main

import (
	"testing"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
)

func TestStopWaitsForTheFile(t *testing.T) {
	host := guesttest.Host{Config: `{"file": "NOTES.md", "contains": "## Summary"}`}
	hook, err := host.Load(setup)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		files map[string]string
		want  abi.Decision
	}{
		{nil, abi.Block},
		{map[string]string{"NOTES.md": "# Notes"}, abi.Block},
		{map[string]string{"NOTES.md": "# Notes\n## Summary"}, abi.Pass},
	} {
		host.Files = step.files
		verdict, err := host.Run(hook, abi.Event{Name: abi.Stop})
		if err != nil || verdict.Decision != step.want {
			t.Errorf("%q: got %s, %v; want %s", step.files, verdict.Decision, err, step.want)
		}
	}
}

func TestFileIsRequired(t *testing.T) {
	var host guesttest.Host
	if _, err := host.Load(setup); err == nil {
		t.Error("a hook with no file loaded")
	}
}
