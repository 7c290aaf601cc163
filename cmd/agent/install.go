package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/remote"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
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
	// Otherwise these would take the host's name for their value when they come before it.
	for _, name := range []string{"project", "trust-project"} {
		cmd.Flags().Bool(name, false, "")
		_ = cmd.Flags().MarkHidden(name)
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

func settingsPath(host *bridge.Host, inProject bool) (string, error) {
	if inProject {
		return host.ProjectSettings("."), nil
	}
	return host.UserSettings(os.Getenv)
}

const projectFlagHelp = "edit this project's settings instead of the user's"

func newInstallHostCommand(host *bridge.Host) *cobra.Command {
	var flags appFlags
	var inProject bool
	cmd := &cobra.Command{
		Use:     host.Name(),
		Short:   "Make " + host.Title() + " run your hooks",
		Example: "  agent install " + host.Name() + " --project",
		Args:    usageArgs(cobra.NoArgs),
		RunE:    func(cmd *cobra.Command, _ []string) error { return install(cmd, host, &flags, inProject) },
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&inProject, "project", false, projectFlagHelp)
	return cmd
}

func install(cmd *cobra.Command, host *bridge.Host, flags *appFlags, inProject bool) error {
	path, err := settingsPath(host, inProject)
	if err != nil {
		return usageError(err)
	}
	// Loading the hooks gives their time limits, and spares the first event their compilation.
	opened, err := flags.open(cmd, func(options *app.Options) {
		options.Source = nil // Letta Code runs its command hooks itself
		options.Ephemeral, options.KeepBroken, options.Warn = true, flags.policy.ConfigFile == "", nil
		// The token is for the host's environment, and no server is asked now.
		options.Environ = append(options.Environ, remote.TokenVariable+"=unused")
	})
	if err != nil {
		return err
	}
	defer closeApp(cmd, opened)
	hooks := opened.Engine().Hooks()
	installation := bridge.Installation{Needs: bridge.Needs(hooks)}
	if installation.Program, err = bridge.Program(inProject); err != nil {
		return err
	}
	if installation.Flags, err = flags.arguments(); err != nil {
		return err
	}
	changed, err := host.Install(path, installation)
	if err != nil {
		return usageError(err)
	}
	state := map[bool]string{true: "Installed", false: "Already installed"}[changed]
	lines := append([]string{fmt.Sprintf("%s for %s in %s", state, host.Title(), path)}, host.TrustSteps(inProject)...)
	for _, name := range []string{"AGENT_HOME", "AGENT_CONFIG", "AGENT_SERVER"} {
		if os.Getenv(name) != "" {
			lines = append(lines, fmt.Sprintf("%s is set here: set it for %s too.", name, host.Title()))
		}
	}
	if flags.policy.Server != "" {
		lines = append(lines, fmt.Sprintf("%s needs the server's token in %s.", host.Title(), remote.TokenVariable))
	}
	if len(hooks) == 0 {
		lines = append(lines, "No hooks are configured here yet: agent init turns on the standard ones.")
	}
	for _, line := range append(lines, "After a session, agent check shows whether the hooks fired.") {
		_, _ = fmt.Fprintln(cmd.OutOrStdout(), termtext.Line(line))
	}
	for _, problem := range opened.Problems() {
		warn(cmd, problem.Error())
	}
	return nil
}

// arguments spells the flags out for a command that runs in another folder.
func (f *appFlags) arguments() (args []string, err error) {
	if f.policy.ConfigFile != "" {
		path, err := filepath.Abs(f.policy.ConfigFile)
		if err != nil {
			return nil, err
		}
		args = append(args, "--config", path)
	}
	if f.policy.Server != "" {
		args = append(args, "--server", f.policy.Server)
	}
	if f.policy.TrustProject {
		args = append(args, "--trust-project")
	}
	return args, nil
}

func newUninstallHostCommand(host *bridge.Host) *cobra.Command {
	var inProject bool
	cmd := &cobra.Command{
		Use:     host.Name(),
		Short:   "Take your hooks out of the settings of " + host.Title(),
		Example: "  agent uninstall " + host.Name() + " --project",
		Args:    usageArgs(cobra.NoArgs),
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
