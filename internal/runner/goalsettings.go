package runner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
)

// goalSettings is what a goal keeps of its run, so that another process can go on in the same way.
type goalSettings struct {
	app.Policy
	Flags KeptOptions `json:"flags,omitzero"`
	// Observers are the hooks that heard of the goal's changes when its run began.
	Observers map[abi.EventName][]engine.HookID `json:"observers,omitempty"`
}

func newGoalSettings(a *app.App, flags KeptOptions) goalSettings {
	models := []*string{&flags.Model, &flags.FallbackModel, &flags.JudgeModel, &flags.EnvModel, &flags.EnvJudgeModel}
	for _, spec := range models {
		if path, isScript := strings.CutPrefix(*spec, "script:"); isScript {
			*spec = "script:" + absolute(path)
		}
	}
	if mode, _ := permit.ParseMode(flags.PermissionMode); !restricts(mode) {
		flags.PermissionMode = ""
	}
	s := goalSettings{Policy: a.Options().Policy, Flags: flags, Observers: map[abi.EventName][]engine.HookID{}}
	for _, hook := range a.Engine().Hooks() {
		for _, name := range hook.Events {
			spec, _ := abi.LookupEvent(string(name))
			if spec.Power == abi.Observed && slices.Contains(spec.Fields, "goal_id") {
				s.Observers[spec.Name] = append(s.Observers[spec.Name], hook.ID())
			}
		}
	}
	return s
}

func (s goalSettings) encode() []byte {
	encoded, _ := json.Marshal(s) // it holds only text and numbers
	return encoded
}

func settingsOf(origin goal.Origin) (s goalSettings, err error) {
	if origin.Settings != nil {
		err = json.Unmarshal(origin.Settings, &s)
	}
	if err != nil {
		return s, fmt.Errorf("the goal's settings are damaged (%w): set it again", err)
	}
	s.Dir = origin.Dir
	return s, nil
}

// cover refuses to let a session with these settings take up a goal that was held to more.
func (s goalSettings) cover(origin goal.Origin) error {
	stored, err := settingsOf(origin)
	if err != nil {
		return err
	}
	var lacks string
	switch {
	case project.Dir(stored.Dir) != project.Dir(s.Dir):
		return fmt.Errorf("the goal was set in %q: resume it from there", stored.Dir)
	case stored.Server != "" && s.Server == "":
		lacks = "--server " + stored.Server
	case stored.ConfigFile != "" && s.ConfigFile == "":
		lacks = "--config " + stored.ConfigFile
	case stored.Flags.DisallowedTools != nil && s.Flags.DisallowedTools == nil:
		lacks = "--disallowedTools"
	case stored.Flags.Tools != nil && s.Flags.Tools == nil:
		lacks = "--tools"
	case stored.Flags.PermissionMode != "" && s.Flags.PermissionMode == "":
		lacks = "--permission-mode " + stored.Flags.PermissionMode
	default:
		return nil
	}
	return fmt.Errorf("the goal runs with %s, and this session does not: pass it, or use agent goal resume", lacks)
}

// GoalPolicy returns the policy that a goal runs under, with given's file and server if it has them.
func GoalPolicy(report goal.Report, given app.Policy) (app.Policy, error) {
	stored, err := settingsOf(report.Origin)
	policy := stored.Policy
	if given.ConfigFile != "" {
		policy.ConfigFile = absolute(given.ConfigFile)
	}
	policy.Server = cmp.Or(given.Server, policy.Server, os.Getenv("AGENT_SERVER"))
	return policy, err
}

// ResumeGoal makes o go on with a goal: in its conversation, and with its flags
// wherever o has none.
func (o *Options) ResumeGoal(report goal.Report) error {
	stored, err := settingsOf(report.Origin)
	if err != nil {
		return err
	}
	if !inThisProject(report.Dir) {
		return fmt.Errorf("the goal was set in %q: resume it from there", report.Dir)
	}
	// A flag that was not given is left out of the JSON, so the stored one stays.
	given, _ := json.Marshal(o.KeptOptions)
	o.KeptOptions = stored.Flags
	o.resuming, o.Continue = true, false
	o.Conversation, o.Agent = report.Conversation(), cmp.Or(o.Agent, report.AgentID)
	for i, dir := range o.AddDirs {
		o.AddDirs[i] = absolute(dir)
	}
	return json.Unmarshal(given, &o.KeptOptions)
}

// absolute leaves path as it is if there is no working directory, which a run then reports.
func absolute(path string) string {
	whole, _ := filepath.Abs(path)
	return cmp.Or(whole, path)
}
