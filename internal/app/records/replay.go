package records

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/store"
)

// Result says how a replay compares with its record.
type Result string

// The results.
const (
	Same          Result = "same"
	Reworded      Result = "reworded" // only the reason or the context differs
	Changed       Result = "changed"
	NotComparable Result = "not_comparable"
	LeftOut       Result = "left_out" // made by hooks that are not loaded
)

// Comparison is one entry and its replay.
type Comparison struct {
	ID        int64         `json:"id"`
	EventID   string        `json:"event_id"`
	EventName abi.EventName `json:"event_name"`
	Result    Result        `json:"result"`
	// Why goes with NotComparable.
	Why      string       `json:"why,omitempty"`
	Recorded abi.Outcome  `json:"recorded"`
	Replayed *abi.Outcome `json:"replayed,omitempty"`
	// Rebuilt names the hooks whose module is no longer the recorded one.
	Rebuilt []string `json:"rebuilt,omitempty"`
	// Repeated names the hooks that could have effects, and so gave their recorded answer without running.
	Repeated []string     `json:"repeated,omitempty"`
	Entry    *store.Entry `json:"-"`

	// diverged says that a hook made a host call that the record cannot answer.
	diverged bool
}

// Replay runs an entry through the policy, with no outside effects, and compares the verdicts.
func (p *Policy) Replay(ctx context.Context, entry *store.Entry) (*Comparison, error) {
	c := &Comparison{
		ID: entry.ID, EventID: entry.EventID, EventName: entry.EventName,
		Result: NotComparable, Recorded: entry.Outcome, Entry: entry,
	}
	canceled := func(h abi.HookResult) bool { return h.Failure == abi.FailCanceled }
	switch {
	case entry.EventName == PermissionDenied:
		c.Why = "permissions denied the call, so no hook judged it"
	case IsAnswer(&entry.Outcome):
		c.Why = "it is a person's answer, so no hook judged it"
	case entry.Masked:
		c.Why = "secrets in the record were masked"
	case entry.Clipped:
		c.Why = "the record was clipped"
	case slices.ContainsFunc(entry.Outcome.Hooks, canceled):
		c.Why = "the call was interrupted before its hooks had answered"
	case decidedByTheRun(entry):
		c.Why = "an SDK's callback or a hook in Claude Code's settings had a say, and a replay does not load those"
	}
	if c.Why != "" {
		return c, nil
	}
	replayed, err := p.Engine.Replay(ctx, &entry.Record)
	switch {
	case ctx.Err() != nil:
		return c, ctx.Err()
	case errors.Is(err, engine.ErrBadEvent):
		c.Why = err.Error()
		return c, nil
	case err != nil:
		return c, err
	}
	replayed.Mask()
	for _, run := range replayed.Runs {
		rebuilt := func(past engine.Run) bool { return past.Hook.Name == run.Hook.Name && past.Digest != run.Digest }
		if slices.ContainsFunc(entry.Runs, rebuilt) {
			c.Rebuilt = append(c.Rebuilt, run.Hook.Name)
		}
		hasEffects := func(h engine.HookInfo) bool { return h.ID() == run.Hook && (h.Command != nil || h.Func != nil) }
		if slices.ContainsFunc(p.Engine.Hooks(), hasEffects) && !slices.Contains(c.Repeated, run.Hook.Name) {
			c.Repeated = append(c.Repeated, run.Hook.Name)
		}
	}
	switch {
	case replayed.Diverged != "":
		c.Why, c.diverged = replayed.Diverged, true
	case IsDelivery(&entry.Outcome) && len(replayed.Runs) == 0:
		c.Why = fmt.Sprintf("hook %q no longer gets this event", entry.Outcome.Hooks[0].Name)
	default:
		c.Replayed = &replayed.Outcome
		c.Result = compare(Shown(&entry.Outcome), Shown(c.Replayed))
	}
	return c, nil
}

