package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

const (
	exitFailed  = 1
	exitUsage   = 2 // bad usage or configuration
	exitBlocked = 3 // a hook stopped the run
	exitPaused  = 4 // the goal paused
)

// exitError ends the process with a status other than exitFailed. A nil err prints nothing.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return fmt.Sprint(e.err) }
func (e *exitError) Unwrap() error { return e.err }

func usageError(err error) error { return &exitError{status: exitUsage, err: err} }

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "agent",
		Short:         "Guard AI agents with sandboxed WebAssembly hooks",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return usageError(fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath()))
	})
	// Cobra checks these later by itself, but not as a mistake in usage.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateFlagGroups(); err != nil {
			return cmd.FlagErrorFunc()(cmd, err)
		}
		return nil
	}
	root.SetErr(withStatusLine(os.Stderr))
	addRunner(root)
	addGroup(root, "Guard the agent that you use:",
		newInitCommand(),
		newInstallCommand(),
		newCheckCommand(),
		newAddCommand(),
		newTrustCommand(),
		newUninstallCommand(),
	)
	addGroup(root, "See and answer what hooks decided:",
		newLogCommand(),
		newAllowCommand(),
		newDenyCommand(),
		newUICommand(),
		newOutboxCommand(),
		newFlushCommand(),
	)
	addGroup(root, "Write and share hooks and policies:",
		newNewCommand(),
		newBuildCommand(),
		newTestCommand(),
		newEvalCommand(),
		newReplayCommand(),
		newInspectCommand(),
		newSchemaCommand(),
		newPushCommand(),
		newUpdateCommand(),
	)
	addGroup(root, "Run an agent headless, with agent -p and these:",
		newGoalCommand(),
		newConversationCommand(),
	)
	addGroup(root, "Host hooks for tenants:",
		newServeCommand(),
		newTenantCommand(),
	)
	addGroup(root, "Started by other programs, once agent install has set them up:",
		newHookCommand(),
		newResidentCommand(),
		newWrapCommand(),
	)
	addOverview(root)
	addCompletion(root)
	return root
}

func run(args []string) int {
	root := newRoot()
	root.SetArgs(args)
	keepPrompt(root, args)
	err := root.Execute()
	if err == nil {
		return 0
	}
	status := exitFailed
	if exit, ok := errors.AsType[*exitError](err); ok {
		status = exit.status
		if exit.err == nil {
			return status
		}
	}
	warn(root, err.Error())
	return status
}
