package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/hooks"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/rule/convkey"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
	"github.com/wasmhooks/wasmhooks/provider"
	"github.com/wasmhooks/wasmhooks/store"
)

// StartGoal sets a goal or resumes one.
type StartGoal func(context.Context, *goal.Driver) (goal.Goal, error)

// RunGoal works on a goal until it stops, prints the result and ends the session. The report is nil
// if start failed.
func (r *Runner) RunGoal(ctx context.Context, start StartGoal) (_ headless.Result, report *goal.Report, err error) {
	checked := func(ctx context.Context, d *goal.Driver) (goal.Goal, error) {
		if err := r.checkJudge(); err != nil {
			return goal.Goal{}, err
		}
		return start(ctx, d)
	}
	result := r.once(ctx, func() (result headless.Result) {
		result, report, err = WorkOnGoal(ctx, r.session, r.goals, checked)
		return result
	})
	if report != nil && r.options.Silent {
		report.Warnings = r.writer.Warnings.Take()
	}
	return result, report, err
}

// WorkOnGoal is [Runner.RunGoal] for what [NewSession] returned. The caller ends the session.
func WorkOnGoal(
	ctx context.Context, session *headless.Session, driver *goal.Driver, start StartGoal,
) (headless.Result, *goal.Report, error) {
	started := false
	result := session.Do(ctx, func(ctx context.Context, _ string) (headless.Answer, error) {
		_, err := start(ctx, driver)
		if errors.Is(err, goal.ErrInvalid) {
			err = UsageError{err}
		}
		started = err == nil
		return headless.Answer{Continues: started}, err
	})
	if !started {
		return result, nil, nil
	}
	report, err := goal.Describe(context.WithoutCancel(ctx), driver.Store, driver.Conversation)
	return result, &report, err
}

// checkJudge finds a mistake in the judge's model before any turn is spent. Other runs may never need it.
func (r *Runner) checkJudge() error {
	if spec := r.options.judgeSpec(); spec != "" {
		if _, err := provider.Open(spec, os.Getenv); err != nil {
			return UsageError{fmt.Errorf("the judge's model: %w", err)}
		}
	}
	return nil
}

// equipGoals tells the driver what only the runner's own agent knows.
func (r *Runner) equipGoals() {
	secret := r.goals.Secret
	r.goals.Secret = func(path string) bool { return secret(path) || r.agent.Settings().Policy.Hides(path) }
	r.goals.Priced = r.checkPrices
	r.goals.LimitsSteps = func() bool { return r.agent.Settings().MaxSteps > 0 }
}

// checkPrices names a model of the run whose price is unknown.
func (r *Runner) checkPrices() error {
	settings := r.agent.Settings()
	models := append([]provider.Model{settings.Model}, settings.Fallback...)
	if spec := r.options.judgeSpec(); spec != "" {
		judge, err := provider.Open(spec, provider.BindPrices(settings.Model.Name(), os.Getenv))
		if err != nil {
			return err
		}
		models = append(models, judge)
	}
	for _, model := range models {
		if !provider.Priced(model) {
			return fmt.Errorf("the price of %s is unknown: set AGENT_TOKEN_PRICES, or use --tokens", model.Name())
		}
	}
	return nil
}

// goalOptions are those that a goal's run shares with the commands that change it from outside.
func goalOptions(a *app.App, settings goalSettings) goal.Options {
	home := dirs.Home(os.Getenv)
	plan := sync.OnceValue(func() *confine.Plan { return a.Sandbox().Plan(a.Options().Environ) })
	options := goal.Options{
		Store: goalStore{a.Store()}, Hooks: goalHooks{a, settings}, Confinement: goal.Confinement{Sandbox: a.Sandbox},
		Environ: func() []string { return environ.Without(a.Options().Environ, a.HiddenEnv()...) },
		Secret:  func(path string) bool { return hooks.IsSecretFile(path, home) || !plan().Reads(path) },
	}
	if own, err := dirs.Find(os.Getenv); err == nil {
		options.Unwatched = []string{own.Data, own.Cache}
	}
	return options
}

