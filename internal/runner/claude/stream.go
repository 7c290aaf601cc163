package claude

import (
	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
)

// stream is a reply on its way out as the Messages API's events.
type stream struct {
	id string
	// blocks counts the content blocks so far, and open is the last one's type until it stops.
	blocks int
	open   string
}

func (o *Output) delta(delta headless.Delta) {
	if o.stream.id != delta.ID {
		o.stream = stream{id: delta.ID}
		o.event(wire.Object{"type": "message_start", "message": o.message(headless.Reply{ID: delta.ID}, "")})
	}
	kind, text := "text", delta.Text
	if delta.Reasoning != "" {
		kind, text = "thinking", delta.Reasoning
	}
	if text == "" {
		return
	}
	if o.stream.open != kind {
		o.startBlock(kind, wire.Object{kind: ""})
	}
	o.blockEvent("content_block_delta", wire.Object{"delta": wire.Object{"type": kind + "_delta", kind: text}})
}

func (o *Output) endStream(reply headless.Reply) {
	for _, call := range reply.ToolCalls {
		o.startBlock("tool_use", wire.Object{"id": call.ID, "name": call.Name, "input": wire.Object{}})
		o.blockEvent("content_block_delta", wire.Object{
			"delta": wire.Object{"type": "input_json_delta", "partial_json": string(call.Input)},
		})
	}
	o.stopBlock()
	o.event(wire.Object{
		"type":  "message_delta",
		"delta": wire.Object{"stop_reason": stopReason(reply), "stop_sequence": nil},
		"usage": usage(reply.Usage),
	})
	o.event(wire.Object{"type": "message_stop"})
	o.stream = stream{}
}

func (o *Output) startBlock(kind string, block wire.Object) {
	o.stopBlock()
	o.stream.blocks++
	o.stream.open, block["type"] = kind, kind
	o.blockEvent("content_block_start", wire.Object{"content_block": block})
}

func (o *Output) stopBlock() {
	if o.stream.open != "" {
		o.blockEvent("content_block_stop", wire.Object{})
		o.stream.open = ""
	}
}

func (o *Output) blockEvent(kind string, event wire.Object) {
	event["type"], event["index"] = kind, o.stream.blocks-1
	o.event(event)
}

func (o *Output) event(event wire.Object) {
	o.write(wire.Object{"type": "stream_event", "event": event, "parent_tool_use_id": nil})
}
