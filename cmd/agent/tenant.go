package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

// databaseFlag names a server's database, and the key of its secrets.
type databaseFlag struct{ dsn, keyFile string }

func (f *databaseFlag) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.dsn, "database", "", "the server's database: a file, or a postgres:// `URL` "+
		"(or set AGENT_DATABASE; default: server.db in the user's data folder)")
	flags.StringVar(&f.keyFile, "secrets-key-file", "", "the `FILE` with the key of tenants' secrets "+
		"(or set AGENT_SECRETS_KEY_FILE, or AGENT_SECRETS_KEY; default: one that SQLite makes beside itself)")
}

func (f *databaseFlag) open(ctx context.Context) (*store.Store, error) {
	dsn, err := server.Database(f.dsn)
	if err != nil {
		return nil, usageError(err)
	}
	keys, err := secretKeys(f.keyFile)
	if err != nil {
		return nil, err
	}
	opened, err := store.Open(ctx, dsn)
	if err == nil {
		opened.Keys = keys
	}
	return opened, err
}

// secretKeys returns the keys in the file that a flag names, or else those of the environment.
func secretKeys(flag string) (keys store.SecretKeys, err error) {
	keys.File = cmp.Or(flag, os.Getenv("AGENT_SECRETS_KEY_FILE"))
	if flag == "" {
		keys.Text = os.Getenv(app.SecretsKeyVariable)
	}
	if keys.File != "" && keys.Text != "" {
		return keys, usageError(errors.New("both AGENT_SECRETS_KEY and AGENT_SECRETS_KEY_FILE are set: keep one"))
	} else if keys.File != "" {
		keys.File, err = filepath.Abs(keys.File)
	}
	return keys, err
}

func refusalAsUsage(err error) error {
	if _, ok := errors.AsType[*server.Refusal](err); ok || errors.Is(err, store.ErrSecretsKey) {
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
		Long:    "Works on the server's database, whether or not the server runs. Changes hold on every replica.",
		Example: "  agent tenant add acme\n  agent tenant usage acme",
		Args:    usageArgs(cobra.NoArgs),
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	c.database.register(cmd.PersistentFlags())
	cmd.AddCommand(c.add(), c.set(), c.list(), c.token(), c.withDailyUsage(c.usage()), c.remove())
	cmd.AddCommand(c.audit(), c.key(), c.scrub())
	return cmd
}

// tenantAction is a subcommand's work. name is its argument, or "".
type tenantAction func(cmd *cobra.Command, d server.Directory, name string) error

// withDirectory runs an action with the database open.
func (c *tenantCommand) withDirectory(action tenantAction) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "database", "secrets-key-file"); err != nil {
			return err
		}
		opened, err := c.database.open(cmd.Context())
		if err != nil {
			return err
		}
		err = action(cmd, server.Directory{Store: opened}, strings.Join(args, ""))
		warnOfPlainSecrets(cmd, opened)
		return errors.Join(refusalAsUsage(err), opened.Close())
	}
}

// ceilingFlags has a flag for each ceiling.
type ceilingFlags struct{ server.Ceiling }

func (c *ceilingFlags) register(flags *pflag.FlagSet) {
	c.Ceiling = server.DefaultCeiling()
	flags.TextVar(&c.Timeout, "timeout", c.Timeout, "the wall `TIME` of one call")
	flags.TextVar(&c.Memory, "memory", c.Memory, "the memory of one call, a `SIZE`")
	flags.Int64Var((*int64)(&c.Fuel), "fuel", int64(c.Fuel), "the fuel of one call")
	flags.Int64Var(&c.FuelPerSecond, "fuel-per-second", c.FuelPerSecond,
		"the fuel of all calls on one replica; 0 leaves a fair share")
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
}

// changes returns the ceilings whose flags were given, as a JSON object.
func (c *ceilingFlags) changes(flags *pflag.FlagSet) []byte {
	all, _ := json.Marshal(c.Ceiling)                        // it holds nothing that can fail
	given := map[string]json.RawMessage{"fuel": []byte("0")} // all leaves out a zero fuel, which must be refused
	_ = json.Unmarshal(all, &given)
	maps.DeleteFunc(given, func(key string, _ json.RawMessage) bool {
		return !flags.Changed(strings.ReplaceAll(key, "_", "-"))
	})
	changes, _ := json.Marshal(given)
	return changes
}

