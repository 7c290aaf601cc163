package provider

import (
	"bytes"
	"cmp"
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
)

const thinkOpen, thinkClose = "<think>", "</think>"

// openAIReply gathers a stream's chunks.
type openAIReply struct {
	onDelta         func(Delta)
	reasoning, text draft
	calls           []*draft
	byIndex         map[int64]*draft

	// A server that does not parse reasoning leaves it between tags at the start of the content.
	// held is content that may be the start of a tag.
	thinking bool
	held     string

	usage           abi.Usage
	stopReason      StopReason
	begun, finished bool
}

func newOpenAIReply(onDelta func(Delta)) *openAIReply {
	return &openAIReply{
		onDelta: onDelta, byIndex: map[int64]*draft{},
		reasoning: draft{Part: Part{Kind: Reasoning}}, text: draft{Part: Part{Kind: Text}},
	}
}

func (r *openAIReply) add(raw []byte) error {
	if len(raw) == 0 {
		return nil
	}
	if !gjson.ValidBytes(raw) {
		return errors.New("an event is not JSON")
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
	// llama.cpp uses the first name, Ollama the second, and vLLM either or both.
	if piece := delta.Get(echoedReasoning).Str; piece != "" {
		r.reasoning.Name = echoedReasoning
		r.reasoning.write(piece, r.onDelta)
	} else {
		r.reasoning.write(delta.Get("reasoning").Str, r.onDelta)
	}
	r.addContent(delta.Get("content").Str)
	if refusal := delta.Get("refusal").Str; refusal != "" {
		r.stopReason = Refusal
		r.addContent(refusal)
	}
	for _, call := range delta.Get("tool_calls").Array() {
		r.addCall(call)
	}
	if reason := choice.Get("finish_reason").Str; reason != "" {
		r.finished = true
		r.stopReason = cmp.Or(map[string]StopReason{"length": MaxTokens, "content_filter": Refusal}[reason], r.stopReason)
	}
	return nil
}

func (r *openAIReply) count(chunk gjson.Result) {
	if usage := chunk.Get("usage"); usage.IsObject() {
		r.usage = abi.Usage{
			InputTokens: usage.Get("prompt_tokens").Int(), OutputTokens: usage.Get("completion_tokens").Int(),
			CacheReadTokens: usage.Get("prompt_tokens_details.cached_tokens").Int(),
			ReasoningTokens: usage.Get("completion_tokens_details.reasoning_tokens").Int(),
		}
	}
	// llama.cpp says here what it found in its cache.
	r.usage.CacheReadTokens = cmp.Or(r.usage.CacheReadTokens, min(chunk.Get("timings.cache_n").Int(), r.usage.InputTokens))
}

func (r *openAIReply) addContent(piece string) {
	r.held += piece
	for r.held != "" {
		if r.thinking {
			thought, rest, closed := strings.Cut(r.held, thinkClose)
			if i := strings.LastIndexByte(thought, '<'); !closed && i >= 0 && strings.HasPrefix(thinkClose, thought[i:]) {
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
func (r *openAIReply) addCall(piece gjson.Result) {
	index, id, name := piece.Get("index").Int(), piece.Get("id").Str, piece.Get("function.name").Str
	call := r.byIndex[index]
	if call == nil || name != "" && call.Name != "" && (id != "" && id != call.ID || id == "" && gjson.ValidBytes(call.body)) {
		call = &draft{Part: Part{Kind: ToolCall}}
		r.calls, r.byIndex[index] = append(r.calls, call), call
	}
	call.ID, call.Name = cmp.Or(call.ID, id), cmp.Or(call.Name, name)
	call.write(piece.Get("function.arguments").String(), nil)
}

func (r *openAIReply) response() *Response {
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
	r.reasoning.body = bytes.TrimSpace(r.reasoning.body)
	for _, call := range r.calls {
		call.Name = cmp.Or(call.Name, "unnamed") // servers refuse a history with a nameless call
	}
	parts := partsOf(append([]*draft{&r.reasoning, &r.text}, r.calls...))
	return &Response{Message: Message{Parts: parts}, StopReason: r.stopReason, Usage: r.usage}
}
