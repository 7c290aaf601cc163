// Package runner puts a session together from the runner's options: the model, the permissions,
// the stored conversation, and a wire format on standard input and output.
package runner

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/mcp"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
)

// The formats of input and output, and the protocols.
const (
	Text       = "text"
	JSON       = "json"
	StreamJSON = "stream-json"

	Letta  = "letta"
	Claude = "claude"
)

// everyMCPTool is a rule.
const everyMCPTool = "mcp__*"

// Options holds the runner's flags, each under the flag's name.
type Options struct {
	KeptOptions

	InputFormat, OutputFormat, Protocol string
	Verbose, IncludePartialMessages     bool
	// Silent leaves standard output to the caller.
	Silent bool

	MemoryBlocks string
	BlockValues  []string
	JSONSchema   string

	MCPConfigs      []string
	StrictMCPConfig bool
	// AllowCommands lets an SDK's prompts be /goal, /compact and /clear.
	AllowCommands bool

	// Tools is nil for all the built-in tools.
	Tools                                   *string
	PermissionMode                          string
	Yolo, MayBypass                         bool
	AllowedTools, DisallowedTools, AddDirs  []string
	PermissionPromptTool, PermissionPrompts string
	ProjectConfigRoot                       string
	Settings                                []string

	Agent, Conversation, Resume, SessionID string
	ResumeAt, ResumeDropsTurn              string
	NewAgent, New, Continue, Fork          bool
	// StrictResume says that the ids come from the Letta Code SDK, which resumes only what exists.
	StrictResume bool

	// resuming says that [Options.ResumeGoal] has been called, and restrictions are then the goal's.
	resuming     bool
	restrictions permit.Restrictions
}

// KeptOptions are the flags that a goal keeps for when it is resumed. None of them approves a
// tool: that takes a flag on each run.
type KeptOptions struct {
	Model         string `json:"model,omitempty"`
	FallbackModel string `json:"fallback_model,omitempty"`
	JudgeModel    string `json:"judge_model,omitempty"`
	// EnvModel and EnvJudgeModel come from AGENT_MODEL and AGENT_JUDGE_MODEL.
	EnvModel          string  `json:"env_model,omitempty"`
	EnvJudgeModel     string  `json:"env_judge_model,omitempty"`
	MaxTurns          int     `json:"max_turns,omitempty"`
	MaxThinkingTokens *int64  `json:"max_thinking_tokens,omitempty"`
	Thinking          string  `json:"thinking,omitempty"`
	Effort            string  `json:"effort,omitempty"`
	SystemPrompt      string  `json:"system_prompt,omitempty"`
	SystemAppend      string  `json:"system_append,omitempty"`
	TaskBudget        int64   `json:"task_budget,omitempty"`
	MaxBudgetUSD      float64 `json:"max_budget_usd,omitempty"`

	// AskTimeout is how long a hook's ask waits for a person. It is nil if none was named.
	AskTimeout *time.Duration `json:"ask_timeout,omitempty"`

	// SettingSources is nil if none were named, and empty for none at all.
	SettingSources []string `json:"setting_sources,omitzero"`

	MCPServers []mcp.Kept `json:"mcp_servers,omitempty"`

	AgentName     string `json:"agent_name,omitempty"`
	NoPersistence bool   `json:"no_persistence,omitempty"`
}

// UsageError is a mistake in options or configuration, as opposed to a run that failed.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Bidirectional reports whether prompts come as stream-json on standard input.
func (o *Options) Bidirectional() bool { return o.InputFormat == StreamJSON }

