package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wasmhooks/wasmhooks/internal/runner"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
)

const maxAskTimeout = 7 * 24 * time.Hour

// runnerFlags are the flags of every command that runs our own agent.
type runnerFlags struct {
	appFlags
	runner.Options
}

func (f *runnerFlags) register(cmd *cobra.Command) {
	f.appFlags.register(cmd)
	flags := cmd.Flags()
	flags.SetNormalizeFunc(otherSpellings)
	flags.StringVarP(&f.Model, "model", "m", "", "the `MODEL`: anthropic/NAME, openai/NAME or script:FILE (or set AGENT_MODEL)")
	flags.StringVar(&f.FallbackModel, "fallback-model", "",
		"use these `MODELS`, in order, for the rest of a turn when the first is unavailable")
	flags.StringVar(&f.OutputFormat, "output-format", "", "print as `FORMAT`: text (the default), json or stream-json")
	flags.BoolVar(&f.IncludePartialMessages, "include-partial-messages", false, "in stream-json, send replies as they arrive")
	flags.StringVar(&f.Protocol, "protocol", "", "shape JSON for this `SDK`: letta (the default), or claude (the default with --verbose)")
	flags.IntVar(&f.MaxTurns, "max-turns", 0, "end a turn after `N` model steps")
	flags.Func("max-thinking-tokens", "let the model reason for up to `N` tokens", func(text string) error {
		tokens, err := strconv.ParseUint(text, 10, 31)
		f.MaxThinkingTokens = new(int64(tokens))
		return errors.Unwrap(err)
	})
	flags.StringVar(&f.SystemPrompt, "system-prompt", "", "replace the system prompt with `TEXT`")
	flags.StringVar(&f.SystemAppend, "append-system-prompt", "", "add `TEXT` to the system prompt")
	flags.StringSliceVar(&f.SettingSources, "setting-sources", nil,
		"read AGENTS.md, CLAUDE.md and Claude Code's settings only from these `SOURCES`: user, project, local or ''")

	flags.StringArrayVar(&f.AllowedTools, "allowedTools", nil,
		"run what these `RULES` name without approval, such as Edit,Write,Bash(git status:*)")
	flags.StringArrayVar(&f.DisallowedTools, "disallowedTools", nil, "never run what these `RULES` name")
	flags.Func("tools", "offer only the built-in tools with these `NAMES`", func(names string) error {
		f.Tools = &names
		return nil
	})
	flags.BoolVar(&f.Yolo, "yolo", false, "run every tool without approval; hooks and --disallowedTools still block")
	flags.StringVar(&f.PermissionMode, "permission-mode", "", "the `MODE`: default, acceptEdits, bypassPermissions, plan or dontAsk")
	flags.Func("ask-timeout", "let a hook's ask wait this much `TIME`, such as 10m, for agent allow or agent deny",
		func(text string) error {
			timeout, err := time.ParseDuration(text)
			if err != nil || timeout < 0 || timeout > maxAskTimeout {
				return errors.New("give a time from 0 to 168h, such as 90s or 10m")
			}
			f.AskTimeout = &timeout
			return nil
		})
	flags.StringArrayVar(&f.AddDirs, "add-dir", nil, "treat this `FOLDER` as part of the project")
	flags.StringArrayVar(&f.MCPConfigs, "mcp-config", nil, "use the MCP servers in `FILE_OR_JSON`, in Claude Code's format")
	flags.BoolVar(&f.StrictMCPConfig, "strict-mcp-config", false, "leave out the servers in the project's .mcp.json")

	flags.StringVar(&f.Conversation, "conversation", "", "go on with the conversation `ID`, which is made if it is new")
	flags.BoolVar(&f.Continue, "continue", false, "go on with this directory's last conversation")
	flags.StringVar(&f.Agent, "agent", "", "be the agent `ID`, which is made if it is new")
	flags.StringVar(&f.AgentName, "agent-name", "", "the agent's `NAME` in events (or set AGENT_NAME)")
	flags.BoolVar(&f.NoPersistence, "no-session-persistence", false, "do not store the conversation")
}

