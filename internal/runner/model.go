package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/provider"
)

// Complete answers a hook's model call with the session's model. It implements engine.Model, and
// may be handed to an engine before [Runner.Open].
func (r *Runner) Complete(ctx context.Context, prompt string) (string, error) {
	select {
	case <-r.opened:
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if r.session == nil {
		return "", errors.New("the session did not start, so it has no model")
	}
	reply, _, err := sessionModel{r, headless.ForHook}.Ask(ctx, "", prompt)
	return reply, err
}

// sessionModel puts single questions to whichever model the agent uses at the time.
type sessionModel struct {
	runner  *Runner
	purpose headless.Purpose
}

func (m sessionModel) Ask(ctx context.Context, instructions, message string) (string, abi.Usage, error) {
	model := app.Watched(m.runner.agent.Model(), m.runner.count(m.purpose))
	return provider.Completer{Model: model}.Ask(ctx, instructions, message)
}

// count adds the calls of a hook or a judge to the session's cost, and shows their retries.
func (r *Runner) count(purpose headless.Purpose) app.AttemptWatcher {
	return func(model string, attempt provider.Attempt) {
		r.agent.Spend(r.session, headless.Spend{Purpose: purpose, Model: model, Usage: attempt.Usage})
		if _, known := attempt.Usage.Cost(); !known && r.options.MaxBudgetUSD > 0 {
			r.nameAssumedPrice(model)
		}
		if attempt.Retry {
			r.console.Emit(loop.RetryOf(attempt))
		}
	}
}

// openDefault opens the model of a run that has no --model.
func (r *Runner) openDefault(agentsModel string) (provider.Model, error) {
	o := &r.options
	spec := cmp.Or(agentsModel, o.EnvModel)
	if spec == "" {
		r.followsConfig, r.configured = true, r.app.Config().Model
		spec = r.configured
	}
	name := strings.TrimSpace(os.Getenv("ANTHROPIC_MODEL"))
	forClaudeSDK := o.Protocol == Claude && o.Bidirectional()
	switch {
	case spec == "" && name != "":
		spec = "anthropic/" + name
	case spec == "" && forClaudeSDK:
		spec = "sonnet" // programs on that SDK need not name a model
	case name != "" && forClaudeSDK:
		r.LeaveOut("ANTHROPIC_MODEL is ignored: AGENT_MODEL or agent.toml chooses " + spec)
	}
	return r.openModel(spec)
}

// followConfig takes up a changed model in the configuration, unless something else chose the model.
func (r *Runner) followConfig() error {
	spec := r.app.Config().Model
	if !r.followsConfig || spec == "" || spec == r.configured {
		return nil
	}
	return r.agent.Configure(func(settings *loop.Settings) error {
		chosenBySDK := settings.Model != r.settings.Model
		model, err := r.openModel(spec)
		switch {
		case err != nil && chosenBySDK:
			return nil
		case err != nil:
			return fmt.Errorf("the model in agent.toml: %w", err)
		case !chosenBySDK:
			settings.Model = model
		}
		r.settings.Model, r.configured = model, spec
		return nil
	})
}

// openModel opens the run's main model, and after that any other. Once the agent exists, it may be
// called only inside [loop.Agent.Configure].
func (r *Runner) openModel(spec string) (provider.Model, error) {
	switch main := r.settings.Model; {
	case main == nil:
		return r.openWith(spec, os.Getenv)
	case spec == "" || spec == "default":
		return main, nil
	}
	return r.openWith(spec, r.besideMain())
}

// besideMain is the environment of a second model, which must not take on the main one's price.
func (r *Runner) besideMain() func(string) string {
	main := "a model that is not yet chosen"
	if r.settings.Model != nil {
		main = r.settings.Model.Name()
	}
	return provider.BindPrices(main, os.Getenv)
}

// openWith takes a bare name from the Claude Agent SDK for one of Anthropic's.
func (r *Runner) openWith(spec string, getenv func(string) string) (provider.Model, error) {
	if r.options.Protocol == Claude && spec != "" && !strings.ContainsAny(spec, "/:") {
		spec = "anthropic/" + spec
	}
	model, err := provider.Open(spec, getenv)
	if err != nil {
		return nil, err
	}
	if r.options.MaxBudgetUSD > 0 && !provider.Priced(model) {
		r.nameAssumedPrice(model.Name())
	}
	if !strings.HasPrefix(strings.TrimPrefix(strings.ToLower(spec), "anthropic/"), "opusplan") {
		return model, nil
	}
	planner, err := r.openWith("opus", provider.BindPrices(model.Name(), getenv))
	if err != nil {
		return nil, err
	}
	return &loop.WithPlanner{Model: model, Planner: planner}, nil
}

func (r *Runner) nameAssumedPrice(model string) {
	r.LeaveOut("the price of " + model + " is unknown, so --max-budget-usd assumes AGENT_TOKEN_PRICES=" +
		loop.AssumedPrices + " for it (dollars for a million tokens in and out): set that to its prices")
}

// judgeSpec is empty if the agent's own model judges goals.
func (o *Options) judgeSpec() string { return cmp.Or(o.JudgeModel, o.EnvJudgeModel) }

// nextJudge settles the models of the next turn, and returns the one that judges goals.
func (r *Runner) nextJudge() (goal.Model, error) {
	if spec := r.options.judgeSpec(); spec != "" && r.judge == nil {
		judge := app.NewModel(r.besideMain(), spec, "")
		judge.Watch(r.count(headless.ForJudge))
		r.judge = judge
	}
	return cmp.Or[goal.Model](r.judge, sessionModel{r, headless.ForJudge}), r.followConfig()
}

// readModelOptions opens the models that flags name, and sets the bounds on a turn.
func (r *Runner) readModelOptions() (err error) {
	o, s := &r.options, &r.settings
	s.MaxSteps, s.TaskBudget, s.MaxCostUSD = o.MaxTurns, o.TaskBudget, o.MaxBudgetUSD
	s.ThinkingBudget, s.Effort = o.thinkingBudget(), o.Effort
	if o.Model != "" {
		s.Model, err = r.openModel(o.Model)
		if err != nil {
			return err
		}
	}
	for spec := range strings.SplitSeq(o.FallbackModel, ",") {
		spec = strings.TrimSpace(spec)
		if spec == "" {
			continue
		}
		model, err := r.openWith(spec, r.besideMain())
		if err != nil {
			return fmt.Errorf("--fallback-model: %w", err)
		}
		if pair, ok := model.(*loop.WithPlanner); ok {
			model = pair.Model // a fallback answers in every mode
		}
		s.Fallback = append(s.Fallback, model)
	}
	return nil
}

// thinkingBudget turns the two ways of asking for reasoning into the provider's one.
func (o *Options) thinkingBudget() int64 {
	const none, usual = -1, 8192
	switch {
	case o.Thinking == "disabled":
		return none
	case o.MaxThinkingTokens != nil:
		return cmp.Or(*o.MaxThinkingTokens, none)
	case o.Thinking != "" && o.Effort == "":
		return usual
	}
	return 0
}