// complete fills in the defaults that depend on other options, and checks what needs no file.
func (o *Options) complete() error {
	o.InputFormat = cmp.Or(o.InputFormat, Text)
	o.OutputFormat = cmp.Or(o.OutputFormat, o.InputFormat)
	if o.Protocol == "" && o.Verbose {
		o.Protocol = Claude
	}
	o.Protocol = cmp.Or(o.Protocol, Letta)
	o.AgentName = cmp.Or(o.AgentName, os.Getenv("AGENT_NAME"))
	o.EnvModel = cmp.Or(os.Getenv("AGENT_MODEL"), o.EnvModel)
	o.EnvJudgeModel = cmp.Or(os.Getenv(JudgeModelVariable), o.EnvJudgeModel)
	if o.Model == "default" {
		o.Model = ""
	}
	err := cmp.Or(
		oneOf("--input-format", o.InputFormat, Text, StreamJSON),
		oneOf("--output-format", o.OutputFormat, Text, JSON, StreamJSON),
		oneOf("--protocol", o.Protocol, Letta, Claude),
		oneOf("--thinking", cmp.Or(o.Thinking, "adaptive"), "adaptive", "enabled", "disabled"),
		oneOf("--effort", cmp.Or(o.Effort, "low"), "low", "medium", "high", "xhigh", "max"),
		oneOf("--permission-prompts", cmp.Or(o.PermissionPrompts, "host"), "host", "none"),
	)
	choices := []bool{o.Conversation != "", o.Resume != "", o.Continue, o.New}
	choices = slices.DeleteFunc(choices, func(given bool) bool { return !given })
	switch {
	case err != nil:
		return err
	case o.Bidirectional() && o.OutputFormat != StreamJSON:
		return errors.New("--input-format stream-json needs --output-format stream-json")
	case len(choices) > 1:
		return errors.New("use only one of --conversation, --resume, --continue and --new")
	case o.NewAgent && (o.Agent != "" || o.Resume != "" || o.Continue):
		return errors.New("--new-agent cannot go with --agent, --resume or --continue")
	case o.ResumeAt != "" && o.Resume == "", o.ResumeDropsTurn != "" && o.ResumeAt == "":
		return errors.New("--resume-session-at needs --resume, and --resume-drops-turn needs both")
	case o.SessionID != "" && !o.Fork && (o.Conversation != "" || o.Resume != "" || o.Continue):
		return errors.New("--session-id names a new conversation: add --fork-session to start it from an old one")
	}
	return nil
}

func oneOf(flag, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	return fmt.Errorf("%s is %q: use %s", flag, value, strings.Join(choices, " or "))
}

// policy starts from a resumed goal's restrictions, and each flag replaces the one that it names.
func (o *Options) policy(cwd, home string) (policy permit.Policy, err error) {
	kept := o.restrictions
	policy = permit.Policy{Cwd: cwd, Home: home, Dirs: o.AddDirs, Deny: kept.Deny, Ask: kept.Ask, Only: kept.Only}
	policy.Sandbox = kept.Sandbox
	policy.Mode, err = permit.ParseMode(cmp.Or(o.PermissionMode, string(kept.Mode)))
	if err != nil {
		return policy, fmt.Errorf("--permission-mode: %w", err)
	}
	if o.Yolo && !policy.Mode.Restricts() {
		policy.Mode = permit.Bypass
	}
	policy.Allow, err = permit.ParseRules(o.AllowedTools...)
	if err != nil {
		return policy, fmt.Errorf("--allowedTools: %w", err)
	}
	if o.DisallowedTools != nil {
		policy.Deny, err = permit.ParseRules(o.DisallowedTools...)
		if err != nil {
			return policy, fmt.Errorf("--disallowedTools: %w", err)
		}
	}
	if o.Tools != nil && *o.Tools == "default" {
		policy.Only = nil
	} else if o.Tools != nil {
		// It picks among the built-in tools, and leaves those of MCP servers alone.
		only, err := permit.ParseRules(*o.Tools, everyMCPTool)
		if err != nil {
			return policy, fmt.Errorf("--tools: %w", err)
		}
		policy.Only = [][]permit.Rule{only}
	}
	for _, dir := range o.AddDirs {
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			return policy, fmt.Errorf("--add-dir: %q is not a folder", dir)
		}
	}
	return policy, nil
}

// notes is what the options add to the system prompt. Letta's memory blocks become fixed text.
func (o *Options) notes() (string, error) {
	type block struct{ Label, Value string }
	var blocks []block
	if o.MemoryBlocks != "" && json.Unmarshal([]byte(o.MemoryBlocks), &blocks) != nil {
		return "", errors.New(`--memory-blocks must be a JSON list such as [{"label": "persona", "value": "..."}]`)
	}
	for _, pair := range o.BlockValues {
		label, value, ok := strings.Cut(pair, "=")
		if !ok {
			return "", errors.New("--block-value must be LABEL=TEXT")
		}
		blocks = append(blocks, block{Label: label, Value: value})
	}
	parts := []string{o.SystemAppend}
	for _, b := range blocks {
		if b.Value != "" {
			parts = append(parts, "# "+b.Label+"\n"+b.Value)
		}
	}
	return headless.JoinText(parts...), nil
}
