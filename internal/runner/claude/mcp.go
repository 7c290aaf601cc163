package claude

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/permit"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

const (
	mcpVersion       = "2025-06-18"
	handshakeTimeout = 30 * time.Second
)

// server is an MCP server inside the SDK's process.
type server struct {
	peer *Peer
	name string
	// timeout bounds a tool call, unless it is zero.
	timeout time.Duration
}

func toolName(server, tool string) string { return loop.SafeToolName("mcp__" + server + "__" + tool) }

// connect adds the tools of the SDK's servers, and returns each server's status.
func (p *Peer) connect(ctx context.Context, initialize gjson.Result) (statuses []wire.Object) {
	for _, name := range texts(initialize.Get("sdkMcpServers")) {
		config := initialize.Get("sdkMcpServerConfigs").Map()[name]
		s := &server{peer: p, name: name, timeout: time.Duration(config.Get("timeout").Int()) * time.Millisecond}
		status := "connected"
		if err := s.addTools(ctx, initialize.Get("sdkMcpServerManifests").Map()[name]); err != nil {
			p.Warn(fmt.Sprintf("the tools of %s are left out: %v", name, err))
			status = "failed"
		}
		statuses = append(statuses, wire.Object{"name": name, "status": status})
	}
	return statuses
}

func (s *server) addTools(ctx context.Context, manifest gjson.Result) error {
	listed, err := s.list(ctx, manifest)
	if err != nil {
		return err
	}
	var added []loop.External
	for _, entry := range listed {
		name := entry.Get("name").Str
		tool, err := loop.ParseTool(toolName(s.name, name), entry.Get("description").Str, entry.Get("inputSchema"))
		if err != nil {
			s.peer.Warn(err.Error())
			continue
		}
		added = append(added, loop.External{Tool: tool, Run: func(ctx context.Context, call headless.ToolCall) (tools.Result, error) {
			return s.callTool(ctx, name, call)
		}})
	}
	return s.peer.Agent.Configure(func(settings *loop.Settings) error {
		settings.AddTools(added...)
		return nil
	})
}

// list asks the server for whatever its manifest leaves open.
func (s *server) list(ctx context.Context, manifest gjson.Result) (listed []gjson.Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	hello := manifest.Get("initializeResult")
	if !hello.Exists() {
		hello, err = s.call(ctx, "initialize", wire.Object{
			"protocolVersion": mcpVersion, "capabilities": wire.Object{}, "clientInfo": wire.Object{"name": "wasmhooks", "version": "1"},
		})
		if err != nil {
			return nil, err
		}
		s.peer.Conn.Tell(s.request(wire.Object{"method": "notifications/initialized"}))
	}
	page := manifest.Get("toolsListResult")
	if !page.Exists() && hello.Get("capabilities.tools").Exists() {
		page, err = s.call(ctx, "tools/list", wire.Object{})
	}
	for listed = page.Get("tools").Array(); err == nil && page.Get("nextCursor").Str != ""; {
		page, err = s.call(ctx, "tools/list", wire.Object{"cursor": page.Get("nextCursor").Str})
		listed = append(listed, page.Get("tools").Array()...)
	}
	return listed, err
}

func (s *server) callTool(ctx context.Context, name string, call headless.ToolCall) (tools.Result, error) {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.timeout)
		defer cancel()
	}
	result, err := s.call(ctx, "tools/call", wire.Object{"name": name, "arguments": call.Input})
	if err != nil {
		return tools.Result{}, err
	}
	answer := loop.ExternalResult(result.Get("content"), result.Get("isError").Bool())
	answer.Text = cmp.Or(answer.Text, result.Get("structuredContent").Raw)
	return answer, nil
}

func (s *server) call(ctx context.Context, method string, params wire.Object) (gjson.Result, error) {
	response, err := s.peer.Conn.Ask(ctx, s.request(wire.Object{"id": uuid.NewString(), "method": method, "params": params}))
	reply := response.Get("response.mcp_response")
	if err == nil && !reply.Get("result").Exists() {
		err = errors.New(cmp.Or(reply.Get("error.message").Str, "the server's answer has no result"))
	}
	return reply.Get("result"), err
}

func (s *server) request(message wire.Object) wire.Object {
	message["jsonrpc"] = "2.0"
	return wire.Object{"subtype": "mcp_message", "server_name": s.name, "message": message}
}

// addToolPolicies turns the servers' policies for single tools into rules.
func addToolPolicies(policy *permit.Policy, configs gjson.Result) (err error) {
	lists := map[string]*[]permit.Rule{
		"always_deny": &policy.Deny, "blocked": &policy.Deny, "always_ask": &policy.Ask, "ask": &policy.Ask, "always_allow": &policy.Allow,
	}
	for server, config := range configs.ForEach {
		for _, tool := range config.Get("tools").Array() {
			for _, key := range []string{"permission_policy", "org_max_permission"} {
				if list := lists[tool.Get(key).Str]; list != nil {
					err = cmp.Or(err, addRules(list, toolName(server.Str, tool.Get("name").Str)))
				}
			}
		}
	}
	return err
}
