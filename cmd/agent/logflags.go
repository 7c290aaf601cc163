package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/base/plainjson"
	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

// recordFlags say whose records a command reads.
type recordFlags struct {
	database, tenant string
	json             bool
	// tenantID is set by withRecords.
	tenantID string
}

func (f *recordFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.database, "database", "",
		"read this `DATABASE`, a file or a postgres:// URL, in place of your own")
	flags.StringVar(&f.tenant, "tenant", "", "read the records of a server's tenant with this `NAME`")
	flags.BoolVar(&f.json, "json", false, "print one JSON object a line")
}

// withRecords runs use on the database that the flags name. For a tenant, the default is the server's.
func (f *recordFlags) withRecords(cmd *cobra.Command, use func(*store.Store) error) (err error) {
	if err := refuseEmpty(cmd, "database", "tenant"); err != nil {
		return err
	}
	if f.tenant != "" {
		f.database, err = server.Database(f.database)
		if err != nil {
			return usageError(err)
		}
	}
	return withStore(cmd, f.database, func(s *store.Store) error {
		var err error
		s.Keys, err = secretKeys("")
		if err != nil {
			return err
		}
		if err := f.findTenant(cmd.Context(), s); err != nil {
			return err
		}
		return use(s)
	})
}

// findTenant sets tenantID. Without a name it is that of the user's own records, which a server's
// database does not have.
func (f *recordFlags) findTenant(ctx context.Context, s *store.Store) error {
	if f.tenant != "" {
		tenant, err := server.Directory{Store: s}.Find(ctx, f.tenant)
		f.tenantID = tenant.ID
		return refusalAsUsage(err)
	}
	own, err := s.Decisions(ctx, store.Filter{Limit: 1})
	if err != nil || len(own) > 0 || f.database == "" {
		return err
	}
	tenants, err := s.Tenants(ctx)
	if len(tenants) > 0 {
		const missing = "--tenant is missing: this is a server's database, so name one, such as %s"
		return usageError(fmt.Errorf(missing, tenants[0].Name))
	}
	return err
}

// scope narrows filter to the flags' tenant, and gives a conversation called "default" its agent.
func (f *recordFlags) scope(cmd *cobra.Command, s *store.Store, filter *store.Filter) error {
	filter.Tenant = f.tenantID
	if !cmd.Flags().Changed("conversation") {
		return nil
	}
	listing, err := findConversation(cmd.Context(), s, filter.Conversation)
	filter.Conversation = listing.Name
	return err
}

// withStore runs use on the database at dsn, or else on the user's own.
func withStore(cmd *cobra.Command, dsn string, use func(*store.Store) error) (err error) {
	if dsn == "" {
		dsn, err = app.DatabasePath(os.Getenv)
	} else if !strings.Contains(dsn, "://") {
		// A mistyped name must not become an empty database.
		if _, missing := os.Stat(dsn); missing != nil {
			err = fmt.Errorf("there is no database (%w): name its file or postgres:// URL with --database", missing)
		}
	}
	if err != nil {
		return usageError(printable(err))
	}
	s, err := store.Open(cmd.Context(), dsn)
	if err != nil {
		return err
	}
	err = use(s)
	return cmp.Or(err, s.Close())
}

// filterFlags pick decisions. They have the names of the keys of [records.ParseFilter].
type filterFlags struct {
	flags *pflag.FlagSet
}

func (f *filterFlags) register(cmd *cobra.Command) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.String("event", "", "only events with this `NAME`")
	flags.String("tool", "", "only calls of the tool with this `NAME`")
	flags.String("hook", "", "only what the hook with this `NAME` judged")
	flags.String("rule", "", "only what the rule with this `ID` decided")
	flags.String("decision", "", "only this `DECISION`: pass, allow, ask or block")
	flags.Bool("failed", false, "only where a hook failed")
	flags.Bool("answered", false, "only what a person allowed or denied")
	flags.String("session", "", "only the session with this `ID`")
	flags.String("conversation", "", "only the conversation with this `ID`")
	flags.String("person", "", "only the person with this login `NAME`")
	flags.String("machine", "", "only the machine with this `NAME`")
	flags.String("repository", "", "only the repository with this `NAME`, such as github.com/acme/api")
	flags.String("policy", "", "only this `VERSION` of the policy")
	flags.String("grep", "", "only records that hold this `TEXT`")
	flags.String("since", "", "only from this `TIME`: "+records.MomentExamples)
	flags.String("until", "", "only up to this `TIME`")
	flags.String("user", "", "")
	_ = flags.MarkHidden("user") // the record's own name for the person
	f.flags = flags
	cmd.Flags().AddFlagSet(flags)
}

func (f *filterFlags) filter() (store.Filter, error) {
	values := url.Values{}
	f.flags.VisitAll(func(flag *pflag.Flag) { values.Set(flag.Name, flag.Value.String()) })
	filter, err := records.ParseFilter(values)
	if err != nil {
		err = usageError(fmt.Errorf("--%w", err))
	}
	return filter, err
}

func parseMoment(flag, text string, direction time.Duration) (time.Time, error) {
	moment, err := records.ParseMoment(text, direction)
	if err != nil {
		err = usageError(fmt.Errorf("%s: %w", flag, err))
	}
	return moment, err
}

func printJSONLine(out io.Writer, value any) error {
	data, err := plainjson.Marshal(value)
	if err == nil {
		_, err = out.Write(append(data, '\n'))
	}
	return err
}
