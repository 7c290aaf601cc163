package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/bridge/resident"
)

type hookFlags struct {
	appFlags
	host    string
	timeout time.Duration
	env     []string
}

func (f *hookFlags) register(cmd *cobra.Command) {
	f.appFlags.register(cmd)
	cmd.Flags().StringVar(&f.host, "host", "", "the agent that calls: claude-code, codex, gemini or letta")
	cmd.Flags().StringArrayVar(&f.env, "env", nil, "`NAME=FOLDER` for HOME, AGENT_HOME or XDG_*_HOME; "+
		"with any, the environment has no say in which policy applies")
	cmd.Flags().DurationVar(&f.timeout, "timeout", 0, "refuse the call after this `TIME`, "+
		"which must be shorter than the host's timeout (default: 5s under the host's default)")
}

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
	new(hookFlags).register(cmd)
	return cmd
}

func parseHookFlags(args []string) (resident.Flags, error) {
	var f hookFlags
	cmd := &cobra.Command{}
	f.register(cmd)
	cmd.Flags().SetOutput(io.Discard)
	err := cmd.Flags().Parse(args)
	entry := bridge.Entry{Policy: f.policy, Env: f.env}
	switch {
	case err != nil:
		f.host = hostAmong(args)
	case cmd.Flags().NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", cmd.Flags().Arg(0))
	case f.host == "":
		err = errors.New("--host is missing")
	case f.timeout < 0:
		err = errors.New("--timeout is negative")
	default:
		err = cmp.Or(refuseEmpty(cmd, "config", "server"), entry.Check())
	}
	host, unknown := bridge.Lookup(f.host)
	if err != nil {
		return resident.Flags{Host: host}, fmt.Errorf("%w (see agent hook --help)", err)
	}
	return resident.Flags{Host: host, Timeout: f.timeout, Entry: entry}, unknown
}

// hostAmong finds --host in arguments that do not parse.
func hostAmong(args []string) string {
	for i, arg := range args {
		if name, ok := strings.CutPrefix(arg, "--host="); ok {
			return name
		} else if arg == "--host" && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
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