// registerSDK adds the flags that only SDKs send. docs/reference/sdks.md lists them, and --help does not.
func (f *runnerFlags) registerSDK(cmd *cobra.Command) {
	flags := pflag.NewFlagSet("sdk", pflag.ContinueOnError)
	flags.BoolVar(&f.Verbose, "verbose", false, "")
	flags.BoolVar(&f.New, "new", false, "")
	flags.BoolVar(&f.NewAgent, "new-agent", false, "")
	flags.BoolVar(&f.StrictResume, "strict-resume", false, "")
	flags.StringVar(&f.MemoryBlocks, "memory-blocks", "", "")
	flags.StringArrayVar(&f.BlockValues, "block-value", nil, "")
	flags.StringVar(&f.Resume, "resume", "", "")
	flags.StringVar(&f.ResumeAt, "resume-session-at", "", "")
	flags.StringVar(&f.ResumeDropsTurn, "resume-drops-turn", "", "")
	flags.StringVar(&f.ProjectConfigRoot, "project-config-root", "", "")
	flags.Float64Var(&f.MaxBudgetUSD, "max-budget-usd", 0, "")
	flags.StringVar(&f.SessionID, "session-id", "", "")
	flags.BoolVar(&f.Fork, "fork-session", false, "")
	flags.StringVar(&f.Thinking, "thinking", "", "")
	flags.StringVar(&f.Effort, "effort", "", "")
	flags.Int64Var(&f.TaskBudget, "task-budget", 0, "")
	flags.StringVar(&f.JSONSchema, "json-schema", "", "")
	flags.StringVar(&f.PermissionPromptTool, "permission-prompt-tool", "", "")
	flags.StringVar(&f.PermissionPrompts, "permission-prompts", "", "")
	flags.BoolVar(&f.MayBypass, "allow-dangerously-skip-permissions", false, "")
	flags.StringArrayVar(&f.Settings, "settings", nil, "")
	for _, name := range strings.Fields(meaninglessSwitches + " " + alwaysSoSwitches) {
		flags.Bool(name, false, "")
	}
	for _, name := range strings.Fields(meaninglessValues + " " + alwaysSoValues) {
		flags.String(name, "", "")
	}
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	cmd.Flags().AddFlagSet(flags)
}

const (
	// These ask for what the runner does anyway.
	alwaysSoSwitches = "await-initialize managed-settings-in-initialize no-memfs no-skills no-system-info-reminder"
	alwaysSoValues   = "initialize-fields"
	// These are about features that the runner lacks, and none of them restricts the agent.
	meaninglessSwitches = "debug debug-to-stderr include-hook-events memfs session-mirror"
	meaninglessValues   = `betas channels debug-file embedding init-blocks memfs-startup plugin-dir plugin-dir-no-mcp
		reflection-behavior reflection-step-count reflection-trigger skill-sources system tags thinking-display`
)

// otherSpellings maps the names that one SDK uses to the flag that does the same.
func otherSpellings(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "allowed-tools":
		name = "allowedTools"
	case "disallowed-tools":
		name = "disallowedTools"
	case "dangerously-skip-permissions":
		name = "yolo"
	case "system-custom":
		name = "system-prompt"
	case "system-append":
		name = "append-system-prompt"
	case "managed-settings":
		name = "settings"
	}
	return pflag.NormalizedName(name)
}

// check refuses bad values, and names the flags that have no meaning.
func (f *runnerFlags) check(cmd *cobra.Command, leaveOut func(string)) error {
	flags := cmd.Flags()
	switch {
	case flags.Changed("max-turns") && f.MaxTurns < 1:
		return errors.New("--max-turns must be 1 or more")
	case flags.Changed("task-budget") && f.TaskBudget < 1:
		return errors.New("--task-budget must be 1 or more")
	case flags.Changed("max-budget-usd") && !(f.MaxBudgetUSD > 0):
		return errors.New("--max-budget-usd must be above zero")
	}
	if flags.Changed("disallowedTools") {
		// Claude Code takes such a word for one more rule, where we would take it for the prompt.
		if i := slices.IndexFunc(flags.Args(), permit.LooksLikeRule); i >= 0 {
			return fmt.Errorf("%q stands alone: join it to the value of --disallowedTools with a comma, or put the prompt in quotes", flags.Arg(i))
		}
	}
	if i := slices.IndexFunc(flags.Args(), looksLikeMCPConfig); i >= 0 && flags.Changed("mcp-config") {
		return fmt.Errorf("%.80q stands alone: give it an --mcp-config of its own, or put the prompt in quotes", flags.Arg(i))
	}
	var meaningless []string
	for _, name := range strings.Fields(meaninglessSwitches + " " + meaninglessValues) {
		if flags.Changed(name) {
			meaningless = append(meaningless, "--"+name)
		}
	}
	if f.PermissionMode == "auto" {
		leaveOut("--permission-mode auto is taken as default: no model approves tools here")
	}
	if len(meaningless) > 0 {
		leaveOut("these flags have no meaning here, and are ignored: " + strings.Join(meaningless, ", "))
	}
	return refuseEmpty(cmd, "conversation", "resume", "agent", "session-id", "resume-session-at", "resume-drops-turn")
}

// looksLikeMCPConfig picks out a word that Claude Code would take for one more value of --mcp-config.
func looksLikeMCPConfig(word string) bool {
	isFile := strings.HasSuffix(word, ".json") && !strings.ContainsAny(word, " \n")
	return isFile || strings.HasPrefix(word, "{") && strings.Contains(word, `"mcpServers"`)
}
