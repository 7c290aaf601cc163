package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

type addFlags struct {
	network registry.Network
	author.Request
	user, yes                   bool
	settings, commands, secrets []string
	grants                      []string
}

func newAddCommand() *cobra.Command {
	var f addFlags
	cmd := &cobra.Command{
		Use:   "add SOURCE",
		Short: "Add a hook or a bundle to agent.toml, pinned to its digest",
		Long: `SOURCE is a .wasm file, a built hook's folder, an https URL, an oci:// reference or builtin:NAME.
A .ts, .js, .mjs or .cjs file, or such a hook's folder, is built first, to NAME.wasm. A .py, .sh,
.rb or .pl script, or any command after --, is added as a program; it needs --events.

Shows what the hook would be granted and asks. Then it appends the entry, pinned and trusted,
and leaves the rest of the file as it is. A fetched module is kept in .agent/hooks beside the
file, so it works offline. Adding a file again after a build moves its pin. Commands and secrets
are granted only as you name them. A --run command is split as a shell would, and runs without one.
A --set value is TOML, or else text. With --yes pass --sha256, since the module says what it wants.

A bundle becomes a pinned include, with all the grants that it is shown to have.`,
		Example: `  agent add no-verify.ts
  agent add .claude/hooks/protect.js --events PreToolUse
  agent add --events Stop -- python3 check.py --strict
  agent add oci://ghcr.io/acme/notify:1.2.0 --secret TOKEN=NOTIFY_TOKEN
  agent add builtin:check --events Stop --run tests='go test ./...' --yes`,
		Args: usageArgs(addArgs), ValidArgsFunction: completeSource,
		RunE: func(cmd *cobra.Command, args []string) error {
			if argv := commandOf(cmd, args); argv != nil {
				return f.addCommand(cmd, argv)
			}
			return f.add(cmd, args[0])
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask, and grant what is shown")
	flags.BoolVar(&f.NoGrants, "no-grants", false, "grant nothing that the manifest asks for")
	flags.BoolVar(&f.Update, "update", false, "move the entry of this name to this module, with its settings and grants")
	flags.BoolVar(&f.user, "user", false, "add to the user's file, which applies in every project")
	flags.StringVar(&f.File, "config", "", "add to this `FILE` (or set AGENT_CONFIG), and not to the nearest agent.toml")
	flags.StringVar(&f.Entry.Name, "name", "", "the entry's `NAME`")
	flags.StringVar(&f.Entry.SHA256, "sha256", "", "refuse a module that has another `DIGEST`")
	flags.StringSliceVar(&f.Entry.Events, "events", nil, "the `EVENTS` to handle, in place of the manifest's")
	flags.StringVar(&f.Entry.Matcher, "matcher", "", "the `TOOLS` to judge, in place of the manifest's")
	flags.StringVar((*string)(&f.Entry.Mode), "mode", "",
		"the `MODE`: enforce, or observe to try the hook without applying its verdicts")
	flags.StringVar(&f.Entry.Function, "function", "", "the `EXPORT` to call in an Extism plug-in")
	flags.StringArrayVar(&f.settings, "set", nil, "put `KEY=VALUE` into the hook's config")
	flags.StringArrayVar(&f.Entry.Grant.HTTP, "http", nil, "grant requests under this `URL`")
	flags.StringArrayVar(&f.Entry.Grant.Read, "read", nil, "grant reading this `PATH`")
	flags.StringArrayVar(&f.commands, "run", nil, "grant a command, as `NAME=COMMAND`")
	flags.StringArrayVar(&f.secrets, "secret", nil,
		"grant an environment variable's value as `NAME=VARIABLE`, or a file's as NAME=./FILE")
	flags.StringSliceVar(&f.grants, "grant", nil, "give these `GRANTS` too: state, model, approve or rewrite")
	flags.BoolVar(&f.network.PlainHTTP, "plain-http", false, plainHTTPHelp)
	cmd.MarkFlagsMutuallyExclusive("user", "config")
	return cmd
}

func (f *addFlags) add(cmd *cobra.Command, source string) error {
	if err := refuseEmpty(cmd, "config", "sha256"); err != nil {
		return err
	}
	if err := f.complete(); err != nil {
		return usageError(err)
	}
	module, err := fetchModule(cmd, f.network, source)
	if errors.Is(err, registry.ErrBundle) {
		return f.addBundle(cmd, source)
	}
	if err != nil {
		return err
	}
	plan, err := author.Plan(module, f.Request)
	if err != nil {
		return usageError(printable(err))
	}
	if err := f.review(cmd, plan); err != nil {
		return err
	}
	written := showWait(cmd, "Compiling the hook")
	err = plan.Write(cmd.Context())
	written()
	if errors.Is(err, author.ErrLoad) {
		err = fmt.Errorf("%w (agent add takes settings as --set, and grants as --http, --read, --run and --secret)", err)
	}
	if err != nil {
		return usageError(printable(err))
	}
	warnIfSetAside(cmd, f.File)
	done := "Added %s to %s.\n"
	if plan.Replaces {
		done = "Updated %s in %s.\n"
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), done, termtext.Line(plan.Entry.EffectiveName()), termtext.Line(f.File))
	return err
}

// complete works the flags into the entry, and settles which file gets it.
func (f *addFlags) complete() error {
	var problems []error
	for _, setting := range f.settings {
		problems = append(problems, author.Set(&f.Entry, setting))
	}
	for _, command := range f.commands {
		name, words, _ := strings.Cut(command, "=")
		if strings.Contains(strings.TrimSpace(name), " ") {
			name, words = command, command // a Node script asks for a command by its whole line
		}
		problems = append(problems, author.GrantCommand(&f.Entry, name, words))
	}
	for _, grant := range f.grants {
		problems = append(problems, author.Grant(&f.Entry, grant))
	}
	for _, secret := range f.secrets {
		name, variable, _ := strings.Cut(secret, "=")
		problems = append(problems, author.GrantSecret(&f.Entry, name, variable))
	}
	here, err := os.Getwd()
	if f.user {
		f.File, err = config.UserFile(os.Getenv)
	}
	f.File = cmp.Or(f.File, os.Getenv("AGENT_CONFIG"), author.NearestConfig(here))
	return cmp.Or(append(problems, err)...)
}

// review shows the entry, with its grants last and nearest to the question.
func (f *addFlags) review(cmd *cobra.Command, plan *author.Installation) error {
	person := newAsker(cmd)
	if stdinIsTerminal() && !f.yes && !f.NoGrants && !plan.Replaces {
		if err := askForNames(plan, person.ask); err != nil {
			return usageError(err)
		}
	}
	hook, err := plan.Hook()
	if err != nil {
		if config.InSettings(err) {
			err = fmt.Errorf("%w, with --set KEY=VALUE", err)
		}
		return usageError(printable(fmt.Errorf("nothing was added: %w", err)))
	}
	var out facts
	out.module(plan.Module)
	out.about(plan.Module.Manifest())
	out.add("events", strings.Trim(fmt.Sprint(hook.Events), "[]"))
	out.add("matcher", hook.Matcher)
	out.add("mode", string(hook.Mode))
	out.add("not granted", author.DescribeWanted(plan.Missing())...)
	grants := author.DescribeGranted(hook.Grant)
	out.addOrNothing("grants", grants)
	if _, err := io.WriteString(cmd.OutOrStdout(), out.String()); err != nil || f.yes {
		return err
	}
	question := "Add it to %s with %s?"
	if plan.Replaces {
		question = "Move the entry in %s to this module, with %s?"
	}
	// The count shows when a long list has pushed a grant off the screen.
	return person.confirm(fmt.Sprintf(question, f.File, english.Plural(len(grants), "grant", "")), "nothing was added")
}

func askForNames(plan *author.Installation, ask func(string, ...any) string) error {
	missing := plan.Missing()
	for _, name := range missing.Run {
		command := ask("The hook wants to run %.80q. Which command is that (none if empty)? ", name)
		if command != "" {
			if err := author.GrantCommand(&plan.Entry, name, command); err != nil {
				return err
			}
		}
	}
	for _, name := range missing.Secrets {
		variable := ask("The hook wants the secret %.80q. Which environment variable holds it (none if empty)? ", name)
		if variable != "" {
			if err := author.GrantSecret(&plan.Entry, name, variable); err != nil {
				return err
			}
		}
	}
	return nil
}
