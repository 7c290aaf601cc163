package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest/guesttest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/hooktest"
)

var (
	everyEvent = []abi.EventName{abi.PostToolUse, abi.PostToolUseFailure, abi.Stop}
	stop       = abi.Event{Name: abi.Stop, SessionID: "s"}
)

func after(tool, path string) abi.Event {
	return abi.Event{Name: abi.PostToolUse, SessionID: "s", ToolName: tool, ProjectDir: "/p", RealPath: path}
}

func runs(host *guesttest.Host) (names string) {
	for _, call := range host.Calls {
		names += call.Name
	}
	host.Calls = nil
	return names
}

func TestTestsRunBeforeAStop(t *testing.T) {
	host := &guesttest.Host{
		Self: abi.Self{Events: everyEvent, Grant: abi.Grants{Run: []string{"tests"}, State: true}},
		Runs: map[string]abi.RunResult{"tests": {Exit: 1, Stdout: strings.Repeat("é", 50_000), Stderr: "FAIL TestA"}},
	}
	judge := hooktest.Load(t, host, Setup)
	verdict := judge(stop)
	hooktest.Blocks(t, verdict, "FAIL TestA", "failing")
	assert.Less(t, len(verdict.Reason), 8300)
	assert.NotContains(t, verdict.Reason, "\uFFFD")

	host.Runs["tests"] = abi.RunResult{Stdout: "ok"}
	hooktest.Blocks(t, judge(stop), "", "passing")
	assert.Equal(t, "teststests", runs(host))
	judge(stop)
	assert.Empty(t, runs(host), "no tool has run since they passed")
	for _, name := range everyEvent[:2] {
		judge(abi.Event{Name: name, SessionID: "s", ToolName: "Bash"})
		judge(stop)
		assert.Equal(t, "tests", runs(host), name)
	}

	other := abi.Event{Name: abi.Stop, SessionID: "other"}
	host.Errors = map[abi.Op]string{abi.OpRun: "run timed out"}
	hooktest.Blocks(t, judge(other), "timed out", "hanging")
	host.Errors[abi.OpRun] = "go: not found"
	hook, _ := hooktest.Try(host, Setup)
	_, err := host.Run(hook, other)
	assert.ErrorContains(t, err, "could not run: go: not found")
}

func TestNothingIsSkippedUnlessEveryToolIsSeen(t *testing.T) {
	grant := abi.Grants{Run: []string{"t"}, State: true}
	for _, self := range []abi.Self{
		{Events: []abi.EventName{abi.Stop}, Grant: grant},
		{Events: everyEvent, Matcher: "Write", Grant: grant},
		{Events: everyEvent, Grant: abi.Grants{Run: grant.Run}},
	} {
		host := &guesttest.Host{Self: self, Runs: map[string]abi.RunResult{"t": {}}}
		judge := hooktest.Load(t, host, Setup)
		judge(stop)
		judge(stop)
		assert.Equal(t, "tt", runs(host))
	}
}

func TestProblemsAfterAnEditAreContext(t *testing.T) {
	host := &guesttest.Host{
		Config: `{"output_is_problem": true}`,
		Self:   abi.Self{Events: everyEvent, FileRuns: []string{"fmt"}, Grant: abi.Grants{Run: []string{"fmt", "tests"}}},
		Runs:   map[string]abi.RunResult{"fmt": {Stdout: "a.go"}, "tests": {}},
	}
	judge := hooktest.Load(t, host, Setup)
	verdict := judge(after("Edit", "/p/a.go"))
	assert.Equal(t, abi.Pass, verdict.Decision)
	assert.Contains(t, verdict.Context, "\"fmt\" found problems:\na.go")
	judge(after("Read", "/p/a.go"))
	judge(after("Write", "/elsewhere/a.go"))
	judge(stop)
	assert.Equal(t, "fmttests", runs(host))
}

func TestBadConfig(t *testing.T) {
	hooktest.Refuses(t, Setup, abi.Self{}, map[string]string{"{}": `add run = { tests = ["go", "test", "./..."] } under [hook.grant]`})
	hooktest.Refuses(t, Setup, abi.Self{Events: []abi.EventName{abi.Stop}, Grant: abi.Grants{Run: []string{"a"}}}, map[string]string{
		`{"after_edit": ["b"]}`: "add run.b =", `{"after_edit": ["a"]}`: `add "PostToolUse"`, `{"max_output": 0}`: "config.max_output",
	})
}