func (c *tenantCommand) add() *cobra.Command {
	var flags ceilingFlags
	cmd := &cobra.Command{
		Use:     "add NAME",
		Short:   "Add a tenant, and print its admin token",
		Example: "  TOKEN=$(agent tenant add acme --concurrency 16)",
		Args:    usageArgs(cobra.ExactArgs(1)),
		RunE: c.withDirectory(func(cmd *cobra.Command, d server.Directory, name string) error {
			token, err := d.Add(cmd.Context(), name, flags.changes(cmd.Flags()))
			if err != nil {
				return err
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
			return err
		}),
	}
	flags.register(cmd.Flags())
	return cmd
}

func (c *tenantCommand) set() *cobra.Command {
	var flags ceilingFlags
	cmd := &cobra.Command{
		Use:     "set NAME",
		Short:   "Change the ceilings that the flags name",
		Example: "  agent tenant set acme --model --fuel-per-second 1000000000",
		Args:    usageArgs(cobra.ExactArgs(1)),
		RunE: c.withDirectory(func(cmd *cobra.Command, d server.Directory, name string) error {
			changes := flags.changes(cmd.Flags())
			if string(changes) == "{}" {
				return usageError(errors.New("name a ceiling to change (see agent tenant set --help)"))
			}
			return d.SetCeiling(cmd.Context(), name, changes)
		}),
	}
	flags.register(cmd.Flags())
	return cmd
}

func (c *tenantCommand) remove() *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a tenant, and erase its data",
		Long: `Erases a tenant's tokens, modules, hooks, versions, secrets, state, outbox and log. Its daily usage
stays, and so does its audit trail, without what was changed.

With SQLite, no byte of its secrets stays in the files. A database of up to 128 MiB is also rewritten,
which erases the rest. In a larger one the rest stays in free space until agent tenant scrub. A rewrite
needs room for two more copies.`,
		Example: "  agent tenant remove acme",
		Args:    usageArgs(cobra.ExactArgs(1)),
		RunE: c.withDirectory(func(cmd *cobra.Command, d server.Directory, name string) error {
			if err := d.Remove(cmd.Context(), name); err != nil {
				return err
			}
			slow, err := d.Store.SlowToRewrite(cmd.Context())
			if slow {
				warn(cmd, "its secrets are gone, but its other bytes stay in this large database's free space "+
					"until that is used again: agent tenant scrub removes them")
			}
			return err
		}),
	}
}

func (c *tenantCommand) scrub() *cobra.Command {
	return &cobra.Command{
		Use:     "scrub",
		Short:   "Rewrite an SQLite database without what was deleted. A server's writes wait meanwhile",
		Example: "  agent tenant scrub",
		Args:    usageArgs(cobra.NoArgs),
		RunE: c.withDirectory(func(cmd *cobra.Command, d server.Directory, _ string) error {
			return d.Store.Rewrite(cmd.Context())
		}),
	}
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
	return c.withJSON(&cobra.Command{
		Use:     "list",
		Short:   "List the tenants",
		Example: "  agent tenant list",
		Args:    usageArgs(cobra.NoArgs),
		RunE:    c.withDirectory(c.printTenants),
	})
}

func (c *tenantCommand) printTenants(cmd *cobra.Command, d server.Directory, _ string) error {
	tenants, err := d.List(cmd.Context())
	if err != nil {
		return err
	}
	rows := []string{"NAME\tCREATED\tEVENTS\tBLOCKS\tREFUSALS\tFUEL"}
	for _, t := range tenants {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%d\t%d\t%d",
			t.Name, t.Created.Format(time.DateOnly), t.Events, t.Blocks, t.Refusals, t.Fuel))
	}
	return c.print(cmd, tenants, rows...)
}

func (c *tenantCommand) usage() *cobra.Command {
	return c.withJSON(&cobra.Command{
		Use:   "usage [NAME]",
		Short: "Show what a tenant uses, beside its ceilings",
		Long: `Shows a tenant's lifetime totals beside its ceilings, or usage by day (UTC) in these columns:

  day, tenant         the day on which the work ended, and the tenant's name
  tenant_id, removed  a name can be used again after a removal, and an id cannot
  events, blocks      events that got a verdict, and those of them that were blocked
  refusals            events that got no verdict
  observed            events that were sent for observers alone, and reported decisions
  event_bytes         the size of events and observed
  fuel                the work of all hooks that ran for the tenant, the operator's included
  deliveries          calls of observers that succeeded
  failed_deliveries   those that failed; each retry counts
  model_calls         hooks' calls of the operator's model, with input_tokens and output_tokens
  cost_usd            their cost
  unpriced_tokens     tokens that cost_usd leaves out, because their price is unknown

A replica that is killed loses at most about a second of counts. An event that is sent twice counts
twice. A report may have 100,000 rows.`,
		Example: "  agent tenant usage acme",
		Args:    usageArgs(cobra.MaximumNArgs(1)),
		RunE:    c.withDirectory(c.printUsage),
	})
}

