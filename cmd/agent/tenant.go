package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

// databaseFlag names a server's database.
type databaseFlag string

func (f *databaseFlag) register(flags *pflag.FlagSet) {
	flags.StringVar((*string)(f), "database", "", "the server's database: a file, or a postgres:// `URL` "+
		"(or set AGENT_DATABASE; default: server.db in the user's data folder)")
}

func (f *databaseFlag) open(ctx context.Context) (*store.Store, error) {
	dsn, err := server.Database(string(*f))
	if err != nil {
		return nil, usageError(err)
	}
	return store.Open(ctx, dsn)
}

func refusalAsUsage(err error) error {
	if _, ok := errors.AsType[*server.Refusal](err); ok {
		return usageError(err)
	}
	return err
}

// tenantCommand is what the subcommands of agent tenant share.
type tenantCommand struct {
	database databaseFlag
	asJSON   bool
}

func newTenantCommand() *cobra.Command {
	var c tenantCommand
	cmd := &cobra.Command{
		Use:     "tenant",
		Short:   "Manage the tenants of agent serve",
		Long:    "Works on the server's database, whether or not the server runs. Every replica follows within a second.",
		Example: "  agent tenant add acme\n  agent tenant usage acme",
		Args:    usageArgs(cobra.NoArgs),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	c.database.register(cmd.PersistentFlags())
	cmd.AddCommand(c.add(), c.set(), c.list(), c.token(), c.usage(), c.remove())
	return cmd
}

// command makes a subcommand that runs with the database open. name is its argument, or "".
func (c *tenantCommand) command(use, short, example string, args cobra.PositionalArgs, run func(cmd *cobra.Command, d server.Directory, name string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Example: example, Args: usageArgs(args),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "database"); err != nil {
				return err
			}
			opened, err := c.database.open(cmd.Context())
			if err != nil {
				return err
			}
			return errors.Join(refusalAsUsage(run(cmd, server.Directory{Store: opened}, strings.Join(args, ""))), opened.Close())
		},
	}
}

// ceilingFlags adds a flag for each ceiling, and returns a function that gives those that were
// set, as a JSON object.
func ceilingFlags(flags *pflag.FlagSet) func() ([]byte, error) {
	c := server.DefaultCeiling()
	flags.TextVar(&c.Timeout, "timeout", c.Timeout, "the wall `TIME` of one call")
	flags.TextVar(&c.Memory, "memory", c.Memory, "the memory of one call, a `SIZE`")
	flags.Int64Var((*int64)(&c.Fuel), "fuel", int64(c.Fuel), "the fuel of one call")
	flags.Int64Var(&c.FuelPerSecond, "fuel-per-second", c.FuelPerSecond, "the fuel of all calls on one replica; 0 leaves a fair share")
	flags.IntVar(&c.Concurrency, "concurrency", c.Concurrency, "events in progress on one replica")
	flags.IntVar(&c.Hooks, "hooks", c.Hooks, "the number of hooks")
	flags.TextVar(&c.StoredBytes, "stored-bytes", c.StoredBytes, "modules, entries and secrets, a `SIZE`")
	flags.TextVar(&c.LogBytes, "log-bytes", c.LogBytes, "the decision log, a `SIZE`")
	flags.TextVar(&c.OutboxBytes, "outbox-bytes", c.OutboxBytes, "observed events that wait, a `SIZE`")
	flags.StringSliceVar(&c.HTTP, "http", c.HTTP, "`URLS` under which it may grant http; * is every public address")
	flags.BoolVar(&c.State, "state", c.State, "it may grant state")
	flags.BoolVar(&c.Model, "model", c.Model, "it may grant model, at the operator's cost")
	flags.BoolVar(&c.Approve, "approve", c.Approve, "it may grant approve")
	flags.BoolVar(&c.Rewrite, "rewrite", c.Rewrite, "it may grant rewrite")
	return func() ([]byte, error) {
		changes := map[string]any{"fuel": c.Fuel} // which is left out when it is zero
		data, err := json.Marshal(c)
		if err == nil {
			decoder := json.NewDecoder(bytes.NewReader(data))
			decoder.UseNumber()
			err = decoder.Decode(&changes)
		}
		maps.DeleteFunc(changes, func(key string, _ any) bool { return !flags.Changed(strings.ReplaceAll(key, "_", "-")) })
		data, marshalErr := json.Marshal(changes)
		return data, cmp.Or(err, marshalErr)
	}
}

func (c *tenantCommand) add() *cobra.Command {
	var changes func() ([]byte, error)
	cmd := c.command("add NAME", "Add a tenant, and print its admin token", "  TOKEN=$(agent tenant add acme --concurrency 16)", cobra.ExactArgs(1),
		func(cmd *cobra.Command, d server.Directory, name string) error {
			set, err := changes()
			if err != nil {
				return err
			}
			ceiling, err := server.DefaultCeiling().With(set)
			if err != nil {
				return err
			}
			token, err := d.Add(cmd.Context(), name, ceiling)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
			}
			return err
		})
	changes = ceilingFlags(cmd.Flags())
	return cmd
}

func (c *tenantCommand) set() *cobra.Command {
	var changes func() ([]byte, error)
	cmd := c.command("set NAME", "Change the ceilings that the flags name", "  agent tenant set acme --model --fuel-per-second 1000000000", cobra.ExactArgs(1),
		func(cmd *cobra.Command, d server.Directory, name string) error {
			set, err := changes()
			if err != nil {
				return err
			} else if string(set) == "{}" {
				return usageError(errors.New("name a ceiling to change (see agent tenant set --help)"))
			}
			return d.SetCeiling(cmd.Context(), name, set)
		})
	changes = ceilingFlags(cmd.Flags())
	return cmd
}