// ofTheRun reports whether a hook's source is one that only the runner loads.
func ofTheRun(source string) bool {
	return strings.HasPrefix(source, "claude-agent-sdk") || filepath.Ext(source) == ".json" && !isLetta(source)
}

func isLetta(file string) bool { return filepath.Base(filepath.Dir(file)) == ".letta" }

func decidedByTheRun(entry *store.Entry) bool {
	for i, run := range entry.Runs {
		failed := i < len(entry.Outcome.Hooks) && entry.Outcome.Hooks[i].Failure != ""
		if ofTheRun(run.Hook.Source) && (failed || !reflect.DeepEqual(run.Verdict, abi.Verdict{})) {
			return true
		}
	}
	return false
}

// IsDelivery reports whether an outcome is that of an observer, and so was not applied.
func IsDelivery(o *abi.Outcome) bool { return len(o.Hooks) == 1 && o.Hooks[0].Observed }

// IsAnswer reports whether an outcome is the log's note of a person's answer, and not an event's.
func IsAnswer(o *abi.Outcome) bool { return o.Answer != nil && len(o.Hooks) == 0 }

// IsEvent reports whether a record is of an event that hooks could get, and not of a denial or an answer.
func IsEvent(r *engine.Record) bool { return r.EventName != PermissionDenied && !IsAnswer(&r.Outcome) }

// Shown returns the outcome that a person wants to see. For a delivery that is the observer's own.
func Shown(o *abi.Outcome) abi.Outcome {
	shown := *o
	if IsDelivery(o) {
		hook := o.Hooks[0]
		shown.Decision, shown.Reason, shown.Failed = hook.Decision, hook.Reason, hook.Failure != ""
		shown.Rule = hook.Rule
	}
	return shown
}

func compare(a, b abi.Outcome) Result {
	sameInput := sortedJSON(a.UpdatedInput) == sortedJSON(b.UpdatedInput)
	sameOutput := reflect.DeepEqual(a.UpdatedOutput, b.UpdatedOutput)
	switch {
	case a.Decision != b.Decision || a.Failed != b.Failed || !sameInput || !sameOutput:
		return Changed
	case a.Reason != b.Reason || a.Context != b.Context:
		return Reworded
	}
	return Same
}

func sortedJSON(raw []byte) string { return gjson.GetBytes(raw, `@pretty:{"sortKeys":true}|@ugly`).Raw }

// MadeUnder reports whether every file whose hooks made an entry is part of a configuration.
func MadeUnder(entry *store.Entry, loaded *config.Config) bool {
	return !slices.ContainsFunc(sources(entry), func(path string) bool {
		return !slices.ContainsFunc(loaded.Files, func(f *config.File) bool { return f.Source() == path && f.Err == nil })
	})
}

// Origin returns the options under which the files that made an entry load again: those of its
// project if they are all there, and else the one file that it had from --config.
func Origin(entry *store.Entry, here config.Options) (config.Options, error) {
	files := sources(entry)
	there := here
	there.File, there.Dir = "", gjson.GetBytes(entry.Event, "cwd").Str
	candidates := []config.Options{here, there}
	// Letta Code's settings load beside a named file.
	for _, named := range slices.DeleteFunc(slices.Clone(files), isLetta) {
		there.File = config.FileOf(named) // it may include the others
		candidates = append(candidates, there)
	}
	for _, candidate := range candidates {
		loaded, _ := config.Load(candidate)
		if MadeUnder(entry, loaded) {
			return candidate, nil
		}
	}
	return here, fmt.Errorf("decision %d was made by the hooks of %q, which do not load here: "+
		"name a policy with --config", entry.ID, files)
}

// sources lists the files whose hooks made an entry.
func sources(entry *store.Entry) []string {
	var files []string
	for _, run := range entry.Runs {
		if filepath.IsAbs(run.Hook.Source) && !ofTheRun(run.Hook.Source) && !slices.Contains(files, run.Hook.Source) {
			files = append(files, run.Hook.Source)
		}
	}
	return files
}