func (c *tenantCommand) printUsage(cmd *cobra.Command, d server.Directory, name string) error {
	if name == "" {
		return c.printTenants(cmd, d, name)
	}
	info, err := d.Describe(cmd.Context(), name)
	if err != nil {
		return err
	}
	u, ceiling := &info.Usage, &info.Ceiling
	return c.print(cmd, info,
		"tenant\t"+info.Name,
		fmt.Sprintf("events\t%d (%d blocked), and %d refused", u.Events, u.Blocks, u.Refusals),
		fmt.Sprintf("fuel\t%d", u.Fuel),
		fmt.Sprintf("hooks\t%d of %d", u.Hooks, ceiling.Hooks),
		fmt.Sprintf("stored\t%s of %s, with %d modules", byteSize(u.StoredBytes), ceiling.StoredBytes, u.Modules),
		fmt.Sprintf("log\t%s of %s (%d records trimmed, %d lost)",
			byteSize(u.LogBytes), ceiling.LogBytes, u.LogTrimmed, u.LogLost),
		fmt.Sprintf("outbox\t%s of %s", byteSize(u.OutboxBytes), ceiling.OutboxBytes),
		"state\t"+byteSize(u.StateBytes),
		fmt.Sprintf("one call\ttimeout %s, memory %s, fuel %d", ceiling.Timeout, ceiling.Memory, ceiling.Fuel),
		fmt.Sprintf("one replica\tconcurrency %d, fuel_per_second %d", ceiling.Concurrency, ceiling.FuelPerSecond),
		fmt.Sprintf("may grant\thttp %q, state %t, model %t, approve %t, rewrite %t",
			ceiling.HTTP, ceiling.State, ceiling.Model, ceiling.Approve, ceiling.Rewrite),
	)
}

func (c *tenantCommand) token() *cobra.Command {
	var request server.TokenRequest
	var revoke string
	var list bool
	cmd := c.withJSON(&cobra.Command{
		Use:   "token [NAME]",
		Short: "Print a new token; or list or revoke tokens. Without NAME, the operator's",
		Example: `  agent tenant token acme                # can only send events and reports
  agent tenant token acme --kind admin --label "deploy job" --expires 30d
  agent tenant token acme --kind read
  agent tenant token --kind operator
  agent tenant token acme --list
  agent tenant token acme --revoke 3f2a9c1b7d40`,
		Args: usageArgs(cobra.MaximumNArgs(1)),
		RunE: c.withDirectory(func(cmd *cobra.Command, d server.Directory, name string) error {
			switch {
			case cmd.Flags().Changed("revoke"):
				return d.Revoke(cmd.Context(), name, revoke)
			case list:
				return c.printTokens(cmd, d, name)
			}
			if err := refuseEmpty(cmd, "expires"); err != nil {
				return err
			}
			if moment, err := parseMoment("", request.Expires, 1); err == nil && !moment.IsZero() {
				request.Expires = moment.Format(time.RFC3339Nano) // it may be a local time
			}
			token, err := d.AddToken(cmd.Context(), name, request)
			if err != nil {
				return err
			}
			return c.print(cmd, token, token.Token)
		}),
	})
	cmd.Flags().StringVar((*string)(&request.Kind), "kind", string(server.EventsToken),
		"events, admin or read for a tenant; operator, metrics or read without one")
	cmd.Flags().StringVar(&request.Label, "label", "", "`TEXT` that says whose it is, for lists and the audit trail")
	cmd.Flags().StringVar(&request.Expires, "expires", "", "end it at this `TIME`: "+records.MomentExamples)
	cmd.Flags().StringVar(&revoke, "revoke", "", "revoke the token with this `ID`")
	cmd.Flags().BoolVar(&list, "list", false, "list the tokens' ids")
	for _, forNew := range []string{"kind", "label", "expires"} {
		cmd.MarkFlagsMutuallyExclusive(forNew, "revoke", "list")
	}
	return cmd
}

func (c *tenantCommand) printTokens(cmd *cobra.Command, d server.Directory, name string) error {
	tokens, err := d.Tokens(cmd.Context(), name)
	if err != nil {
		return err
	}
	rows := []string{"ID\tKIND\tCREATED\tEXPIRES\tLABEL"}
	for _, token := range tokens {
		expires := "never"
		if !token.Expires.IsZero() {
			expires = token.Expires.Format(time.RFC3339)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s",
			token.ID, token.Kind, token.Created.Format(time.RFC3339), expires, termtext.Line(token.Label)))
	}
	return c.print(cmd, tokens, rows...)
}
