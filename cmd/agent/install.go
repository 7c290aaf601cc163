package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/bridge"
	"github.com/wasmhooks/wasmhooks/internal/termtext"
)

func newInstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "install HOST",
		Short:   "Make another agent run your hooks",
		Example: "  agent install claude-code\n  agent install codex --project",
	}
	addTargets(cmd, newInstallHostCommand)
	cmd.AddCommand(newInstallLettaSDKCommand())
	return cmd
}

func newUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "uninstall HOST",
		Short:   "Take your hooks out of another agent's settings",
		Example: "  agent uninstall claude-code\n  agent uninstall codex --project",
	}
	addTargets(cmd, newUninstallHostCommand)
	return cmd
}

// addTargets gives cmd a subcommand for each host, and makes a missing or unknown one a usage error.
func addTargets(cmd *cobra.Command, target func(*bridge.Host) *cobra.Command) {
	for _, host := range bridge.Hosts() {
		cmd.AddCommand(target(host))
	}
	cmd.Args = cobra.ArbitraryArgs
	cmd.FParseErrWhitelist.UnknownFlags = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var names []string
		for _, sub := range cmd.Commands() {
			names = append(names, sub.Name())
		}
		if len(args) == 0 {
			return usageError(fmt.Errorf("name a host: one of %s", strings.Join(names, ", ")))
		}
		return usageError(fmt.Errorf("unknown host %q: use one of %s", args[0], strings.Join(names, ", ")))
	}
}

func noArguments(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageError(fmt.Errorf("unexpected argument %q (see %s --help)", args[0], cmd.CommandPath()))
	}
	return nil
}

func settingsPath(host *bridge.Host, inProject bool) (string, error) {
	if inProject {
		return host.ProjectSettings("."), nil
	}
	return host.UserSettings(os.Getenv)
}

const projectFlagHelp = "edit this project's settings instead of the user's"

func newInstallHostCommand(host *bridge.Host) *cobra.Command {
	var inProject bool
	cmd := &cobra.Command{
		Use:     host.Name(),
		Short:   "Make " + host.Title() + " run your hooks",
		Example: "  agent install " + host.Name() + " --project",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := settingsPath(host, inProject)
			if err != nil {
				return usageError(err)
			}
			program, err := bridge.Program(inProject)
			if err != nil {
				return err
			}
			changed, err := host.Install(path, bridge.Installation{Program: program, Needs: func(abi.EventName) time.Duration { return 0 }})
			if err != nil {
				return usageError(err)
			}
			state := map[bool]string{true: "Installed", false: "Already installed"}[changed]
			say := func(line string) { _, _ = fmt.Fprintln(cmd.OutOrStdout(), termtext.Line(line)) }
			say(fmt.Sprintf("%s for %s in %s", state, host.Title(), path))
			for _, step := range host.TrustSteps(inProject) {
				say(step)
			}
			say("After a session, agent check shows whether the hooks fired.")
			return nil
		},
	}
	cmd.Flags().BoolVar(&inProject, "project", false, projectFlagHelp)
	return cmd
}

func newUninstallHostCommand(host *bridge.Host) *cobra.Command {
	var inProject bool
	cmd := &cobra.Command{
		Use:     host.Name(),
		Short:   "Take your hooks out of the settings of " + host.Title(),
		Example: "  agent uninstall " + host.Name() + " --project",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := settingsPath(host, inProject)
			if err != nil {
				return usageError(err)
			}
			changed, err := bridge.Uninstall(path)
			if err != nil {
				return usageError(err)
			}
			state := map[bool]string{true: "Removed from", false: "Not installed in"}[changed]
			_, err = fmt.Fprintln(cmd.OutOrStdout(), state, termtext.Line(path))
			return err
		},
	}
	cmd.Flags().BoolVar(&inProject, "project", false, projectFlagHelp)
	return cmd
}
