// Package check is builtin:check, which runs granted commands after an edit or before a stop.
package check

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/abi/guest"
	"github.com/wasmhooks/wasmhooks/hooks/internal/kit"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
)

type config struct {
	AfterEdit       []string `json:"after_edit"`
	OutputIsProblem bool     `json:"output_is_problem"`
	MaxOutput       int      `json:"max_output"`
}

type check struct {
	config
	self       abi.Self
	beforeStop []string
	// remembers says that the hook sees every tool call and has state, and so can skip a run.
	remembers bool
}

// Setup checks the configuration and returns the hook.
func Setup(self abi.Self) (guest.Hook, error) {
	c := &check{config: config{MaxOutput: 8000}, self: self}
	if err := guest.Config(&c.config); err != nil {
		return nil, err
	}
	if len(self.Grant.Run) == 0 {
		return nil, kit.MissingGrant("there is no command to run", `run = { tests = ["go", "test", "./..."] }`)
	}
	if err := kit.Granted(self, "after_edit", c.AfterEdit); err != nil {
		return nil, err
	}
	if c.MaxOutput < 1 {
		return nil, errors.New("config.max_output: want a number of bytes above 0")
	}
	gets := func(name abi.EventName) bool { return slices.Contains(self.Events, name) }
	for _, name := range slices.Sorted(slices.Values(self.Grant.Run)) {
		switch {
		case slices.Contains(c.AfterEdit, name):
		case slices.Contains(self.FileRuns, name) || !gets(abi.Stop):
			c.AfterEdit = append(c.AfterEdit, name)
		default:
			c.beforeStop = append(c.beforeStop, name)
		}
	}
	if len(c.AfterEdit) > 0 && !gets(abi.PostToolUse) {
		return nil, fmt.Errorf(`%q would never run, since it follows edits: add "PostToolUse" to the hook's events`,
			c.AfterEdit[0])
	}
	c.remembers = len(c.beforeStop) > 0 && self.Grant.State && self.Matcher == "" &&
		(gets(abi.PreToolUse) || gets(abi.PostToolUse) && gets(abi.PostToolUseFailure))
	return c.handle, nil
}

func (c *check) handle(e *guest.Event) (guest.Verdict, error) {
	passed := "passed/" + e.SessionID()
	if e.Name() == abi.Stop {
		return c.stop(passed)
	}
	if c.remembers {
		if err := guest.Set(passed, nil, 0); err != nil {
			return guest.Pass(), err
		}
	}
	if e.Name() == abi.PostToolUse && (c.self.Matcher != "" || kit.Edits(e.ToolName())) {
		return c.edited(e), nil
	}
	return guest.Pass(), nil
}

func (c *check) stop(passed string) (guest.Verdict, error) {
	if c.remembers {
		if still, err := guest.Get(passed); err != nil || still.Bool() {
			return guest.Pass(), err
		}
	}
	for _, name := range c.beforeStop {
		problem, err := c.run(name)
		if err != nil {
			return guest.Pass(), err
		}
		if problem != "" {
			return guest.Block(problem + "\n\nFix the cause before you finish. Do not weaken or skip the check."), nil
		}
	}
	if c.remembers {
		return guest.Pass(), guest.Set(passed, true, 24*time.Hour)
	}
	return guest.Pass(), nil
}

// edited never fails or blocks, because the model must still learn that its edit was made.
func (c *check) edited(e *guest.Event) guest.Verdict {
	_, inside := kit.InProject(e, e.RealPath())
	var problems []string
	for _, name := range c.AfterEdit {
		if slices.Contains(c.self.FileRuns, name) && (e.RealPath() == "" || !inside && e.ProjectDir() != "") {
			continue
		}
		problem, err := c.run(name)
		if err != nil {
			guest.Log(err.Error())
			problems = append(problems, err.Error()+". Tell the user.")
		} else if problem != "" {
			problems = append(problems, problem+"\n\nFix this before you go on.")
		}
	}
	return guest.AddContext(strings.Join(problems, "\n\n"))
}

// run returns a problem that the model can fix, or an error that it cannot.
func (c *check) run(name string) (problem string, err error) {
	result, err := guest.Run(name)
	if err != nil {
		if strings.Contains(err.Error(), "timed out") {
			return fmt.Sprintf("The check %q timed out. Look for something that hangs or has become slow.", name), nil
		}
		return "", fmt.Errorf("the check %q could not run: %w", name, err)
	}
	output := clip.Ends(kit.Output(result), c.MaxOutput)
	switch {
	case result.Exit != 0:
		return fmt.Sprintf("The check %q failed with exit status %d:\n%s", name, result.Exit, output), nil
	case c.OutputIsProblem && output != "":
		return fmt.Sprintf("The check %q found problems:\n%s", name, output), nil
	}
	return "", nil
}
