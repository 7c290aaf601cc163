package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge/letta/lettahooks"
)

func newTrustCommand() *cobra.Command {
	var never, forget, yes bool
	cmd := &cobra.Command{
		Use:   "trust",
		Short: "Approve what the project's agent.toml asks for",
		Long: `Shows the project's entries and settings, and records trust in them as they now stand,
with their modules' digests. A later change asks again. On a terminal it asks first.`,
		Example: `  agent trust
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
	review, err := config.ReviewProject(config.Options{Source: lettahooks.Source(lettahooks.Events())(app.Options{})})
	if err != nil {
		return usageError(err)
	}
	var out strings.Builder
	for _, file := range review.Files {
		fmt.Fprintln(&out, termtext.Line(file.Path))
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
	if _, err := fmt.Fprint(cmd.OutOrStdout(), out.String()); err != nil {
		return err
	}
	if len(review.Files) > 0 && !yes && term.IsTerminal(int(os.Stdin.Fd())) {
		cmd.PrintErr("Trust all of this? [y/N] ")
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		if !strings.HasPrefix(strings.ToLower(strings.TrimSpace(answer)), "y") {
			return errors.New("nothing was trusted")
		}
	}
	if err := review.Trust(); err != nil {
		return err
	}
	message := "Trusted.\n"
	if len(review.Files) == 0 {
		message = fmt.Sprintf("There is nothing to trust: %s has no %s. agent init writes one.\n", termtext.Line(review.ProjectDir), config.FileName)
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), message)
	return err
}

// warnIfSetAside keeps a user from relying on an entry that was written and will not load.
func warnIfSetAside(cmd *cobra.Command, path string) {
	if config.IsSetAside(config.Options{}, path) {
		warn(cmd, path+" is set aside by agent trust --never, so none of its hooks runs: agent trust brings it back")
	}
}
