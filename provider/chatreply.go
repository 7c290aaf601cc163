package provider

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/wasmhooks/wasmhooks/abi"
)

const thinkOpen, thinkClose = "<think>", "</think>"

// chatReply gathers a stream's chunks.
type chatReply struct {
	onDelta         func(Delta)
	reasoning, text draft
	details         reasoningDetails
	calls           []*draft
	byIndex         map[int64]*draft

	// A server that does not parse reasoning leaves it between tags at the start of the content.
	// held is content that may be the start of a tag.
	thinking bool
	held     string

	usage                       abi.Usage
	stopReason                  StopReason
	begun, finished, windowFull bool
}

func newChatReply(onDelta func(Delta)) *chatReply {
	return &chatReply{
		onDelta: onDelta, byIndex: map[int64]*draft{},
		reasoning: draft{Part: Part{Kind: Reasoning}}, text: draft{Part: Part{Kind: Text}},
	}
}

func (r *chatReply) add(raw []byte) error {
	if string(raw) == "[DONE]" {
		r.finished = r.finished || r.begun
		return io.EOF
	}
	if !gjson.ValidBytes(raw) {
		return errNotJSON
	}
	chunk := gjson.ParseBytes(raw)
	choice := chunk.Get("choices.0")
	if isError(raw) || choice.Get("finish_reason").Str == "error" || choice.Get("finish_reason").Str == "abort" {
		r.finished = false
		return errors.New("the server gave up")
	}
	r.count(chunk)
	r.begun = r.begun || choice.Exists()
	delta := choice.Get("delta")
	if !delta.Exists() {
		delta = choice.Get("message")
	}
	r.addReasoning(delta)
	r.addParts(delta.Get("content"))
	if refusal := delta.Get("refusal").Str; refusal != "" {
		r.stopReason = Refusal
		r.addContent(refusal)
	}
	for _, call := range delta.Get("tool_calls").Array() {
		r.addCall(call)
	}
	if reason := choice.Get("finish_reason").Str; reason != "" {
		r.finished = true
		r.windowFull = reason == "model_length" ||
			choice.Get("native_finish_reason").Str == "model_context_window_exceeded"
		reasons := map[string]StopReason{"length": MaxTokens, "content_filter": Refusal}
		r.stopReason = cmp.Or(reasons[reason], r.stopReason)
	}
	return nil
}

func (r *chatReply) count(chunk gjson.Result) {
	if usage := chunk.Get("usage"); usage.IsObject() {
		input := count(usage, "prompt_tokens")
		r.usage = abi.Usage{
			InputTokens: input,
			// Gemini counts reasoning only in the total.
			OutputTokens:     max(count(usage, "completion_tokens"), count(usage, "total_tokens")-input),
			CacheReadTokens:  count(usage, "prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens"),
			CacheWriteTokens: count(usage, "prompt_tokens_details.cache_write_tokens"),
			ReasoningTokens:  count(usage, "completion_tokens_details.reasoning_tokens"),
			CostUSD:          reportedCost(usage),
		}
	}
	// llama.cpp says here what it found in its cache.
	r.usage.CacheReadTokens = cmp.Or(r.usage.CacheReadTokens, min(count(chunk, "timings.cache_n"), r.usage.InputTokens))
}

func (r *chatReply) addReasoning(delta gjson.Result) {
	// llama.cpp uses the first name, Ollama the second, and vLLM either or both.
	echoed := delta.Get(echoedReasoning)
	if echoed.Type == gjson.String {
		r.reasoning.Name = echoedReasoning
	}
	r.reasoning.write(cmp.Or(echoed.Str, delta.Get("reasoning").Str), r.onDelta)
	if extra := fieldsOf(delta, "extra_content"); extra != nil {
		r.reasoning.Opaque = extra
	}
	for _, piece := range delta.Get("reasoning_details").Array() {
		r.details.add(piece)
	}
}

// addParts takes content that is a list, as Mistral's is.
func (r *chatReply) addParts(content gjson.Result) {
	for _, part := range content.Array() {
		r.addContent(cmp.Or(part.Str, part.Get("text").Str))
		for _, thought := range part.Get("thinking").Array() {
			r.reasoning.write(cmp.Or(thought.Str, thought.Get("text").Str), r.onDelta)
		}
	}
}

func (r *chatReply) addContent(piece string) {
	r.held += piece
	for r.held != "" {
		if r.thinking {
			thought, rest, closed := strings.Cut(r.held, thinkClose)
			i := strings.LastIndexByte(thought, '<')
			if !closed && i >= 0 && strings.HasPrefix(thinkClose, thought[i:]) {
				thought, rest = thought[:i], thought[i:]
			}
			r.reasoning.write(thought, r.onDelta)
			r.held, r.thinking = rest, !closed
			if !closed {
				return
			}
			continue
		}
		if len(r.text.body) == 0 {
			r.held = strings.TrimLeft(r.held, "\r\n")
			r.held, r.thinking = strings.CutPrefix(r.held, thinkOpen)
			if r.thinking {
				continue
			}
			if strings.HasPrefix(thinkOpen, r.held) {
				return
			}
		}
		r.text.write(r.held, r.onDelta)
		r.held = ""
	}
}

// addCall takes a piece of a tool call. Some servers leave the index out, or send 0 for every
// call, so a new id starts a new call too, as does a new name after whole arguments.
func (r *chatReply) addCall(piece gjson.Result) {
	index, id, name := piece.Get("index").Int(), piece.Get("id").Str, piece.Get("function.name").Str
	call := r.byIndex[index]
	if call == nil ||
		name != "" && call.Name != "" && (id != "" && id != call.ID || id == "" && gjson.ValidBytes(call.body)) {
		call = &draft{Part: Part{Kind: ToolCall}}
		r.calls = append(r.calls, call)
		r.byIndex[index] = call
	}
	call.ID, call.Name = cmp.Or(call.ID, id), cmp.Or(call.Name, name)
	if extra := fieldsOf(piece, "extra_content", "provider_specific_fields"); extra != nil {
		call.Opaque = extra
	}
	call.write(piece.Get("function.arguments").String(), nil)
}

func (r *chatReply) response() *Response {
	if r.thinking {
		r.reasoning.write(r.held, r.onDelta)
	} else {
		r.text.write(r.held, r.onDelta)
	}
	// Where the prompt's template opened the tag, the reply only closes it.
	thought, text, closed := bytes.Cut(r.text.body, []byte("\n"+thinkClose+"\n"))
	if closed && len(r.reasoning.body) == 0 && !bytes.Contains(thought, []byte(thinkOpen)) {
		r.reasoning.body, r.text.body = thought, bytes.TrimLeft(text, "\n")
	}
	if r.reasoning.Name != echoedReasoning { // what goes back must not change
		r.reasoning.body = bytes.TrimSpace(r.reasoning.body)
	}
	if len(r.details) > 0 {
		r.reasoning.Opaque, _ = sjson.SetRawBytes(r.reasoning.Opaque, "reasoning_details", r.details.encode())
	}
	parts := partsOf(append([]*draft{&r.reasoning, &r.text}, r.calls...))
	return &Response{Message: Message{Parts: parts}, StopReason: r.stopReason, Usage: r.usage}
}