// ChangeGoal applies input to a goal from outside its run. a has the goal's policy.
func ChangeGoal(ctx context.Context, a *app.App, report goal.Report, input goal.Input) (goal.Report, error) {
	settings, err := settingsOf(report.Origin)
	if err != nil {
		return report, err
	}
	options := goalOptions(a, settings)
	options.Conversation, options.Warn = report.ConversationID, a.Options().Warn
	options.Stamp = func(event *abi.Event) { derive.Fields(event, dirs.Home(os.Getenv)) }
	if _, err := goal.NewDriver(options).Apply(ctx, input); err != nil {
		return report, err
	}
	return goal.Describe(ctx, a.Store(), report.ConversationID)
}

// Goals reports on every goal without its turns, from the one that changed last.
func Goals(ctx context.Context, db *store.Store) ([]goal.Report, error) {
	conversations, err := db.GoalConversations(ctx)
	reports := make([]goal.Report, len(conversations))
	for i := 0; err == nil && i < len(conversations); i++ {
		reports[i], err = goal.Summarize(ctx, db, conversations[i])
	}
	return reports, err
}

// FindGoal reports on a conversation's goal. Without a conversation it takes the goal that runs in
// this project, or else the one here that changed last.
func FindGoal(ctx context.Context, db *store.Store, agent, conversation string) (goal.Report, error) {
	if conversation != "" {
		report, err := goal.Describe(ctx, db, goal.Key(cmp.Or(agent, defaultAgent), conversation))
		if errors.Is(err, goal.ErrNoGoal) {
			err = fmt.Errorf("%w in the conversation %q", err, conversation)
		}
		return report, err
	}
	reports, err := Goals(ctx, db)
	if err != nil {
		return goal.Report{}, err
	}
	reports = slices.DeleteFunc(reports, func(r goal.Report) bool { return !inThisProject(r.Dir) })
	running := slices.DeleteFunc(slices.Clone(reports), func(r goal.Report) bool { return !r.Running })
	switch {
	case len(running) > 1:
		err = fmt.Errorf("%d goals are running in this project: name one with --conversation", len(running))
		return goal.Report{}, UsageError{err}
	case len(reports) == 0:
		return goal.Report{}, fmt.Errorf("%w in this project", goal.ErrNoGoal)
	}
	return goal.Describe(ctx, db, slices.Concat(running, reports)[0].ConversationID)
}

func inThisProject(dir string) bool { return project.Dir(dir) == project.Dir(".") }

// GoalMark is the variable that tells an agent's commands, and its gates, from a person's.
func GoalMark(d *goal.Driver) string { return convkey.Variable + "=" + d.Conversation }

// goalStore keeps an agent that can reach the database from changing its own goal by way of this program.
type goalStore struct{ *store.Store }

func (s goalStore) SaveGoal(
	ctx context.Context, conversation string, data []byte, version int64, events []engine.Delivery,
) (bool, error) {
	if os.Getenv(convkey.Variable) == conversation {
		return false, errors.New("only a person may change it, and this command comes from its own agent")
	}
	return s.Store.SaveGoal(ctx, conversation, data, version, events)
}

// goalHooks implements [goal.Hooks] with whichever engine is current.
type goalHooks struct {
	*app.App
	settings goalSettings
}

func (g goalHooks) Wake() { g.Engine().Wake() }

// Observers adds those that the goal started with if their file is broken or not loaded here, so
// that they miss no change. Their events wait until they load again.
func (g goalHooks) Observers(event []byte, absent ...engine.HookID) ([]engine.Delivery, error) {
	for _, id := range g.settings.Observers[abi.EventName(gjson.GetBytes(event, "hook_event_name").Str)] {
		loaded := slices.ContainsFunc(g.Config().Files, func(f *config.File) bool { return f.Source() == id.Source })
		if !loaded || len(g.Problems()) > 0 {
			absent = append(absent, id)
		}
	}
	return g.Engine().Observers(event, absent...)
}
