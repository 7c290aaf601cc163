package app

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
)

// Sandbox returns what commands may now reach.
func (a *App) Sandbox() engine.Sandbox { return a.sandboxUnder(a.Config()) }

// ExtendSandbox makes every command follow more too: what the run's flags and its SDK have set.
func (a *App) ExtendSandbox(more func() engine.Sandbox) { a.runSandbox.Store(&more) }

// sandboxUnder takes no lock, since an engine that is being closed may call it.
func (a *App) sandboxUnder(loaded *config.Config) engine.Sandbox {
	bounds := loaded.Bounds()
	bounds.Off = a.options.NoSandbox
	if more := a.runSandbox.Load(); more != nil {
		bounds = bounds.With((*more)())
	}
	return loaded.Narrow(bounds)
}

// RequireSandbox fails if commands should be confined and cannot be. It is for a run that could start
// one without a person's approval.
func (a *App) RequireSandbox() error {
	required := a.Config().RequiresSandbox()
	if a.options.NoSandbox && !required {
		return nil
	}
	err := confine.Available()
	if err != nil && required {
		return errors.New("commands cannot be confined on this system, and the organisation's policy has a [sandbox]: " +
			"ask your administrator")
	}
	return err
}

// HooksStartCommands reports whether a hook could start or approve a command that must be confined.
func (a *App) HooksStartCommands() bool {
	return slices.ContainsFunc(a.Engine().Hooks(), func(hook engine.HookInfo) bool {
		return startsCommands(&hook.Hook) && !hook.Unconfined || hook.Grant.Approve
	})
}

func startsCommands(hook *engine.Hook) bool { return len(hook.Grant.Run) > 0 || hook.Command != nil }

// DescribeSandbox says what is in force, in lines for a person.
func (a *App) DescribeSandbox() []string {
	bounds := a.Sandbox()
	if bounds.Off {
		return []string{"sandbox: off (--no-sandbox), so commands run with all your rights"}
	}
	if err := confine.Available(); err != nil {
		return []string{"sandbox: " + err.Error()}
	}
	means, gaps := bounds.Plan(a.options.Environ).Means()
	network := "open"
	if bounds.NoNetwork {
		network = "closed"
	}
	lines := []string{"sandbox: " + means}
	add := func(key string, values ...string) {
		if len(values) > 0 {
			lines = append(lines, "  "+key+": "+strings.Join(values, ", "))
		}
	}
	add("write", slices.Concat([]string{bounds.Project, "temporary folders", "build caches"}, bounds.Write)...)
	add("hide", slices.Concat([]string{"wasmhooks' own folders", "credentials"}, bounds.Hide)...)
	add("read", bounds.Read...)
	add("network", network)
	for _, entry := range a.Config().Entries {
		if entry.Hook.Unconfined {
			add("not confined", fmt.Sprintf("the commands of hook %q", entry.Hook.Name))
		}
	}
	for _, gap := range gaps {
		add("note", gap)
	}
	return lines
}
