package claude

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/rule/confine"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/mcp"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
	"github.com/wasmhooks/wasmhooks/provider"
)

// Peer is the Claude Agent SDK, as an agent of ours sees it.
type Peer struct {
	Conn    *wire.Conn
	Agent   *loop.Agent
	Output  *Output
	Servers *mcp.Set
	// AddHooks puts the SDK's callbacks beside the configured hooks.
	AddHooks func(...engine.Hook) error
	// OpenModel opens a model by name. An empty name is the model that the session began with.
	OpenModel func(name string) (provider.Model, error)
	// Warn names what is left out, on standard error and in the next result.
	Warn func(string)
	// Policy is the one that the session's hooks come from, resolved.
	Policy app.Policy
	// Ceiling is the longest that a project's hook may take, or zero.
	Ceiling time.Duration
	// Bounds returns those of commands.
	Bounds func() confine.Bounds
	// AgentName picks one of the agents that the SDK defines.
	AgentName string
	// MayBypass lets the SDK switch to bypassPermissions.
	MayBypass bool
	// Commands names the slash commands.
	Commands []string

	mu sync.Mutex
	// refusal is what was wrong with the SDK's initialize request.
	initialized bool
	refusal     error
	watchers    []callback
	excludes    []string
	sources     []settingsSource
}

