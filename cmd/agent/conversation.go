package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/runner/transcript"
	"github.com/wasmhooks/wasmhooks/store"
)

func newConversationCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "conversation",
		Aliases: []string{"conversations"},
		Short:   "List, read and delete stored conversations",
		Example: "  agent conversation list\n  agent conversation show conv-1\n  agent conversation delete conv-1",
		Args:    usageArgs(cobra.NoArgs),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	asJSON := cmd.PersistentFlags().Bool("json", false, "print one JSON object a line")
	cmd.AddCommand(newConversationListCommand(asJSON), newConversationShowCommand(asJSON),
		newConversationDeleteCommand(asJSON), newConversationLimitsCommand(asJSON))
	return cmd
}

// withConversations applies the age limit and finishes an interrupted deletion, and then runs use.
func withConversations(cmd *cobra.Command, use func(context.Context, *store.Store) error) error {
	return withStore(cmd, "", func(db *store.Store) error {
		_, err := transcript.Expire(cmd.Context(), db, true)
		if err == nil {
			err = transcript.Scrub(cmd.Context(), db)
		}
		if err != nil {
			warn(cmd, err.Error())
		}
		return use(cmd.Context(), db)
	})
}

func findConversation(ctx context.Context, db *store.Store, id string) (store.Listing, error) {
	if id == "" {
		return store.Listing{}, usageError(errors.New("the conversation's id is empty"))
	}
	listing, err := transcript.Find(ctx, db, id)
	if errors.Is(err, transcript.ErrAmbiguous) {
		err = usageError(err)
	}
	return listing, err
}

func newConversationListCommand(asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List conversations, from the one that was used last",
		Long: `Lists conversations, from the one that was used last. With --json, each line has conversation_id,
agent_id, dir, updated, running, message_count, title, usage, cost_usd (null if unknown) and goal.`,
		Example: "  agent conversation list\n  agent conversation list --json",
		Args:    usageArgs(cobra.NoArgs),
	}
	limit := cmd.Flags().UintP("limit", "n", 50, "show the last `N`; 0, the default with --json, shows all")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withConversations(cmd, func(ctx context.Context, db *store.Store) error {
			all, err := db.Conversations(ctx)
			if err != nil {
				return err
			}
			chosen := cmd.Flags().Changed("limit")
			if *limit > 0 && uint(len(all)) > *limit && (chosen || !*asJSON) {
				defer warn(cmd, fmt.Sprintf("these are the last %d of %d: -n 0 shows all", *limit, len(all)))
				all = all[:*limit]
			}
			if len(all) == 0 && !*asJSON {
				warn(cmd, "no conversation is stored")
				return nil
			}
			summaries := make([]transcript.Summary, len(all))
			for i := 0; err == nil && i < len(all); i++ {
				summaries[i], err = transcript.Summarise(ctx, db, all[i])
				if err == nil && *asJSON {
					err = printJSONLine(cmd.OutOrStdout(), summaries[i])
				}
			}
			if err != nil || *asJSON {
				return err
			}
			return printSummaries(cmd.OutOrStdout(), summaries)
		})
	}
	return cmd
}

func newConversationShowCommand(asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Print a conversation, with its tool calls, verdicts and cost",
		Long: `Prints every message, compacted ones too, with tool calls, verdicts and cost. Known secrets are
masked. An agent's default conversation is AGENT/default.

--json has the keys of list, and items. Each item has a time and a kind: user, context, assistant,
tool_call, model_call, decision, goal_turn or note.`,
		Example: "  agent conversation show conv-1\n  agent conversation show agent-support/default --full",
		Args:    usageArgs(cobra.ExactArgs(1)),
	}
	full := cmd.Flags().Bool("full", false, "print reasoning, and all of each tool's input and result")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return withConversations(cmd, func(ctx context.Context, db *store.Store) error {
			listing, err := findConversation(ctx, db, args[0])
			if err != nil {
				return err
			}
			whole, err := transcript.Read(ctx, db, listing)
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSONLine(cmd.OutOrStdout(), whole)
			}
			return printTranscript(cmd.OutOrStdout(), whole, *full)
		})
	}
	return cmd
}

func newConversationDeleteCommand(asJSON *bool) *cobra.Command {
	return &cobra.Command{
		Use:   "delete ID...",
		Short: "Erase conversations, with their records, goals and waiting events",
		Long: `Erases conversations, with their records, goals and waiting events. One that a process has open is
refused. It cannot reach a fork, a backup, a hook's state, or what observers and servers have received.

The database is then rewritten, so that none of the bytes stay. That needs free space of twice its
size, and other writers wait meanwhile, so name several ids at once. If the rewrite is cut short, the
next agent conversation command does it.`,
		Example: "  agent conversation delete conv-1",
		Args:    usageArgs(cobra.MinimumNArgs(1)),
		RunE: func(cmd *cobra.Command, ids []string) error {
			return withConversations(cmd, func(ctx context.Context, db *store.Store) error {
				var out strings.Builder
				var failures []error
				for _, id := range ids {
					failures = append(failures, deleteConversation(ctx, db, id, &out, *asJSON))
				}
				scrubbed := showWait(cmd, "rewriting the database")
				failures = append(failures, transcript.Scrub(ctx, db))
				scrubbed()
				_, err := io.WriteString(cmd.OutOrStdout(), out.String())
				return cmp.Or(errors.Join(failures...), err)
			})
		},
	}
}

func deleteConversation(ctx context.Context, db *store.Store, id string, out io.Writer, asJSON bool) error {
	listing, err := findConversation(ctx, db, id)
	if err != nil {
		return err
	}
	erased, err := transcript.Delete(ctx, db, listing)
	if err != nil {
		return err
	}
	if asJSON {
		return printJSONLine(out, struct {
			ID string `json:"conversation_id"`
			store.Erased
		}{listing.Name, erased})
	}
	count := func(n int64, what string) string { return english.Plural(int(n), what, "") }
	_, err = fmt.Fprintf(out, "Deleted %s, with %s, %s and %s.\n", termtext.Line(listing.Name),
		count(erased.Decisions, "decision"), count(erased.Goals, "goal"), count(erased.Events, "waiting event"))
	return err
}

func newConversationLimitsCommand(asJSON *bool) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "limits",
		Short: "Show or change how long unused conversations are kept",
		Long: `Shows or changes how long unused conversations are kept. The default is for ever. The limit holds for
every process that shares the database, and erases as agent conversation delete does.`,
		Example: "  agent conversation limits --age 90d\n  agent conversation limits --age none",
		Args:    usageArgs(cobra.NoArgs),
	}
	age := cmd.Flags().String("age", "", "delete a conversation that is unused for this `TIME`, such as 90d, or none")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := refuseEmpty(cmd, "age"); err != nil {
			return err
		}
		return withStore(cmd, "", func(db *store.Store) error {
			ctx := cmd.Context()
			limits, err := db.Limits(ctx, "")
			if *age == "none" || *age == "0" {
				limits.ConversationAge = 0
			} else if err == nil {
				err = setAge(&limits.ConversationAge, "--age", *age)
			}
			if err == nil && *age != "" {
				err = db.SetLimits(ctx, "", limits)
			}
			if err != nil {
				return err
			}
			deleted, err := transcript.Expire(ctx, db, true)
			return cmp.Or(err, printConversationLimit(cmd.OutOrStdout(), limits.ConversationAge, deleted, *asJSON))
		})
	}
	return cmd
}
