package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/rule/bundle"
	"github.com/wasmhooks/wasmhooks/store"
)

const (
	maxReplayed = 5000
	// maxShownChanges keeps the grants on the screen when the question comes.
	maxShownChanges = 10
)

type updateFlags struct {
	network     registry.Network
	file, since string
	yes, dryRun bool

	history store.Filter
	person  asker
}

func newUpdateCommand() *cobra.Command {
	var f updateFlags
	cmd := &cobra.Command{
		Use:   "update [NAME|REFERENCE...]",
		Short: "Move bundles and modules to newer versions, after showing what changes",
		Long: `For each bundle, and each module with a source, finds the highest version in its repository, or
what a tag such as latest names now. Shows the changes in hooks and grants, replays recent
decisions under both versions, and asks before it moves the pin. A module keeps its grants.

NAME is a hook's, or the last part of a bundle's repository. A REFERENCE with a tag moves to
that version, also an older one. Copies that are missing or damaged are fetched again.`,
		Example: `  agent update --dry-run
  agent update policy --since 30d
  agent update oci://ghcr.io/acme/policy:1.1.0 --yes`,
		RunE: f.update,
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.yes, "yes", "y", false, "do not ask, and grant what is shown")
	flags.BoolVar(&f.dryRun, "dry-run", false, "only show what would change")
	flags.StringVar(&f.since, "since", "7d", "replay the decisions from this `TIME`: "+records.MomentExamples)
	flags.StringVar(&f.file, "config", "", "update this `FILE` (or set AGENT_CONFIG), and not the user's and the project's")
	flags.BoolVar(&f.network.PlainHTTP, "plain-http", false, plainHTTPHelp)
	cmd.MarkFlagsMutuallyExclusive("yes", "dry-run")
	return cmd
}

func (f *updateFlags) update(cmd *cobra.Command, choices []string) error {
	if err := refuseEmpty(cmd, "config", "since"); err != nil {
		return err
	}
	since, err := parseMoment("--since", f.since, -1)
	if err != nil {
		return err
	}
	f.history, f.person = store.Filter{Since: since, Limit: maxReplayed}, newAsker(cmd)
	copies, err := bundle.FindStore(os.Getenv)
	if err != nil {
		return usageError(err)
	}
	if err := copies.DropDamaged(); err != nil {
		return err
	}
	loaded := f.load(cmd)
	targets, err := choosePins(loaded.Pins(), choices)
	if err != nil {
		return usageError(printable(errors.Join(append(loaded.Problems(), err)...)))
	}
	if len(targets) == 0 {
		cmd.PrintErrln("Nothing here comes from a registry or a URL. agent add brings in a bundle or a module.")
	}
	var failures []error
	for i, pin := range loaded.Pins() {
		if target, chosen := targets[i]; chosen {
			failures = append(failures, f.updatePin(cmd, pin, target))
		}
	}
	if problems := f.loadQuietly(nil).Problems(); len(problems) > 0 {
		failures = append(failures, usageError(errors.Join(problems...)))
	}
	return errors.Join(failures...)
}

// load goes on after a fault, which moving a pin may mend.
func (f *updateFlags) load(cmd *cobra.Command) *config.Config {
	defer showWait(cmd, "Fetching what is pinned")()
	return f.loadQuietly(f.network.Fetcher(cmd.Context()))
}

func (f *updateFlags) loadQuietly(fetch config.Fetcher) *config.Config {
	loaded, _ := config.Load(config.Options{File: f.file, Fetch: fetch})
	return loaded
}

// choosePins returns the version that is asked for, or "", by the index of each chosen pin.
func choosePins(pins []config.Pin, choices []string) (map[int]string, error) {
	targets := map[int]string{}
	var names []string
	for i, pin := range pins {
		names = append(names, author.PinName(pin))
		if len(choices) == 0 {
			targets[i] = ""
		}
	}
	for _, choice := range choices {
		found := false
		for i, pin := range pins {
			if target, picked := author.Picks(pin, choice); picked {
				targets[i], found = target, true
			}
		}
		if !found {
			return nil, fmt.Errorf("nothing here is pinned to %.200q, which must be one of %q or its reference",
				registry.WithoutCredentials(choice), names)
		}
	}
	return targets, nil
}

