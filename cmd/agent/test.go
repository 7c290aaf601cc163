package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/app/records"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/store"
)

const testHelp = `Builds the hook in FOLDER (by default this one) and runs the cases in its tests folder in the
real sandbox. No host call reaches the outside. CASES are .toml files or folders of them:

  [[case]]
  name = "blocks a force push"
  event = { hook_event_name = "PreToolUse", tool_name = "Bash", tool_input = { command = "git push -f" } }
  config = { branches = ["main"] }    # optional, as are grant, before (earlier events) and:
  replies = [{ op = "http", url = "https://ci.example.com/status", ok = { status = 200, body = "red" } }]
  expect = { decision = "block", reason_contains = "force" }

expect takes decision, reason, reason_contains, context, context_contains, updated_input,
updated_output, failure, log_contains, max_fuel, hooks and calls. "agent schema cases" has all keys.

Exits 1 if a case or the build fails, and 2 if a case is malformed or there are none.`

type testFlags struct {
	suite                        author.Suite
	only, junit, fromLog, expect string
	watch, verbose               bool
}

func newTestCommand() *cobra.Command {
	var f testFlags
	cmd := &cobra.Command{
		Use:   "test [FOLDER|FILE|MODULE|BUNDLE] [CASES...]",
		Short: "Run a hook's or a policy's test cases in the sandbox",
		Long:  testHelp,
		Example: `  agent test --watch
  agent test --config agent.toml --junit report.xml
  agent test oci://ghcr.io/acme/policy:1.2.0
  agent test builtin:guard guard-cases.toml
  agent test --from-log 42 --expect block`,
		RunE: f.test,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.suite.Policy, "config", "",
		"test the whole policy in this `FILE`, by default with the tests folder beside it")
	flags.StringVar(&f.only, "run", "", "run only the cases whose name matches this `REGEXP`")
	flags.BoolVarP(&f.watch, "watch", "w", false, "run again whenever a file changes")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "show all logs of the cases that pass too")
	flags.StringVar(&f.junit, "junit", "",
		"write a JUnit XML report to this `FILE`, or in place of the usual output for -")
	flags.StringVar(&f.fromLog, "from-log", "", "first make a case of the record with this `ID` in agent log: "+
		"last for the newest, - for JSON lines on stdin")
	flags.StringVar(&f.expect, "expect", "",
		"with --from-log, the `DECISION` that the case should expect, if not the recorded one")
	return cmd
}

func (f *testFlags) test(cmd *cobra.Command, args []string) (err error) {
	if err := refuseEmpty(cmd, "config", "junit", "from-log", "expect"); err != nil {
		return err
	}
	if err := f.suite.Choose(args); err != nil {
		return usageError(err)
	}
	f.suite.Only, err = regexp.Compile(f.only)
	if err != nil {
		return usageError(fmt.Errorf("--run: %w", err))
	}
	if err := f.addRecords(cmd); err != nil {
		return usageError(err)
	}
	ctx, stop := untilInterrupted(cmd)
	defer stop()
	f.suite.Diagnostics = cmd.ErrOrStderr()
	if !f.watch {
		return f.runOnce(ctx, cmd)
	}
	f.suite.Watch(ctx, func() {
		err := f.runOnce(ctx, cmd)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !errors.Is(err, errCasesFailed) {
			warn(cmd, err.Error())
		}
		cmd.PrintErrf("Watching for changes since %s. Ctrl-C ends it.\n\n", time.Now().Format(time.TimeOnly))
	})
	return nil
}

var errCasesFailed = &exitError{status: exitFailed}

func (f *testFlags) runOnce(ctx context.Context, cmd *cobra.Command) error {
	out := cmd.OutOrStdout()
	if f.junit == "-" {
		out = cmd.ErrOrStderr()
	}
	var results []author.Result
	failed := 0
	ready := showWait(cmd, "Compiling")
	stopped := f.suite.Run(ctx, func(result author.Result) {
		ready()
		results = append(results, result)
		if !result.Passed() {
			failed++
		}
		_, _ = io.WriteString(out, formatResult(&result, f.verbose))
	})
	ready()
	if err := f.writeJUnit(cmd, results, stopped); err != nil {
		return errors.Join(stopped, err)
	}
	if stopped != nil {
		if errors.Is(stopped, author.ErrBuild) || ctx.Err() != nil {
			return printable(stopped)
		}
		return usageError(stopped)
	}
	if _, err := fmt.Fprintf(out, "%d passed, %d failed\n", len(results)-failed, failed); err != nil || failed == 0 {
		return err
	}
	return errCasesFailed
}

func (f *testFlags) writeJUnit(cmd *cobra.Command, results []author.Result, stopped error) error {
	if f.junit == "" {
		return nil
	}
	report, err := author.JUnit(results, stopped)
	if err != nil {
		return err
	}
	if f.junit == "-" {
		_, err = cmd.OutOrStdout().Write(report)
		return err
	}
	if err := os.MkdirAll(filepath.Dir(f.junit), 0o777); err != nil {
		return err
	}
	return os.WriteFile(f.junit, report, 0o666)
}

// quietLogLines is how much of its logs a case that passes shows.
const quietLogLines = 5

func formatResult(result *author.Result, verbose bool) string {
	var out strings.Builder
	detail := fmt.Sprintf("%s, fuel %s", result.Decision, humanize.Comma(result.Fuel))
	if result.Ran == 0 {
		detail = "no hook ran"
	}
	if result.Passed() {
		fmt.Fprintf(&out, "ok    %s (%s)\n", termtext.Line(result.Name), detail)
	} else {
		fmt.Fprintf(&out, "FAIL  %s (%s)\n      %s:%d\n",
			termtext.Line(result.Name), detail, termtext.Line(result.File), result.Line)
	}
	for line := range strings.Lines(strings.Join(result.Differences, "\n")) {
		fmt.Fprintf(&out, "      %s\n", termtext.Text(strings.TrimSuffix(line, "\n")))
	}
	shown := 0
	for line := range strings.Lines(strings.Join(result.Logs, "\n")) {
		shown++
		if shown > quietLogLines && result.Passed() && !verbose {
			out.WriteString("      | ... (-v shows the rest)\n")
			break
		}
		fmt.Fprintf(&out, "      | %s\n", termtext.Text(strings.TrimSuffix(line, "\n")))
	}
	return out.String()
}

func (f *testFlags) addRecords(cmd *cobra.Command) error {
	if f.fromLog == "" {
		if f.expect != "" {
			return errors.New("--expect goes with --from-log")
		}
		return nil
	}
	found, err := findRecords(cmd, f.fromLog)
	if err != nil {
		return err
	}
	file, added, err := f.suite.AddRecords(found, abi.Decision(f.expect))
	for _, name := range added {
		cmd.PrintErrln(termtext.Line(fmt.Sprintf("Added the case %q to %s.", name, file)))
	}
	return printable(err)
}

func findRecords(cmd *cobra.Command, id string) (found []store.Entry, err error) {
	if id == "-" {
		return records.Parse(cmd.InOrStdin())
	}
	err = withStore(cmd, "", func(log *store.Store) error {
		if id == "last" {
			found, err = records.Last(cmd.Context(), log)
		} else {
			found, err = records.Find(cmd.Context(), log, "", id)
		}
		return err
	})
	return found, err
}
