package with

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/runner"
	"github.com/wasmhooks/wasmhooks/internal/runner/terminal"
	"github.com/wasmhooks/wasmhooks/provider"
)

// Options describes a run.
type Options struct {
	// Options gives the conversation, the agent, and the models of our judge and our hooks.
	runner.Options
	// Program is the value of --with. A resumed goal needs none.
	Program string
	// Args go to the program.
	Args []string
	// Stored is what a goal that is being resumed has kept, from [runner.GoalWith].
	Stored json.RawMessage
	// Reset forgets the flags in Stored.
	Reset bool
}

// kept is what a goal stores, so that another process can go on with the same program.
type kept struct {
	Program string `json:"program"`
	Session string `json:"session,omitempty"`
	// Total is the program's last running total for the session.
	Total abi.Usage `json:"total,omitzero"`
	keptFlags
}

type keptFlags struct {
	Args []string `json:"args,omitempty"`
	// Dropped names the program's flags that were not kept.
	Dropped    []string      `json:"dropped,omitempty"`
	Model      string        `json:"model,omitempty"`
	JudgeModel string        `json:"judge_model,omitempty"`
	AgentName  string        `json:"agent_name,omitempty"`
	AskTimeout time.Duration `json:"ask_timeout,omitempty"`
}

// Run is a goal's work by another program.
type Run struct {
	agent
	options Options
	// missing names the flags that the last run had, and this one has not.
	missing []string
	// foreign is [bridge.Launch.Foreign] at the start.
	foreign string
	// hooksModel answers hooks' model calls.
	hooksModel *app.Model
}

// New checks options and finds the program. Its errors are mistakes in usage.
func New(options Options) (_ *Run, err error) {
	r := &Run{options: options}
	if options.Stored != nil && json.Unmarshal(options.Stored, &r.kept) != nil {
		return nil, errors.New("what the goal has kept of its program is damaged: set it again")
	}
	r.program, err = lookup(cmp.Or(options.Program, r.kept.Program))
	if err != nil {
		return nil, err
	}
	if options.Stored != nil && r.kept.Program != r.program.name {
		return nil, fmt.Errorf("the goal runs with %s: to change that, set it again", r.kept.Program)
	}
	if options.Reset {
		r.kept.keptFlags = keptFlags{}
	}
	r.kept.Program, r.kept.AgentName = r.program.name, cmp.Or(options.AgentName, r.kept.AgentName)
	r.kept.AskTimeout = *cmp.Or(options.AskTimeout, &r.kept.AskTimeout)
	if err := cmp.Or(r.readFlags(), r.readModels()); err != nil {
		return nil, err
	}
	r.path, err = proc.LookPath(r.program.command, os.Getenv("PATH"))
	if err != nil {
		return nil, fmt.Errorf("%s is not on PATH: install %s, or add its folder to PATH",
			r.program.command, r.program.host().Title())
	}
	return r, nil
}

func (r *Run) readFlags() error {
	rules := r.program.flags
	given := rules.parse(r.options.Args)
	r.flags = rules.merge(rules.parse(r.kept.Args), given)
	model, _ := r.flags.find("--model")
	r.model = model.value
	r.missing = slices.DeleteFunc(slices.Clone(r.kept.Dropped), func(setting string) bool {
		return slices.ContainsFunc(given, func(f flag) bool { return rules.setting(f) == setting })
	})
	return rules.check(given, r.program.command)
}

// readModels finds a mistake in a model that the user named before any turn is spent.
func (r *Run) readModels() error {
	if model := r.options.Model; model != "" && !strings.ContainsAny(model, "/:") {
		return fmt.Errorf("with --with, --model is for our judge and hooks, as PROVIDER/NAME: "+
			"to choose %s's own, write -- --model %s", r.program.host().Title(), model)
	}
	k := &r.kept
	k.Model = runner.AbsoluteScript(cmp.Or(r.options.Model, k.Model))
	k.JudgeModel = cmp.Or(r.options.JudgeModel, k.JudgeModel, os.Getenv(runner.JudgeModelVariable))
	k.JudgeModel = runner.AbsoluteScript(k.JudgeModel)
	for _, spec := range []string{k.Model, k.JudgeModel} {
		if spec == "" || r.judgesItself(spec) {
			continue
		}
		if _, err := provider.Open(spec, os.Getenv); err != nil {
			return fmt.Errorf("the judge's model: %w (--judge-model %s needs no key)", err, r.program.name)
		}
	}
	return nil
}

func (r *Run) judgesItself(spec string) bool {
	named, err := lookup(spec)
	return err == nil && named.name == r.program.name
}

// AdjustApp suits the options of the App to a run that fires no tool event itself.
func (r *Run) AdjustApp(options *app.Options) {
	options.Source, options.NoToolEvents = nil, true
	r.hooksModel = app.FollowModel(os.Getenv, func() string { return r.app.Config().Model })
	if r.kept.Model != "" {
		r.hooksModel = app.NewModel(os.Getenv, r.kept.Model, "")
	}
	options.Model = r.hooksModel
}

