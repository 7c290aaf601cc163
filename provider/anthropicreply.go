package provider

import (
	"cmp"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
)

// anthropicReply gathers a stream's events, and keeps tool arguments as they came, whole or not.
type anthropicReply struct {
	onDelta func(Delta)
	drafts  []*draft
	byIndex map[int64]*draft

	// usage counts as the API does: InputTokens leaves the cached ones out.
	usage      abi.Usage
	stopReason anthropic.StopReason
	refusal    anthropic.RefusalStopDetails
	stopped    bool
}

func (r *anthropicReply) add(event anthropic.MessageStreamEventUnion) {
	switch event.Type {
	case "message_start":
		r.count(gjson.Parse(event.Message.Usage.RawJSON()))
		r.stopReason, r.refusal = event.Message.StopReason, event.Message.StopDetails
		for i, b := range event.Message.Content {
			r.start(int64(i), b.Type, Part{
				Text: b.Text + b.Thinking, Signature: b.Signature, Data: b.Data, ID: b.ID, Name: b.Name, Input: b.Input,
			})
		}
	case "content_block_start":
		b := event.ContentBlock
		r.start(event.Index, b.Type, Part{
			Text: b.Text + b.Thinking, Signature: b.Signature, Data: b.Data,
			ID: b.ID, Name: b.Name, Input: []byte(b.JSON.Input.Raw()),
		})
	case "content_block_delta":
		if r.byIndex[event.Index] == nil { // a server that announces no blocks
			r.start(event.Index, strings.TrimSuffix(event.Delta.Type, "_delta"), Part{})
		}
		if block := r.byIndex[event.Index]; block != nil {
			block.Signature += event.Delta.Signature
			block.write(event.Delta.Text+event.Delta.Thinking+event.Delta.PartialJSON, r.onDelta)
		}
	case "message_delta":
		r.count(gjson.Parse(event.Usage.RawJSON()))
		if event.Delta.StopReason != "" {
			r.stopReason, r.refusal = event.Delta.StopReason, event.Delta.StopDetails
		}
	case "message_stop":
		r.stopped, r.stopReason = true, cmp.Or(r.stopReason, anthropic.StopReasonEndTurn)
	}
}

// start opens a block. Types that we never ask for are left out.
func (r *anthropicReply) start(index int64, blockType string, part Part) {
	part.Kind = map[string]Kind{
		"text": Text, "thinking": Reasoning, "redacted_thinking": Reasoning, "tool_use": ToolCall,
	}[blockType]
	if part.Kind == "" {
		return
	}
	if len(part.Input) == 0 || string(part.Input) == "{}" { // a placeholder for the arguments to come
		part.Input = nil
	}
	block := &draft{Part: part}
	block.write(part.Text, r.onDelta)
	if r.byIndex == nil {
		r.byIndex = map[int64]*draft{}
	}
	r.drafts = append(r.drafts, block)
	r.byIndex[index] = block
}

// count takes running totals, of which an event may leave some out.
func (r *anthropicReply) count(usage gjson.Result) {
	r.usage = abi.Usage{
		InputTokens:      cmp.Or(count(usage, "input_tokens"), r.usage.InputTokens),
		OutputTokens:     cmp.Or(count(usage, "output_tokens"), r.usage.OutputTokens),
		CacheReadTokens:  cmp.Or(count(usage, "cache_read_input_tokens"), r.usage.CacheReadTokens),
		CacheWriteTokens: cmp.Or(count(usage, "cache_creation_input_tokens"), r.usage.CacheWriteTokens),
		ReasoningTokens:  cmp.Or(count(usage, "output_tokens_details.thinking_tokens"), r.usage.ReasoningTokens),
		CostUSD:          cmp.Or(reportedCost(usage), r.usage.CostUSD),
	}
}

func (r *anthropicReply) response() *Response {
	response := &Response{Message: Message{Parts: partsOf(r.drafts)}, Usage: r.usage}
	response.Usage.InputTokens += r.usage.CacheReadTokens + r.usage.CacheWriteTokens
	switch r.stopReason {
	case anthropic.StopReasonMaxTokens:
		response.StopReason = MaxTokens
	case anthropic.StopReasonRefusal:
		response.StopReason = Refusal
		response.Refusal = oneLine(strings.Trim(string(r.refusal.Category)+": "+r.refusal.Explanation, ": "))
	default:
	}
	return response
}
