package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
)

func newInstallCommand() *cobra.Command {
	var flags installFlags
	var yes bool
	cmd := &cobra.Command{
		Use:   "install [HOST]",
		Short: "Make another agent run your hooks",
		Long:  "Without a name, this finds the agents on this machine and offers each.",
		Example: "  agent install\n  agent install claude-code\n  agent install codex --project\n" +
			"  agent install claude-code --managed",
	}
	flags.define(cmd)
	cmd.PersistentFlags().BoolVarP(&yes, "yes", "y", false, "install for every agent that is found, without asking")
	addTargets(cmd, newInstallHostCommand, func(cmd *cobra.Command) error { return flags.offer(cmd, yes) })
	cmd.AddCommand(newInstallLettaSDKCommand())
	return cmd
}

// offer installs for each agent on this machine that the person agrees to. One that fails does not
// keep the others from their hooks.
func (f *installFlags) offer(cmd *cobra.Command, yes bool) error {
	hosts := slices.DeleteFunc(bridge.Hosts(), func(host *bridge.Host) bool {
		_, err := f.place.path(host)
		return !host.Found(os.Getenv) || err != nil && f.place != settingsPlace{}
	})
	if len(hosts) == 0 {
		return errNoHost(cmd, "no agent was found on this machine, so name a host")
	}
	for _, host := range hosts {
		_, _ = fmt.Fprintf(cmd.OutOrStdout(), "Found %s (agent install %s)\n", host.Title(), host.Name())
	}
	person := newAsker(cmd)
	var faults []error
	for _, host := range hosts {
		var refusal error
		if !yes {
			refusal = person.confirm("Install for "+host.Title()+"?", "the hooks were not installed for "+host.Title())
		}
		if _, unanswered := errors.AsType[*exitError](refusal); unanswered {
			return errors.Join(append(faults, refusal)...)
		}
		if refusal == nil {
			f.host = host
			faults = append(faults, f.install(cmd, nil))
		}
	}
	return errors.Join(faults...)
}

func newUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "uninstall HOST",
		Short:   "Take your hooks out of another agent's settings",
		Example: "  agent uninstall claude-code\n  agent uninstall codex --project",
	}
	addTargets(cmd, newUninstallHostCommand, func(cmd *cobra.Command) error { return errNoHost(cmd, "name a host") })
	return cmd
}

// addTargets gives cmd a subcommand for each host, and makes an unknown one a usage error.
func addTargets(cmd *cobra.Command, target func(*bridge.Host) *cobra.Command, unnamed func(*cobra.Command) error) {
	for _, host := range bridge.Hosts() {
		cmd.AddCommand(target(host))
	}
	// Otherwise these would take the host's name for their value when they come before it.
	for _, name := range []string{"project", "managed", "wrap", "allow-commands"} {
		if cmd.Flags().Lookup(name) == nil {
			cmd.Flags().Bool(name, false, "")
			_ = cmd.Flags().MarkHidden(name)
		}
	}
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return unnamed(cmd)
		}
		return errNoHost(cmd, fmt.Sprintf("unknown host %q", args[0]))
	}
}

func errNoHost(cmd *cobra.Command, problem string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	return usageError(fmt.Errorf("%s: use one of %s", problem, strings.Join(names, ", ")))
}

// settingsPlace says whose settings to edit. The zero value is the user's.
type settingsPlace struct{ inProject, managed bool }

func (p *settingsPlace) define(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&p.inProject, "project", false, "edit this project's settings instead of the user's")
	cmd.Flags().BoolVar(&p.managed, "managed", false, "as root, edit the settings that hold for every user of this machine")
}

func (p settingsPlace) path(host *bridge.Host) (string, error) {
	files := host.Files()
	switch {
	case p.managed && p.inProject:
		return "", errors.New("--managed and --project name different files: keep one")
	case p.managed && files.ManagedFile() == "":
		return "", fmt.Errorf("%s has no managed settings on this system: have each user run agent install %s",
			host.Title(), host.Name())
	case p.managed:
		return files.ManagedFile(), nil
	case p.inProject && files.ProjectFile(".") == "":
		return "", fmt.Errorf("%s reads no hooks from a project: leave out --project", host.Title())
	case p.inProject:
		return files.ProjectFile("."), nil
	}
	return files.UserFile(os.Getenv)
}

// failure adds the remedy for the usual fault with managed settings.
func (p settingsPlace) failure(err error) error {
	if p.managed && errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("%w: only root can change managed settings, so run this with sudo", err)
	}
	return usageError(err)
}

type installFlags struct {
	appFlags
	host  *bridge.Host
	place settingsPlace
	reset bool
}

const resetFlagHelp = "forget what an earlier install was told"

func newInstallHostCommand(host *bridge.Host) *cobra.Command {
	flags := installFlags{host: host}
	cmd := &cobra.Command{
		Use:     host.Name(),
		Short:   "Make " + host.Title() + " run your hooks",
		Long:    "Installing again keeps the earlier flags and folders, unless you pass --reset.",
		Example: "  agent install " + host.Name() + " --project",
		Args:    usageArgs(cobra.NoArgs),
		RunE:    flags.install,
	}
	flags.define(cmd)
	return cmd
}

func (f *installFlags) define(cmd *cobra.Command) {
	f.register(cmd)
	f.place.define(cmd)
	cmd.Flags().BoolVar(&f.reset, "reset", false, resetFlagHelp)
}

