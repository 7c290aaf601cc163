package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

func fetchBundle(cmd *cobra.Command, network registry.Network, source string) (*author.Bundle, error) {
	defer showWait(cmd, "Fetching the bundle")()
	fetched, err := author.FetchBundle(cmd.Context(), network, source)
	return fetched, printable(err)
}

func inspectBundle(cmd *cobra.Command, network registry.Network, source string, asJSON bool) error {
	fetched, err := fetchBundle(cmd, network, source)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(cmd.OutOrStdout(), struct {
			Kind      string        `json:"kind"`
			Reference string        `json:"reference"`
			Files     []string      `json:"files"`
			Parts     []author.Part `json:"parts"`
		}{"bundle", fetched.Reference.String(), fetched.Files, author.Outline(fetched.Policy)})
	}
	var out facts
	out.bundle(fetched)
	_, err = io.WriteString(cmd.OutOrStdout(), out.String())
	return err
}

func (f *addFlags) addBundle(cmd *cobra.Command, source string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if !slices.Contains([]string{"yes", "update", "user", "config", "sha256", "plain-http"}, flag.Name) {
			err = fmt.Errorf("--%s is for a single hook, and a bundle is added whole: leave it out", flag.Name)
		}
	})
	if err != nil {
		return usageError(err)
	}
	fetched, err := fetchBundle(cmd, f.network, source)
	if err != nil {
		return err
	}
	if pin := f.Entry.Pin(); pin != "" && pin != fetched.Reference.Digest {
		return usageError(fmt.Errorf("the bundle is %s, which is another digest: check where it came from",
			fetched.Reference))
	}
	old, err := fetched.Replaces(f.File, f.Update)
	if err != nil {
		return usageError(printable(err))
	}
	var out facts
	rights := out.bundle(fetched)
	if _, err := io.WriteString(cmd.OutOrStdout(), out.String()); err != nil {
		return err
	}
	if !f.yes {
		question := fmt.Sprintf("Include it in %s, with %s?", f.File, english.Plural(rights, "grant", ""))
		if err := newAsker(cmd).confirm(question, "nothing was added"); err != nil {
			return err
		}
	}
	done := showWait(cmd, "Compiling the hooks")
	err = fetched.Include(cmd.Context(), f.File, old)
	done()
	if err != nil {
		return usageError(printable(err))
	}
	warnIfSetAside(cmd, f.File)
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "Included %s in %s.\n", fetched.Reference.Unpinned(), termtext.Line(f.File))
	return err
}

func (f *pushFlags) pushBundle(cmd *cobra.Command, file string, target *registry.Registry) error {
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	done := showWait(cmd, "Checking the policy")
	files, err := author.PackPolicy(ctx, f.network, file, f.notSecret, func(message string) { warn(cmd, message) })
	done()
	if err != nil {
		return usageError(errors.Join(err, errors.New("nothing was pushed")))
	}
	done = showWait(cmd, "Pushing")
	pushed, err := target.PushBundle(ctx, files, f.force)
	done()
	if err != nil {
		return printable(err)
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		cmd.PrintErrf("%9s  %s\n", byteSize(int64(len(files[name]))), termtext.Line(name))
	}
	return printPushed(cmd, pushed, "a bundle of "+english.Plural(len(files), "file", ""))
}

// bundle describes one, and counts the rights that it would have.
func (f *facts) bundle(fetched *author.Bundle) (rights int) {
	f.add("bundle", fetched.Reference.Unpinned().String())
	f.add("sha256", fetched.Reference.Digest)
	f.add("files", fetched.Files...)
	for _, file := range fetched.Policy.Files[1:] {
		if file.Included.Bundle != fetched.Reference.String() {
			f.add("includes", file.Name())
		}
	}
	for _, part := range author.Outline(fetched.Policy) {
		f.heading(part.Hook, "")
		f.details("  ", part.Facts)
		rights += author.CountRights(part.Facts)
	}
	return rights
}

func (f *facts) heading(hook, suffix string) {
	title := "Settings"
	if hook != "" {
		title = "Hook " + termtext.Line(hook)
	}
	_, _ = fmt.Fprintf(f, "\n%s%s\n", title, suffix)
}

// details shows a right whole, and bounds the rest.
func (f *facts) details(mark string, details []author.Fact) {
	for _, fact := range details {
		if !fact.Right {
			fact.Value = clip.Brief(fact.Value, 1000)
		}
		f.add(fmt.Sprintf("%s%-11s", mark, fact.Label), fact.Value)
	}
}
