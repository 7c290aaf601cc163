package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app/hold"
	"github.com/wasmhooks/wasmhooks/internal/app/registry"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
	"github.com/wasmhooks/wasmhooks/internal/runner/claude"
	"github.com/wasmhooks/wasmhooks/internal/runner/mcp"
)

func newTrustCommand() *cobra.Command {
	var never, forget, yes bool
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Approve what the project's agent.toml, .mcp.json and .claude settings ask for",
		Long: `Shows the project's entries, settings and MCP servers, and records trust in them as they now
stand, with their modules' and scripts' digests. A later change asks again. It also accepts a change
that a session holds back because an agent made it. It needs the answer yes, or --yes in a script.`,
		Example: `  agent trust
  agent trust --yes
  agent trust --never`,
		Args: usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !never && !forget {
				return trustProject(cmd, yes)
			}
			if err := config.Distrust(config.Options{}, never); err != nil {
				return err
			}
			message := "Nothing in %s is trusted now.\n"
			if never {
				message = "The files of %s are set aside, until you run agent trust there.\n"
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), message, termtext.Line(config.ProjectDir(".")))
			return err
		},
	}
	cmd.Flags().BoolVar(&never, "never", false, "set this project's files aside, whatever they come to hold")
	cmd.Flags().BoolVar(&forget, "forget", false, "take back all trust in this project, and any --never")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	cmd.MarkFlagsMutuallyExclusive("never", "forget")
	return cmd
}

func trustProject(cmd *cobra.Command, yes bool) error {
	done := showWait(cmd, "Fetching what the project includes")
	review, err := config.ReviewProject(config.Options{
		Source: lettahooks.Source(lettahooks.Events())(nil), Fetch: registry.Network{}.Fetcher(cmd.Context()),
	})
	done()
	if err != nil {
		return usageError(err)
	}
	servers := mcp.Place{Dir: ".", Getenv: os.Getenv}.ReadProject(false, nil)
	review.Files = slices.Concat(review.Files, servers.Files, claude.Review(config.Options{}))
	for _, warning := range servers.Warnings {
		warn(cmd, warning)
	}
	home, _ := dirs.Find(os.Getenv) // review.Trust reports a missing home
	pending := hold.Pending(home.Data, review.ProjectDir, review.Inputs)
	if _, err := fmt.Fprint(cmd.OutOrStdout(), describeReview(review, pending)); err != nil {
		return err
	}
	nothing := len(review.Files) == 0 && len(pending) == 0
	if !nothing && !yes {
		if err := newAsker(cmd).confirm("Trust all of this?", "nothing was trusted"); err != nil {
			return err
		}
	}
	if err := review.Trust(); err != nil {
		return err
	}
	if err := hold.Accept(home.Data, review.ProjectDir, !yes && stdinIsTerminal()); err != nil {
		return err
	}
	message := "Trusted.\n"
	if nothing {
		message = fmt.Sprintf("There is nothing to trust: %s has no %s. agent init writes one.\n",
			termtext.Line(review.ProjectDir), config.FileName)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), message)
	return err
}

func describeReview(review *config.Review, pending []string) string {
	var out strings.Builder
	for _, file := range review.Files {
		fmt.Fprintln(&out, termtext.Line(file.Name()))
		for _, claim := range file.Claims {
			state := "new      "
			if claim.Recorded {
				state = "unchanged"
			}
			fmt.Fprintf(&out, "  %s %s\n", state, termtext.Line(claim.What))
			for _, need := range claim.Needs {
				fmt.Fprintf(&out, "            %s\n", termtext.Line(need))
			}
		}
	}
	for _, change := range pending {
		fmt.Fprintf(&out, "A session holds a change back, which will now apply:\n  %s\n", termtext.Line(change))
	}
	return out.String()
}

// warnIfSetAside keeps a user from relying on an entry that was written and will not load.
func warnIfSetAside(cmd *cobra.Command, path string) {
	if config.IsSetAside(config.Options{}, path) {
		warn(cmd, path+" is set aside by agent trust --never, so none of its hooks runs: agent trust brings it back")
	}
}
