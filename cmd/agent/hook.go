package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/bridge/resident"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
)

func newHookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "hook --host NAME",
		Short: "Answer one hook call of another agent",
		Long: "Reads the host's payload on stdin, runs your hooks, and answers in the form that this host enforces. " +
			"agent install writes it into the host's settings.",
		Example: "  agent hook --host claude-code < payload.json",
		// A bad flag has to be answered in the host's form too.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if slices.Contains(args, "-h") || slices.Contains(args, "--help") {
				return cmd.Help()
			}
			if status := resident.Hook(cmd.Context(), args, parseHookFlags); status != 0 {
				return &exitError{status: status}
			}
			return nil
		},
	}
	new(hostsettings.BridgeFlags).Define(cmd.Flags())
	return cmd
}

func parseHookFlags(args []string) (resident.Flags, error) {
	flags, err := hostsettings.ParseBridgeFlags(args)
	host, unknown := bridge.Lookup(flags.Host)
	entry, invalid := bridge.NewEntry(flags)
	if err := cmp.Or(err, invalid); err != nil {
		return resident.Flags{Host: host}, fmt.Errorf("%w (see agent hook --help)", err)
	}
	return resident.Flags{Host: host, Timeout: flags.Timeout, Entry: entry}, unknown
}

func newResidentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resident",
		Short: "Run the process that keeps hooks loaded for agent hook",
		Long: "agent hook starts this process by itself, and it leaves after ten idle minutes (AGENT_RESIDENT_IDLE) " +
			"unless observed events wait. AGENT_RESIDENT=off does without it.",
		Example: "  agent resident status\n  agent resident stop",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return resident.Serve(cmd.Context(), parseHookFlags, cmd.OutOrStdout())
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "status",
		Short:   "Say which resident process runs, and exit 1 if none does",
		Example: "  agent resident status",
		Args:    usageArgs(cobra.NoArgs),
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := resident.Status()
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), status)
			}
			return err
		},
	}, &cobra.Command{
		Use:     "stop",
		Short:   "End the resident process; events that wait stay in the outbox",
		Example: "  agent resident stop",
		Args:    usageArgs(cobra.NoArgs),
		RunE:    func(*cobra.Command, []string) error { return resident.Stop() },
	})
	return cmd
}
