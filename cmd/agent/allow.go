package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
	"github.com/wasmhooks/wasmhooks/internal/base/whoami"
	"github.com/wasmhooks/wasmhooks/internal/rule/approval"
	"github.com/wasmhooks/wasmhooks/store"
)

func newAllowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "allow [ID]",
		Short: "Let a blocked or waiting call through, once",
		Long: "Shows the call that a block or a waiting ask names, and asks at the terminal. That very call then passes\n" +
			"once, in that project, within ten minutes. With no ID, lists recent blocks and what waits.",
		Example: "  agent allow\n  agent allow k7m2x9qd",
		Args:    usageArgs(cobra.MaximumNArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := app.CheckPerson(os.Getenv); err != nil {
				return usageError(err)
			}
			return withStore(cmd, "", func(s *store.Store) error {
				if len(args) == 0 {
					return listAnswerable(cmd, s)
				}
				return allow(cmd, s, args[0])
			})
		},
	}
}

func newDenyCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "deny ID",
		Short:   "Refuse a waiting call, or take back an unused allowance",
		Example: "  agent deny k7m2x9qd",
		Args:    usageArgs(cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := app.CheckPerson(os.Getenv); err != nil {
				return usageError(err)
			}
			return withStore(cmd, "", func(s *store.Store) error {
				entry, err := findAnswerable(cmd.Context(), s, args[0])
				if err != nil {
					return err
				}
				return answer(cmd, s, entry, abi.Block, "Denied: "+subject(entry))
			})
		},
	}
}

func allow(cmd *cobra.Command, s *store.Store, id string) error {
	entry, err := findAnswerable(cmd.Context(), s, id)
	if err != nil {
		return err
	}
	if !stdinIsTerminal() {
		return usageError(errors.New("agent allow asks a person, so it needs a terminal: run it in one, or use agent ui"))
	}
	cmd.PrintErr(describeCall(entry))
	if err := newAsker(cmd).confirm("Let it through once?", "not allowed"); err != nil {
		return err
	}
	next := fmt.Sprintf("Allowed once. It passes if it is repeated within %.0f minutes.", store.AnswerLife.Minutes())
	if now, _ := s.Approval(cmd.Context(), "", entry.EventID); now.State == store.ApprovalWaiting {
		next = "Allowed once. The call that waits goes on."
	}
	return answer(cmd, s, entry, abi.Allow, next)
}

func answer(cmd *cobra.Command, s *store.Store, entry *store.Entry, decision abi.Decision, done string) error {
	said := abi.Answer{Decision: decision, By: whoami.User(), Via: "terminal"}
	if _, err := s.Answer(cmd.Context(), &entry.Record, said); err != nil {
		return printable(err)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), done)
	return err
}

// recordLag is how long a block's message may be ahead of its record.
const recordLag = time.Second

func findAnswerable(ctx context.Context, s *store.Store, id string) (*store.Entry, error) {
	looking, cancel := context.WithTimeout(ctx, recordLag)
	defer cancel()
	found, err := records.Find(ctx, s, "", id)
	for err != nil && len(id) == approval.ShortIDLength && wait.Sleep(looking, recordLag/20) {
		found, err = records.Find(ctx, s, "", id)
	}
	if err != nil {
		return nil, printable(err)
	}
	if err := store.Answerable(&found[0].Record); err != nil {
		return nil, printable(err)
	}
	return &found[0], nil
}
