package app

import (
	"context"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/goal"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
)

// JudgeModelVariable names a model that judges goals in place of the session's.
const JudgeModelVariable = "AGENT_JUDGE_MODEL"

// AttachGoals gives a session the /goal command. model is the session's, and judges if it is
// also a [goal.Model].
func (a *App) AttachGoals(session *headless.Session, model engine.Model) {
	if spec := a.getenv(JudgeModelVariable); spec != "" {
		model = NewModel(a.getenv, spec, "")
	}
	judge, _ := model.(goal.Model)
	if lazy, ok := model.(*Model); ok && !lazy.Named() {
		judge = nil
	}
	origin := goal.Origin{Observers: map[abi.EventName][]engine.HookID{}}
	for _, file := range a.Config().Files {
		if file.Scope == config.NamedScope {
			origin.ConfigFile = file.Path
		}
	}
	for _, hook := range a.Engine().Hooks() {
		for _, name := range hook.Events {
			if spec, _ := abi.LookupEvent(string(name)); spec.Power == abi.Observed && slices.Contains(spec.Fields, "goal_id") {
				origin.Observers[spec.Name] = append(origin.Observers[spec.Name], hook.ID())
			}
		}
	}
	goal.Attach(session, goal.Options{
		Store: a.store, Hooks: goalHooks{a, origin}, Origin: origin, Judge: judge,
		Environ: func() []string { return environ.Without(a.options.Environ, a.SecretEnv()...) },
	})
}

// ChangeGoal applies input to a goal from outside its run.
func (a *App) ChangeGoal(ctx context.Context, report goal.Report, input goal.Input) (goal.Report, error) {
	driver := goal.NewDriver(goal.Options{
		Store: a.store, Hooks: goalHooks{a, report.Origin}, Conversation: report.ConversationID,
		Stamp: func(event *abi.Event) { derive.Fields(event, dirs.Home(a.getenv)) },
	})
	if _, err := driver.Apply(ctx, input); err != nil {
		return report, err
	}
	return goal.Describe(ctx, a.store, report.ConversationID)
}

type goalHooks struct {
	*App
	origin goal.Origin
}

func (g goalHooks) Wake() { g.Engine().Wake() }

// Observers adds those that the goal started with if their file is broken or not loaded here, so
// that they miss no transition. Their events wait until they load again.
func (g goalHooks) Observers(event []byte) ([]byte, []engine.HookID, error) {
	current, err := g.acquire(context.Background())
	if err != nil {
		return nil, nil, err
	}
	defer current.Release()
	stamped, hooks, err := current.engine.Observers(event)
	for _, id := range g.origin.Observers[abi.EventName(gjson.GetBytes(event, "hook_event_name").Str)] {
		loaded := slices.ContainsFunc(current.config.Files, func(f *config.File) bool { return f.Path == id.Source })
		if (!loaded || len(current.problems) > 0) && !slices.Contains(hooks, id) {
			hooks = append(hooks, id)
		}
	}
	return stamped, hooks, err
}