// Ready waits for the SDK's first message. An error says that the session must not run, because it
// cannot keep to what the SDK asked for.
func (p *Peer) Ready(ctx context.Context) error {
	select {
	case <-p.Conn.Spoke():
	case <-ctx.Done():
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.initialized && p.AgentName != "" {
		return errNoAgent(p.AgentName)
	}
	if !p.initialized {
		return p.StartSettingsHooks()
	}
	return p.refusal
}

// Handle answers a control request.
func (p *Peer) Handle(subtype string, request gjson.Result) (wire.Object, error) {
	switch subtype {
	case "initialize":
		return p.initialize(request)
	case "interrupt":
		p.Conn.Queue.Interrupt(request.Get("cancel_queued").Bool())
		return wire.Object{"still_queued": []string{}}, nil
	case "set_permission_mode":
		err := p.Agent.Configure(func(settings *loop.Settings) error {
			return p.setMode(settings, request.Get("mode").Str)
		})
		mode := p.Agent.Settings().Policy.Mode
		if err == nil {
			p.Output.system("status", wire.Object{"status": nil, "permissionMode": mode})
		}
		return wire.Object{"mode": mode}, err
	case "set_model":
		return nil, p.Agent.Configure(func(settings *loop.Settings) (err error) {
			settings.Model, err = p.OpenModel(request.Get("model").Str)
			return err
		})
	case "set_max_thinking_tokens":
		return nil, p.Agent.Configure(func(settings *loop.Settings) error {
			tokens := request.Get("max_thinking_tokens")
			settings.ThinkingBudget = tokens.Int()
			if tokens.Raw == "0" {
				settings.ThinkingBudget = -1
			}
			return nil
		})
	}
	if strings.HasPrefix(subtype, "mcp_") {
		return p.handleServers(subtype, request)
	}
	return nil, wire.UnknownSubtype(subtype)
}

func (p *Peer) setMode(settings *loop.Settings, name string) (err error) {
	settings.Policy.Mode, err = permit.ParseMode(name)
	if settings.Policy.Mode == permit.Bypass && !p.MayBypass {
		return errors.New("bypassPermissions needs a session that began with allowDangerouslySkipPermissions")
	}
	return err
}

func (p *Peer) initialize(request gjson.Result) (wire.Object, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.initialized {
		return nil, errors.New("the session is initialized already")
	}
	p.initialized = true
	p.refusal = p.Agent.Configure(func(settings *loop.Settings) error { return p.configure(settings, request) })
	if p.refusal == nil {
		p.refusal = cmp.Or(p.StartSettingsHooks(), p.registerHooks(request.Get("hooks")), p.addServers(request))
	}
	commands := []wire.Object{}
	for _, name := range p.Commands {
		commands = append(commands, wire.Object{"name": name, "description": "", "argumentHint": ""})
	}
	model := modelID(p.Agent.Settings().Model.Name())
	return wire.Object{
		"commands": commands, "agents": []string{}, "account": wire.Object{},
		"models":       []wire.Object{{"value": model, "displayName": model, "description": ""}},
		"output_style": "default", "available_output_styles": []string{"default"},
		"hooks_applied": true, "hook_on_failure_supported": true, "settings_applied": true,
		"managed_settings_applied": true,
		"disallowed_tools_applied": true, "additional_directories_applied": true,
		"mcp_servers_applied": true, "plugins_applied": false,
	}, p.refusal
}

func (p *Peer) configure(settings *loop.Settings, request gjson.Result) error {
	if len(request.Get("toolAliases").Map()) > 0 {
		return errors.New("toolAliases is not supported: " +
			"put the built-in tool in disallowedTools, and offer yours by its own name")
	}
	p.nameUnusedOptions(request)
	settings.System = cmp.Or(headless.JoinText(texts(request.Get("systemPrompt"))...), settings.System)
	settings.Notes = headless.JoinText(settings.Notes, request.Get("appendSystemPrompt").Str)
	settings.Policy.Dirs = slices.Concat(settings.Policy.Dirs, texts(request.Get("additionalDirectories")))
	return cmp.Or(
		addRules(&settings.Policy.Deny, texts(request.Get("disallowedTools"))...),
		p.applySettings(settings, request.Get("settings")),
		p.applySettings(settings, request.Get("managedSettings")),
		p.becomeAgent(settings, request.Get("agents").Map()[p.AgentName]),
	)
}

func errNoAgent(name string) error {
	return fmt.Errorf("--agent %s: the SDK's agents option does not define it", name)
}

// becomeAgent takes on the definition that --agent names.
func (p *Peer) becomeAgent(settings *loop.Settings, definition gjson.Result) (err error) {
	if p.AgentName == "" {
		return nil
	} else if !definition.IsObject() {
		return errNoAgent(p.AgentName)
	}
	for key, value := range definition.ForEach {
		switch key.Str {
		case "description":
		case "prompt":
			settings.System = value.Str
		case "tools":
			var only []permit.Rule
			err = addRules(&only, texts(value)...)
			settings.Policy.Only = append(slices.Clip(settings.Policy.Only), only)
		case "disallowedTools":
			err = addRules(&settings.Policy.Deny, texts(value)...)
		case "permissionMode":
			err = p.setMode(settings, value.Str)
		case "maxTurns":
			settings.MaxSteps = min(cmp.Or(settings.MaxSteps, int(value.Int())), int(value.Int()))
		case "model":
			if value.Str != "inherit" {
				settings.Model, err = p.OpenModel(value.Str)
			}
		default:
			p.Warn("the key " + key.Str + " of the agent " + p.AgentName + " has no meaning here")
		}
		if err != nil {
			return fmt.Errorf("the agent %s: %s: %w", p.AgentName, key.Str, err)
		}
	}
	return nil
}

// Approve is a [loop.Approver].
func (p *Peer) Approve(ctx context.Context, call headless.ToolCall, reason string) (loop.Approval, error) {
	request := wire.Object{
		"subtype": "can_use_tool", "tool_name": call.Name, "input": call.Input, "tool_use_id": call.ID,
	}
	if reason != "" {
		request["decision_reason"] = reason
	}
	response, err := p.Conn.Ask(ctx, request)
	if err == nil {
		err = p.updatePermissions(response.Get("response.updatedPermissions"))
	}
	return loop.ParseApproval(response.Get("response")), err
}

// updatePermissions applies a callback's changes for this session, whatever their destination.
func (p *Peer) updatePermissions(updates gjson.Result) error {
	return p.Agent.Configure(func(settings *loop.Settings) (err error) {
		policy := &settings.Policy
		for _, update := range updates.Array() {
			lists := map[string]*[]permit.Rule{"allow": &policy.Allow, "deny": &policy.Deny, "ask": &policy.Ask}
			list := lists[update.Get("behavior").Str]
			switch kind := update.Get("type").Str; {
			case kind == "addRules" && list != nil:
				for _, rule := range update.Get("rules").Array() {
					err = cmp.Or(err, addRules(list, rule.Get("toolName").Str+"("+rule.Get("ruleContent").Str+")"))
				}
			case kind == "setMode":
				err = cmp.Or(err, p.setMode(settings, update.Get("mode").Str))
			case kind == "addDirectories":
				policy.Dirs = slices.Concat(policy.Dirs, texts(update.Get("directories")))
			default:
				return fmt.Errorf("the permission update %.40q is not supported: "+
					"use addRules, setMode or addDirectories", kind)
			}
		}
		return err
	})
}

// texts reads a list of strings, or one alone.
func texts(list gjson.Result) (values []string) {
	for _, value := range list.Array() {
		if strings.TrimSpace(value.String()) != "" {
			values = append(values, value.String())
		}
	}
	return values
}

func addRules(list *[]permit.Rule, texts ...string) error {
	rules, err := permit.ParseRules(texts...)
	*list = slices.Concat(*list, rules)
	return err
}
