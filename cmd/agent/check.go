package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/author"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
	"github.com/wasmhooks/wasmhooks/internal/bridge"
	"github.com/wasmhooks/wasmhooks/internal/runner/claude"
	"github.com/wasmhooks/wasmhooks/internal/runner/mcp"
)

// checkReport is the output of agent check.
type checkReport struct {
	app.Report
	Hooks   []checkedHook   `json:"hooks"`
	Hosts   []bridge.Report `json:"hosts"`
	Servers []mcp.Report    `json:"mcp_servers"`
	Sandbox []string        `json:"sandbox"`
	// ClaudeHooks are those that the runner takes from Claude Code's settings.
	ClaudeHooks []claude.HookReport `json:"claude_code_hooks"`
}

// checkedHook is a hook with what only agent check finds out.
type checkedHook struct {
	app.HookReport
	// WarmUp is set for a hook that warms up, or would gain from it.
	WarmUp *engine.WarmUp `json:"warm_up,omitempty"`
}

func newCheckCommand() *cobra.Command {
	var flags appFlags
	var asJSON bool
	var mcpConfigs []string
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Show which hooks load, from where, and with which limits and grants",
		Long: "Loads and initialises every hook, and lists the MCP servers without starting them. " +
			"The exit status is 2 if the configuration has a fault, and each fault is a line on stderr.",
		Example: `  agent check
  agent check --config ci.toml --json`,
		Args: noArgs("name a file with --config"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			opened, err := flags.open(cmd, func(options *app.Options) {
				options.Ephemeral, options.KeepBroken, options.Warn = true, true, nil
			})
			if err != nil {
				return err
			}
			defer closeApp(cmd, opened)
			report := checkReport{Report: opened.Report(), Hosts: bridge.Reports(cmd.Context(), opened)}
			report.Sandbox = opened.DescribeSandbox()
			report.ClaudeHooks = claude.ListHooks(opened.Options().Policy)
			report.addHooks(cmd.Context(), opened.Engine())
			if err := report.addServers(opened, mcpConfigs); err != nil {
				return usageError(err)
			}
			if asJSON {
				err = printJSON(cmd.OutOrStdout(), report)
			} else {
				_, err = io.WriteString(cmd.OutOrStdout(), report.text())
			}
			for _, warning := range report.Warnings {
				warn(cmd, warning)
			}
			if err == nil && !report.OK {
				err = usageError(errors.Join(opened.Problems()...))
			}
			return err
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	cmd.Flags().StringArrayVar(&mcpConfigs, "mcp-config", nil, "also list the MCP servers in `FILE_OR_JSON`")
	return cmd
}

func (r *checkReport) addHooks(ctx context.Context, loaded *engine.Engine) {
	r.Hooks = []checkedHook{}
	for i, info := range loaded.Hooks() {
		checked := checkedHook{HookReport: r.Report.Hooks[i]}
		// The standard hooks prepare as they initialise, so they need no advice.
		if info.WarmUp != nil || !strings.HasPrefix(checked.Module, config.BuiltinPrefix) {
			warmUp, _ := loaded.WarmUp(ctx, info.ID())
			if warmUp.On || warmUp.Gains() {
				checked.WarmUp = &warmUp
			}
		}
		r.Hooks = append(r.Hooks, checked)
		if source := author.NewerSource(checked.Module, filepath.Dir(checked.File)); source != "" {
			r.Warnings = append(r.Warnings, fmt.Sprintf("hook %q: %s is newer than the module, which is what runs: "+
				"build the hook again with agent add", checked.Name, source))
		}
	}
}

// addServers takes a fault in a project's .mcp.json for a warning, since it stops no run.
func (r *checkReport) addServers(opened *app.App, mcpConfigs []string) error {
	place := mcp.Place{Dir: opened.Options().Dir, Getenv: os.Getenv}
	given, err := place.ReadFlags(mcpConfigs)
	found := place.ReadProject(opened.Options().TrustProject, nil)
	r.Servers = mcp.Reports(slices.Concat(found.Servers, given), opened.Masker())
	r.Warnings = append(r.Warnings, found.Warnings...)
	return err
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (r *checkReport) text() string {
	var out strings.Builder
	row := func(label string, parts ...string) {
		if value := strings.Join(parts, ", "); value != "" {
			fmt.Fprintf(&out, "  %-8s %s\n", label, termtext.Line(value))
		}
	}
	out.WriteString("Configuration\n")
	for _, file := range r.Files {
		if file.SetAside {
			file.Path += " (set aside by agent trust --never)"
		}
		row(string(file.Scope), file.Path)
	}
	if len(r.Files) == 0 {
		row("files", "none; agent init writes one")
	}
	row("folder", r.ProjectDir)
	row("settings", fmt.Sprint("max_stop_blocks ", r.MaxStopBlocks))
	row("model", r.Model)
	for _, to := range r.Reporting {
		row("report", to.Server, "with the token in "+to.Token, "as policy "+r.PolicyVersion)
	}
	out.WriteString("\n")
	for _, line := range r.Sandbox {
		fmt.Fprintln(&out, termtext.Line(line))
	}
	for i := range r.Hooks {
		fmt.Fprintf(&out, "\nHook %s\n", termtext.Line(r.Hooks[i].Name))
		hookRows(&r.Hooks[i], row)
	}
	if len(r.Hooks) == 0 {
		out.WriteString("\nNo hooks.\n")
	}
	for _, hook := range r.ClaudeHooks {
		fmt.Fprintln(&out, "\nClaude Code's hook, under the Claude Agent SDK")
		row("name", hook.Name)
		row("from", hook.File)
		row("command", hook.Command)
		scriptRows(hook.Scripts, row)
		row("events", hook.Event)
		row("matcher", hook.Matcher)
		if hook.Error != "" {
			row("status", "does not run: "+hook.Error)
		}
	}
	for _, server := range r.Servers {
		fmt.Fprintf(&out, "\nMCP server %s\n", termtext.Line(server.Name))
		row("from", cmp.Or(server.File, "--mcp-config"))
		row(server.Type, server.Target)
		row("reads", server.Variables...)
		row("warning", server.Warnings...)
		if server.Error != "" {
			row("status", "does not start: "+server.Error)
		}
	}
	var absent []string
	for i := range r.Hosts {
		if host := &r.Hosts[i]; host.Configured || len(host.Seen) > 0 || len(host.Warnings) > 0 {
			fmt.Fprintf(&out, "\nHost %s\n", host.Name)
			hostRows(host, row)
		} else {
			absent = append(absent, host.Name)
		}
	}
	if len(absent) > 0 {
		fmt.Fprintf(&out, "\nHosts not installed (agent install HOST): %s\n", strings.Join(absent, ", "))
	}
	return out.String()
}

func hookRows(hook *checkedHook, row func(label string, parts ...string)) {
	known := func(label string, value any) []string {
		if text := fmt.Sprint(value); !slices.Contains([]string{"", "0", "0s", "0B"}, text) {
			return []string{strings.TrimSpace(label + " " + text)}
		}
		return nil
	}
	row("from", strings.TrimSuffix(fmt.Sprint(hook.File, ":", hook.Line), ":0"))
	if hook.Scope == config.OrganisationScope {
		row("scope", "the organisation's: no flag or later file loosens it")
	}
	switch {
	case hook.Unsandboxed != "":
		row("runs", hook.Unsandboxed+" (not sandboxed: it has all your rights)")
	case hook.Command != nil:
		row("command", fmt.Sprintf("%q", hook.Command))
	default:
		row("module", slices.Concat(known("", hook.Module), known("", hook.Kind), known("version", hook.Version))...)
	}
	scriptRows(hook.Scripts, row)
	if hook.Command == nil {
		row("sha256", hook.SHA256)
	}
	row("events", strings.Trim(fmt.Sprint(hook.Events), "[]"))
	row("matcher", hook.Matcher)
	for _, field := range slices.Sorted(maps.Keys(hook.When)) {
		row("when", fmt.Sprintf("%s = %q", field, hook.When[field]))
	}
	if hook.Error != "" {
		row("status", "does not run, and fails these events (see below)")
		return
	}
	row("mode", append([]string{string(hook.Mode)}, known("on_failure", hook.OnFailure)...)...)
	row("limits", slices.Concat(known("timeout", hook.Timeout), known("memory", hook.Memory), known("fuel", hook.Fuel),
		known("run_timeout", hook.RunTimeout), known("model_timeout", hook.ModelTimeout))...)
	if hook.Unsandboxed != "" {
		return
	}
	row("warm-up", describeWarmUp(hook.WarmUp))
	row("grants", cmp.Or(strings.Join(config.DescribeGrant(hook.Grant), ", "), "none"))
	if len(hook.Wants) > 0 {
		row("wants", strings.Join(hook.Wants, ", ")+" (asked for by its manifest, and not granted)")
	}
	if !hook.Trusted {
		row("trust", "none: it runs within your ceiling, and its words are labelled as its own")
	}
}

func scriptRows(digests map[string]string, row func(label string, parts ...string)) {
	for _, path := range slices.Sorted(maps.Keys(digests)) {
		row("script", path, "sha256 "+digests[path])
	}
}

func describeWarmUp(w *engine.WarmUp) string {
	switch {
	case w == nil:
		return ""
	case w.Dropped != "":
		return "dropped: " + w.Dropped
	case w.On:
		return fmt.Sprintf("on: a made-up event takes %d fuel, and %d without", w.WarmFuel, w.ColdFuel)
	}
	return fmt.Sprintf("off; it would gain from warm_up = true: a made-up event takes %d fuel, and would take %d",
		w.ColdFuel, w.WarmFuel)
}