func (c *tenantCommand) remove() *cobra.Command {
	return c.command("remove NAME", "Remove a tenant, and erase its data", "  agent tenant remove acme", cobra.ExactArgs(1),
		func(cmd *cobra.Command, d server.Directory, name string) error {
			return d.Remove(cmd.Context(), name)
		})
}

// print writes value as JSON if that was asked for, and else the rows as a table.
func (c *tenantCommand) print(cmd *cobra.Command, value any, rows ...string) error {
	if c.asJSON {
		return printJSON(cmd.OutOrStdout(), value)
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	_, err := fmt.Fprintln(table, strings.Join(rows, "\n"))
	return cmp.Or(err, table.Flush())
}

func (c *tenantCommand) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print JSON")
	return cmd
}

func (c *tenantCommand) list() *cobra.Command {
	return c.withJSON(c.command("list", "List the tenants", "  agent tenant list", cobra.NoArgs, c.printTenants))
}

func (c *tenantCommand) printTenants(cmd *cobra.Command, d server.Directory, _ string) error {
	tenants, err := d.List(cmd.Context())
	if err != nil {
		return err
	}
	rows := []string{"NAME\tCREATED\tEVENTS\tBLOCKS\tREFUSALS\tFUEL"}
	for _, t := range tenants {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%d\t%d\t%d", t.Name, t.Created.Format(time.DateOnly), t.Events, t.Blocks, t.Refusals, t.Fuel))
	}
	return c.print(cmd, tenants, rows...)
}

func (c *tenantCommand) usage() *cobra.Command {
	return c.withJSON(c.command("usage [NAME]", "Show what a tenant uses, beside its ceilings", "  agent tenant usage acme", cobra.MaximumNArgs(1),
		func(cmd *cobra.Command, d server.Directory, name string) error {
			if name == "" {
				return c.printTenants(cmd, d, name)
			}
			info, err := d.Describe(cmd.Context(), name)
			if err != nil {
				return err
			}
			u, ceiling := &info.Usage, &info.Ceiling
			size := func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
			return c.print(cmd, info,
				"tenant\t"+info.Name,
				fmt.Sprintf("events\t%d (%d blocked), and %d refused", u.Events, u.Blocks, u.Refusals),
				fmt.Sprintf("fuel\t%d", u.Fuel),
				fmt.Sprintf("hooks\t%d of %d", u.Hooks, ceiling.Hooks),
				fmt.Sprintf("stored\t%s of %s, with %d modules", size(u.StoredBytes), ceiling.StoredBytes, u.Modules),
				fmt.Sprintf("log\t%s of %s (%d records trimmed, %d lost)", size(u.LogBytes), ceiling.LogBytes, u.LogTrimmed, u.LogLost),
				fmt.Sprintf("outbox\t%s of %s", size(u.OutboxBytes), ceiling.OutboxBytes),
				"state\t"+size(u.StateBytes),
				fmt.Sprintf("one call\ttimeout %s, memory %s, fuel %d", ceiling.Timeout, ceiling.Memory, ceiling.Fuel),
				fmt.Sprintf("one replica\tconcurrency %d, fuel_per_second %d", ceiling.Concurrency, ceiling.FuelPerSecond),
				fmt.Sprintf("may grant\thttp %q, state %t, model %t, approve %t, rewrite %t", ceiling.HTTP, ceiling.State, ceiling.Model, ceiling.Approve, ceiling.Rewrite),
			)
		}))
}

func (c *tenantCommand) token() *cobra.Command {
	var kind, revoke string
	var list bool
	const example = `  agent tenant token acme                # can only send events
  agent tenant token acme --kind admin
  agent tenant token --kind operator
  agent tenant token acme --list
  agent tenant token acme --revoke 3f2a9c1b7d40`
	cmd := c.withJSON(c.command("token [NAME]", "Print a new token; or list or revoke tokens. Without NAME, the operator's", example, cobra.MaximumNArgs(1),
		func(cmd *cobra.Command, d server.Directory, name string) error {
			switch {
			case cmd.Flags().Changed("revoke"):
				return d.Revoke(cmd.Context(), name, revoke)
			case list:
				tokens, err := d.Tokens(cmd.Context(), name)
				if err != nil {
					return err
				}
				rows := []string{"ID\tKIND\tCREATED"}
				for _, token := range tokens {
					rows = append(rows, fmt.Sprintf("%s\t%s\t%s", token.ID, token.Kind, token.Created.Format(time.RFC3339)))
				}
				return c.print(cmd, tokens, rows...)
			}
			token, err := d.AddToken(cmd.Context(), name, server.TokenKind(kind))
			if err != nil {
				return err
			}
			return c.print(cmd, token, token.Token)
		}))
	cmd.Flags().StringVar(&kind, "kind", string(server.EventsToken), "events or admin for a tenant; operator or metrics without one")
	cmd.Flags().StringVar(&revoke, "revoke", "", "revoke the token with this `ID`")
	cmd.Flags().BoolVar(&list, "list", false, "list the tokens' ids")
	cmd.MarkFlagsMutuallyExclusive("kind", "revoke", "list")
	return cmd
}