func (f *installFlags) install(cmd *cobra.Command, _ []string) error {
	path, err := f.place.path(f.host)
	if err != nil {
		return usageError(err)
	}
	entry, err := f.entry(cmd, path)
	if err != nil {
		return usageError(err)
	}
	// Loading the hooks gives their time limits, and spares the first event their compilation.
	opened, err := f.open(cmd, func(options *app.Options) {
		options.Policy, options.Source = entry.Policy, nil // Letta Code runs its command hooks itself
		options.Ephemeral, options.KeepBroken, options.Warn = true, entry.ConfigFile == "", nil
		if entry.Managed { // root's own hooks are not the users'
			options.ConfigFile = cmp.Or(entry.ConfigFile, os.DevNull)
		}
		// The token is for the host's environment, and no server is asked now.
		options.Environ = append(entry.Apply(options.Environ), config.TokenVariable+"=unused")
	})
	if err != nil && f.policy.ConfigFile == "" && entry.ConfigFile != "" {
		return fmt.Errorf("%w (to stop using %s, pass --reset, without AGENT_CONFIG)", err, entry.ConfigFile)
	} else if err != nil {
		return err
	}
	defer closeApp(cmd, opened)
	hooks := opened.Engine().Hooks()
	changed, advice, err := f.write(path, bridge.Installation{OS: runtime.GOOS, Entry: entry, Needs: bridge.Needs(hooks)})
	if err != nil {
		return f.place.failure(err)
	}
	state := "Already installed"
	if changed {
		state = "Installed"
	}
	lines := append([]string{fmt.Sprintf("%s for %s in %s", state, f.host.Title(), path)}, advice...)
	if len(hooks) == 0 && entry.Managed {
		lines = append(lines, "Only users' own hooks will run until you write "+config.OrganisationFile()+".")
	} else if len(hooks) == 0 {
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

// write completes the installation with its program, and puts it in the file at path.
func (f *installFlags) write(path string, in bridge.Installation) (changed bool, advice []string, err error) {
	if !f.place.managed {
		in.Program, err = bridge.Program(f.place.inProject)
		if err == nil {
			changed, err = f.host.Install(path, in)
		}
		return changed, f.advice(in.Entry), err
	}
	program, copied, err := bridge.ManagedProgram()
	if err != nil {
		return false, nil, err
	}
	if copied {
		advice = []string{"Users could replace this program, or could not run it, so the entries name a copy: " +
			program + ". Install again after each upgrade."}
	}
	in.Program = program
	changed, err = f.host.InstallManaged(in)
	return changed, append(advice, f.host.ManagedSteps()...), err
}

// entry lays the flags over what the file at path already says.
func (f *installFlags) entry(cmd *cobra.Command, path string) (entry bridge.Entry, err error) {
	if !f.reset {
		entry, err = bridge.InstalledEntry(path)
		if err != nil {
			return entry, fmt.Errorf("%w: pass --reset, with the flags that you want", err)
		}
	}
	if f.policy.ConfigFile != "" {
		entry, err = entry.WithFile(f.policy.ConfigFile, os.Getenv)
		if err != nil {
			return entry, err
		}
	}
	entry.Server = cmp.Or(f.policy.Server, entry.Server)
	if cmd.Flags().Changed("trust-project") {
		entry.TrustProject = f.policy.TrustProject
	}
	if cmd.Flags().Changed("no-sandbox") {
		entry.NoSandbox = f.policy.NoSandbox
	}
	if f.place.managed {
		entry.Managed, entry.Env = true, nil
	}
	if f.place.inProject || f.place.managed { // many share the file, so it holds nobody's folders
		return entry, nil
	}
	session, _ := f.host.Files().Load(".", os.Getenv)
	return entry.Pin(environ.Getenv(append(os.Environ(), session.UserVariables()...)))
}

func (f *installFlags) advice(entry bridge.Entry) (lines []string) {
	if flags := entry.Flags(); len(flags) > 0 {
		lines = append(lines, "The entries have "+strings.Join(flags, " "))
	}
	lines = append(lines, f.host.TrustSteps(f.place.inProject)...)
	for _, name := range []string{"AGENT_HOME", "AGENT_CONFIG", "AGENT_SERVER"} {
		if f.place.inProject && os.Getenv(name) != "" {
			lines = append(lines, fmt.Sprintf("%s is set here: set it for %s too.", name, f.host.Title()))
		}
	}
	for _, kept := range [][3]string{
		{"AGENT_CONFIG", "--config", entry.ConfigFile}, {"AGENT_SERVER", "--server", entry.Server},
	} {
		value := os.Getenv(kept[0])
		if value != "" && kept[2] != "" && !strings.HasSuffix(kept[2], value) {
			lines = append(lines, fmt.Sprintf("%s has another value here: to use it, pass %s.", kept[0], kept[1]))
		}
	}
	if entry.Server != "" {
		lines = append(lines, fmt.Sprintf("%s needs the server's token in %s.", f.host.Title(), config.TokenVariable))
	}
	return lines
}

func newUninstallHostCommand(host *bridge.Host) *cobra.Command {
	var place settingsPlace
	cmd := &cobra.Command{
		Use:     host.Name(),
		Short:   "Take your hooks out of the settings of " + host.Title(),
		Example: "  agent uninstall " + host.Name() + " --project",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := place.path(host)
			if err != nil {
				return usageError(err)
			}
			uninstall := func() (bool, error) { return host.Uninstall(path) }
			if place.managed {
				uninstall = host.UninstallManaged
			}
			changed, err := uninstall()
			if err != nil {
				return place.failure(err)
			}
			state := "Not installed in"
			if changed {
				state = "Removed from"
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), state, termtext.Line(path))
			return err
		},
	}
	place.define(cmd)
	return cmd
}
