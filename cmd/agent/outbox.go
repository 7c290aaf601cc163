package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/server"
	"github.com/wasmhooks/wasmhooks/store"
)

// outboxOperation is one request of the API, and what does the same in a database.
type outboxOperation struct {
	method, path string
	direct       server.OutboxMethod
	// parameters name its flags, beside those that all have.
	parameters []string
}

var outboxParameters = map[string]string{
	"source": "only the hook from this `SOURCE`: tenant or operator on a server, and otherwise its file",
	"state":  "only the events in this `STATE`: waiting or set_aside",
	"id":     "only the event with this `ID`, from agent outbox events",
	"after":  "only the events after this `ID`",
	"limit":  "list at most `N` events (default 100)",
}

func newOutboxCommand() *cobra.Command {
	const events = "/v1/outbox/events"
	cmd := outboxOperation{http.MethodGet, "/v1/outbox", server.Outbox.Queues, nil}.command(&cobra.Command{
		Use: "outbox", Args: usageArgs(cobra.NoArgs),
		Short: "Show the observed events that wait or were set aside, and queue them again",
		Long: "Show the observed events that wait or were set aside, and queue them again.\n" +
			"They are your own, unless --tenant, --all-tenants or --server names a server's.",
		Example: "  agent outbox\n  agent outbox --all-tenants\n  agent outbox --server https://hooks.example.com",
	})
	list := outboxOperation{http.MethodGet, events, server.Outbox.Events, []string{"state", "id", "after", "limit"}}
	requeue := outboxOperation{http.MethodPost, "/v1/outbox/requeue", server.Outbox.Requeue, []string{"id"}}
	discard := outboxOperation{http.MethodDelete, events, server.Outbox.Discard, []string{"state", "id"}}
	cmd.AddCommand(list.command(&cobra.Command{
		Use: "events [HOOK]", Short: "List the events, from the oldest", Args: usageArgs(cobra.MaximumNArgs(1)),
		Example: "  agent outbox events --tenant acme --state set_aside",
	}), requeue.command(&cobra.Command{
		Use: "requeue [HOOK]", Short: "Queue the events that were set aside again", Args: usageArgs(cobra.MaximumNArgs(1)),
		Example: "  agent outbox requeue audit --all-tenants --source operator",
	}), discard.command(&cobra.Command{
		Use: "discard HOOK", Short: "Drop a hook's events without delivering them", Args: usageArgs(cobra.ExactArgs(1)),
		Example: "  agent outbox discard webhook --tenant acme --state set_aside",
	}))
	return cmd
}

type outboxFlags struct {
	recordFlags
	address    string
	allTenants bool
}

// command completes cmd.
func (op outboxOperation) command(cmd *cobra.Command) *cobra.Command {
	var f outboxFlags
	parameters := append([]string{"source"}, op.parameters...)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		query := url.Values{}
		if len(args) > 0 {
			query.Set("hook", args[0])
		}
		for _, name := range append(parameters, "tenant") {
			if flag := cmd.Flags().Lookup(name); flag.Changed {
				query.Set(name, flag.Value.String())
			}
		}
		answer, err := f.ask(cmd, op, query)
		if err != nil {
			return refusalAsUsage(err)
		}
		if answer.Next != "" {
			warn(cmd, fmt.Sprintf("there may be more: add --after %d", answer.Events[len(answer.Events)-1].ID))
		}
		if f.json {
			return printJSONLine(cmd.OutOrStdout(), answer)
		}
		none := "There are no such events.\n"
		if cmd.Name() == "outbox" && len(query) == 0 {
			none = "The outbox is empty.\n"
		}
		_, err = io.WriteString(cmd.OutOrStdout(), cmp.Or(describeOutbox(answer), none))
		return err
	}
	flags := cmd.Flags()
	flags.StringVar(&f.database, "database", "", "use this `DATABASE`, a file or a postgres:// URL")
	flags.StringVar(&f.tenant, "tenant", "", "the events of a server's tenant with this `NAME`")
	flags.BoolVar(&f.allTenants, "all-tenants", false, "the events of all of a server's tenants")
	flags.StringVar(&f.address, "server", "", "ask the agent serve at this `URL`, with the token in AGENT_TOKEN")
	flags.BoolVar(&f.json, "json", false, "print the answer as JSON")
	for _, name := range parameters {
		flags.String(name, "", outboxParameters[name])
	}
	return cmd
}

func (f *outboxFlags) ask(
	cmd *cobra.Command, op outboxOperation, query url.Values,
) (answer server.OutboxAnswer, err error) {
	switch err := refuseEmpty(cmd, "database", "tenant", "server"); {
	case err != nil:
		return answer, err
	case f.allTenants && f.tenant != "":
		return answer, usageError(errors.New("--tenant and --all-tenants exclude each other: give one"))
	case f.address != "" && f.database != "":
		return answer, usageError(errors.New("--server and --database exclude each other: give one"))
	}
	if f.address != "" {
		client, err := serverClient(f.address)
		if err != nil {
			return answer, err
		}
		defer client.Close()
		err = client.Call(cmd.Context(), op.method, op.path+"?"+query.Encode(), &answer)
		return answer, err
	}
	direct := func(s *store.Store) (err error) {
		answer, err = op.direct(server.Outbox{Store: s, Local: !f.allTenants && f.tenant == ""}, cmd.Context(), query)
		return err
	}
	if !f.allTenants {
		err = f.withRecords(cmd, direct)
		return answer, err
	}
	database, err := server.Database(f.database)
	if err != nil {
		return answer, usageError(err)
	}
	err = withStore(cmd, database, direct)
	return answer, err
}

func describeOutbox(answer server.OutboxAnswer) string {
	switch {
	case answer.Requeued != nil:
		return "Queued " + english.Plural(int(*answer.Requeued), "event", "") + " again.\n"
	case answer.Discarded != nil:
		return "Discarded " + english.Plural(int(*answer.Discarded), "event", "") + ".\n"
	}
	var out strings.Builder
	for i, q := range answer.Queues {
		if q.Tenant != "" && (i == 0 || q.Tenant != answer.Queues[i-1].Tenant) {
			out.WriteString(termtext.Line(q.Tenant) + "\n")
		}
		out.WriteString(describeQueues([]store.Queue{q.Queue}))
	}
	for _, e := range answer.Events {
		about := fmt.Sprintf("%s %s (%s) %s %s", e.Tenant, e.Hook.Name, e.Hook.Source, e.EventName, e.EventID)
		fmt.Fprintf(&out, "%6d  %s  %-9s  %s  %s\n", e.ID, e.Queued.Local().Format(time.DateTime),
			termtext.Line(e.State), excerpt(strings.TrimSpace(about), 300), byteSize(e.Bytes))
		if e.LastError != "" {
			fmt.Fprintf(&out, "        try %d: %s\n", e.Tries, excerpt(e.LastError, 300))
		}
	}
	return out.String()
}
