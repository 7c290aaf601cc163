package letta

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/loop"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

// Peer is the Letta Code SDK, as an agent of ours sees it.
type Peer struct {
	Conn   *wire.Conn
	Agent  *loop.Agent
	Output *Output
}

// Handle answers a control request.
func (p *Peer) Handle(subtype string, request gjson.Result) (wire.Object, error) {
	switch subtype {
	case "initialize":
		return p.describe(wire.Object{}), nil
	case "register_external_tools":
		return p.register(request.Get("tools"))
	case "interrupt":
		p.Conn.Queue.Interrupt(false)
		return wire.Object{}, nil
	case "list_messages":
		return p.list(request)
	case "bootstrap_session_state":
		page, err := p.list(request)
		if err != nil {
			return nil, err
		}
		return p.describe(page), nil
	case "recover_pending_approvals":
		// An approval never outlives its turn.
		return wire.Object{"recovered": true, "pending_approval": false, "approvals_processed": 0}, nil
	}
	return nil, wire.UnknownSubtype(subtype)
}

func (p *Peer) describe(object wire.Object) wire.Object {
	object["agent_id"], object["conversation_id"] = p.Output.AgentID, p.Output.ConversationID
	object["model"], object["tools"] = p.Agent.Settings().Model.Name(), p.Agent.ToolNames()
	object["memfs_enabled"], object["has_pending_approval"] = false, false
	return object
}

func (p *Peer) register(list gjson.Result) (wire.Object, error) {
	var added []loop.External
	for _, entry := range list.Array() {
		tool, err := loop.ParseTool(entry.Get("name").Str, entry.Get("description").Str, entry.Get("parameters"))
		if err != nil {
			// The SDK does not read the answer.
			p.Output.Emit(headless.Problem{Err: err})
			continue
		}
		added = append(added, loop.External{Tool: tool, Run: p.execute})
	}
	return wire.Object{"registered": len(added)}, p.Agent.Configure(func(settings *loop.Settings) error {
		settings.AddTools(added...)
		return nil
	})
}

func (p *Peer) execute(ctx context.Context, call headless.ToolCall) (tools.Result, error) {
	response, err := p.Conn.Ask(ctx, wire.Object{
		"subtype": "execute_external_tool", "tool_call_id": call.ID, "tool_name": call.Name, "input": call.Input,
	})
	if err != nil {
		return tools.Result{}, err
	}
	return loop.ExternalResult(response.Get("content"), response.Get("is_error").Bool()), nil
}

// Approve is a [loop.Approver].
func (p *Peer) Approve(ctx context.Context, call headless.ToolCall, reason string) (loop.Approval, error) {
	request := wire.Object{
		"subtype": "can_use_tool", "tool_name": call.Name, "input": call.Input, "tool_call_id": call.ID,
		"permission_suggestions": []string{}, "blocked_path": nil,
	}
	if reason != "" {
		request["decision_reason"] = reason
	}
	response, err := p.Conn.Ask(ctx, request)
	return loop.ParseApproval(response.Get("response")), err
}