// Use puts the run under the hooks of a. It fails if the program would not run them.
func (r *Run) Use(a *app.App) error {
	r.app = a
	launch, err := r.launch()
	r.foreign = launch.Foreign
	return err
}

// Work works on the goal that start takes up until it stops. The report is nil if start failed.
func (r *Run) Work(
	ctx context.Context, console *terminal.Console, start runner.StartGoal,
) (headless.Result, *goal.Report, error) {
	r.console = console
	a := r.app
	// A signal does not cut the start short, so that SessionStart always precedes SessionEnd.
	lasting := context.WithoutCancel(ctx)
	identity, key, err := runner.OpenConversation(lasting, a, runner.Options{
		Agent: r.options.Agent, Conversation: r.options.Conversation,
		KeptOptions: runner.KeptOptions{AgentName: r.kept.AgentName},
	})
	if err != nil {
		return headless.Result{}, nil, err
	}
	r.conversation = key
	r.kept.Args, r.kept.Dropped = r.program.flags.keep(r.flags, func(word string) bool {
		return a.Masker().Text(word) != word
	})
	chosen, judgedBy := r.chooseJudge()
	r.session, r.driver = runner.NewSession(a, console, runner.SessionOptions{
		Identity: identity, Agent: &r.agent, Output: headless.Outputs{}, AllowCommands: true,
		Resuming: r.options.Stored != nil, Judge: func() (goal.Model, error) { return chosen, nil },
		AskTimeout: &r.kept.AskTimeout,
		With: func() json.RawMessage {
			stored, _ := json.Marshal(r.kept)
			return stored
		},
	})
	r.driver.FallbackJudge = judge{agent: &r.agent}
	r.driver.LimitsSteps = func() bool { return len(r.flags.only("--max-turns")) > 0 }
	r.hooksModel.Watch(r.watcher(headless.ForHook))
	if r.options.Stored == nil {
		r.inheritSession(lasting)
	}
	r.session.Start(lasting)
	result, report, err := runner.WorkOnGoal(ctx, r.session, r.driver,
		func(ctx context.Context, d *goal.Driver) (goal.Goal, error) {
			g, err := start(ctx, d)
			if err == nil {
				r.announce(judgedBy(g))
			}
			return g, err
		})
	reason := "completed"
	if result.Err != nil {
		reason = string(result.Stop)
	}
	r.session.End(ctx, terminal.EndReason(ctx, reason))
	runner.ExpireConversations(ctx, a, console)
	return result, report, err
}

// inheritSession lets a new goal go on in the session of the conversation's last one.
func (r *Run) inheritSession(ctx context.Context) {
	report, _ := goal.Describe(ctx, r.driver.Store, r.driver.Conversation)
	stored, _ := runner.GoalWith(report)
	var last kept
	if json.Unmarshal(stored, &last) == nil && last.Program == r.kept.Program && report.Dir == r.session.Cwd {
		r.kept.Session, r.kept.Total = last.Session, last.Total
	}
}

// chooseJudge returns nil if gates are to decide where they can, and the program where they cannot.
func (r *Run) chooseJudge() (_ goal.Model, describe func(goal.Goal) string) {
	itself := r.program.host().Title() + " judges each turn, in a run of its own without tools"
	spec := cmp.Or(r.kept.JudgeModel, r.kept.Model, os.Getenv("AGENT_MODEL"), r.app.Config().Model)
	if r.judgesItself(spec) {
		return judge{agent: &r.agent}, func(goal.Goal) string { return itself }
	}
	_, err := provider.Open(spec, os.Getenv)
	if err == nil {
		if spec != r.app.Config().Model {
			r.kept.JudgeModel = runner.AbsoluteScript(spec)
		}
		model := app.NewModel(os.Getenv, spec, "")
		model.Watch(r.watcher(headless.ForJudge))
		return model, func(goal.Goal) string { return spec + " judges each turn" }
	}
	if spec != "" {
		r.console.Warn("the configured model cannot judge: " + err.Error())
	}
	return nil, func(g goal.Goal) string {
		if len(g.Gates) > 0 && len(g.Criteria) == 0 {
			return "the goal is met when its gates pass (--judge-model " + r.program.name + " adds a judge)"
		}
		return itself
	}
}

func (r *Run) watcher(purpose headless.Purpose) app.AttemptWatcher {
	return func(model string, attempt provider.Attempt) {
		r.spendAside(headless.Spend{Purpose: purpose, Model: model, Usage: attempt.Usage})
	}
}

// announce says what bounds the run and what judges it.
func (r *Run) announce(judgedBy string) {
	title, say := r.program.host().Title(), r.console.Warn
	say(fmt.Sprintf("%s takes the turns, and our sandbox does not confine it: %s", title,
		r.program.confinement(r.flags)))
	say(judgedBy)
	if r.foreign != "" {
		say(fmt.Sprintf("%s calls hooks under another policy than the goal's. Both apply, "+
			"so a hook that is in both runs twice: give the goal the same --config and --server", r.foreign))
	}
	if len(r.missing) > 0 {
		say(fmt.Sprintf("a goal keeps no approvals or secrets, so this run lacks those in %s: give them again after --",
			strings.Join(r.missing, ", ")))
	}
}