func (f *updateFlags) updatePin(cmd *cobra.Command, pin config.Pin, target string) error {
	name, out := author.PinName(pin), cmd.OutOrStdout()
	say := func(format string, args ...any) error {
		_, err := fmt.Fprintln(out, termtext.Line(fmt.Sprintf(format, args...)))
		return err
	}
	named := config.Locate(config.Options{}, cmp.Or(f.file, os.Getenv("AGENT_CONFIG"), os.DevNull))
	organisations := config.Locate(config.Options{}, config.OrganisationFile())
	switch {
	case pin.File.Scope == config.OrganisationScope && named != organisations:
		return say("%s is the organisation's: root moves it with agent update --config %s", name, organisations)
	case !pin.Trusted:
		return usageError(printable(fmt.Errorf("%s is not trusted yet: run agent trust first", name)))
	}
	done := showWait(cmd, "Looking for a newer version")
	// An earlier pin may have moved.
	update, err := author.FindUpdate(cmd.Context(), f.network, f.loadQuietly(nil), pin, target)
	done()
	if err != nil {
		return printable(err)
	}
	if update == nil {
		return say("%s is up to date.", name)
	}
	var contrast *records.Contrast
	err = withStore(cmd, "", func(log *store.Store) (err error) {
		defer showWait(cmd, "Replaying the log")()
		contrast, err = update.Replay(cmd.Context(), log, f.history)
		return err
	})
	if err != nil {
		return err
	}
	report, rights := describeUpdate(update, contrast)
	if _, err := io.WriteString(out, report); err != nil || f.dryRun {
		return err
	}
	if !f.yes {
		// The counts show when a long list has pushed something off the screen.
		question := fmt.Sprintf("Move %s, with %s and %s?", name,
			english.Plural(rights, "new grant", ""), english.Plural(len(contrast.Changed), "changed verdict", ""))
		if err := f.person.confirm(question, termtext.Line(name)+" stays as it is"); err != nil {
			return err
		}
	}
	if err := update.Apply(cmd.Context()); err != nil {
		return printable(err)
	}
	return say("Updated %s in %s.", name, pin.File.Path)
}

// describeUpdate also counts the rights that are gained.
func describeUpdate(update *author.Update, contrast *records.Contrast) (report string, rights int) {
	var out facts
	version := func(source, digest string) string {
		return strings.TrimSuffix(fmt.Sprintf("%s (sha256 %.12s)", source, digest), " (sha256 )")
	}
	out.add("file", update.Pin.File.Path)
	out.add("from", version(update.From, update.Pin.Digest))
	out.add("to", version(update.To, update.Digest))
	if update.From == update.To && !slices.Contains([]string{"", update.Digest}, update.Pin.Digest) {
		out.add("note", "the same name now stands for other bytes")
	}
	for _, change := range update.Changes {
		out.heading(change.Hook, ": "+change.How)
		out.details("- ", change.Lost)
		out.details("+ ", change.Gained)
		rights += author.CountRights(change.Gained)
	}
	if len(update.Changes) == 0 {
		out.WriteString("\nNo hook, grant or setting changes.\n")
	}
	out.add("not granted", author.DescribeWanted(update.Missing)...)
	out.WriteString("\n")
	changed := contrast.Changed
	for _, c := range changed[max(0, len(changed)-maxShownChanges):] {
		out.WriteString(describeComparison(c))
	}
	total := len(changed) + contrast.Same + contrast.NotComparable
	_, _ = fmt.Fprintf(&out, "%s replayed: %d changed, %d the same, %d not comparable\n",
		english.Plural(total, "recent decision", ""), len(changed), contrast.Same, contrast.NotComparable)
	if len(changed) > maxShownChanges {
		_, _ = fmt.Fprintf(&out, "The last %d changes are shown.\n", maxShownChanges)
	}
	return out.String(), rights
}
