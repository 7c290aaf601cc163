package providertest

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/provider/internal/strict"
)

// maker is whose chat completions a model's name stands for.
type maker int

const (
	plain maker = iota // as llama.cpp
	gpt
	gemini
	openRouter
	deepSeek
	mistral
)

var (
	mistralName   = regexp.MustCompile(`^\w+stral-`)
	mistralCallID = regexp.MustCompile(`^[a-zA-Z0-9]{9}$`)
)

func makerOf(model string) maker {
	switch {
	case strings.HasPrefix(model, "gpt-"):
		return gpt
	case strings.HasPrefix(model, "gemini-"):
		return gemini
	case strings.HasPrefix(model, "anthropic/"):
		return openRouter
	case strings.HasPrefix(model, "deepseek-"):
		return deepSeek
	case mistralName.MatchString(model):
		return mistral
	}
	return plain
}

func readChat(body gjson.Result) (*input, error) {
	in := newInput(body)
	maker := makerOf(in.model)
	in.onlyMarked = maker == openRouter
	for _, tool := range body.Get("tools").Array() {
		in.Tools = append(in.Tools, strict.Tool{
			Name: tool.Get("function.name").Str, Definition: tool.Get("function").Raw,
		})
		in.mark(tool)
	}
	messages := body.Get("messages").Array()
	var problem error
	for _, message := range messages {
		problem = cmp.Or(problem, in.addChatMessage(message, maker))
	}
	in.mark(body)
	switch maker {
	case gpt:
		problem = cmp.Or(problem, checkGPT(in))
	case gemini:
		problem = cmp.Or(problem, checkGemini(in.model, messages))
	case mistral:
		problem = cmp.Or(problem, checkMistral(messages))
	case plain, openRouter, deepSeek:
	}
	return in, problem
}

func (in *input) addChatMessage(message gjson.Result, maker maker) error {
	role, content, calls := message.Get("role").Str, message.Get("content"), message.Get("tool_calls").Array()
	if role == "tool" {
		block := strict.Block{
			Role: "user", Kind: strict.Result, ID: message.Get("tool_call_id").Str, Text: textOf(content),
		}
		in.add(block, content.Get("@reverse.0"))
		return nil
	}
	reasoning := message.Get("reasoning_content")
	if reasoning.Str != "" {
		in.Blocks = append(in.Blocks, strict.Block{Role: role, Text: reasoning.Str})
	}
	if maker == openRouter {
		for _, detail := range message.Get("reasoning_details").Array() {
			block := strict.Block{
				Role: role, Kind: strict.Thinking, ID: detail.Get("signature").Str, Text: detail.Get("text").Str,
			}
			in.Blocks = append(in.Blocks, block)
		}
	}
	in.addContent(role, content)
	for _, call := range calls {
		in.Blocks = append(in.Blocks, strict.Block{
			Role: role, Kind: strict.Call, ID: call.Get("id").Str, Text: call.Get("function").Raw,
		})
		if !gjson.Valid(call.Get("function.arguments").Str) {
			return errors.New("messages: a tool call's arguments must be a string of JSON")
		}
	}
	switch {
	case content.Type == gjson.Null && len(calls) == 0:
		return errors.New("messages: a message must have content or tool_calls")
	case maker == deepSeek && role == "assistant" && len(in.Tools) > 0 && reasoning.Type != gjson.String:
		return errors.New("the `reasoning_content` in the thinking mode must be passed back to the API")
	}
	return nil
}

func checkGPT(in *input) error {
	effort := in.body.Get("reasoning_effort").Str
	switch {
	case strings.HasPrefix(in.model, "gpt-5.6") && len(in.Tools) > 0 && effort != "none":
		return errors.New("function tools with reasoning_effort are not supported in /v1/chat/completions")
	case strings.HasPrefix(in.model, "gpt-4") && effort != "":
		return errors.New("unrecognized request argument supplied: reasoning_effort")
	case slices.ContainsFunc(in.Blocks, func(block strict.Block) bool { return len(block.ID) > 40 }):
		return errors.New("messages: the id of a tool call has a maximum length of 40")
	}
	return openai.NewReasoningValidator().Validate(openai.ChatCompletionRequest{
		Model: in.model, ReasoningEffort: effort, Tools: make([]openai.Tool, len(in.Tools)),
		MaxTokens: int(in.body.Get("max_tokens").Int()), //nolint:staticcheck // the old name is what is checked
	})
}

// checkGemini wants a signature on the first call of each step since the user last spoke.
func checkGemini(model string, messages []gjson.Result) error {
	thisTurn := true
	for _, message := range slices.Backward(messages) {
		thisTurn = thisTurn && message.Get("role").Str != "user"
		call := message.Get("tool_calls.0")
		switch signature := call.Get("extra_content.google.thought_signature").Str; {
		case message.Get(`content.#(type=="file")`).Exists():
			return errors.New("invalid content part type: file")
		case signature == "" && call.Exists() && thisTurn:
			return errors.New("function call is missing a thought_signature in functionCall parts")
		case signature != "" && signature != "skip_thought_signature_validator" &&
			signature != strict.Digest(model+call.Get("function.name").Str):
			return errors.New("corrupted thought signature")
		}
	}
	return nil
}

func checkMistral(messages []gjson.Result) error {
	previous := ""
	for _, message := range messages {
		role := message.Get("role").Str
		if role == "user" && previous == "tool" {
			return errors.New("unexpected role 'user' after role 'tool'")
		}
		previous = role
		if message.Get("[reasoning_content,reasoning_details,extra_content,tool_calls.0.extra_content].0").Exists() {
			return rejection{status: 422, message: "messages: extra inputs are not permitted"}
		}
		for _, id := range message.Get("tool_calls.#.id").Array() {
			if !mistralCallID.MatchString(id.Str) {
				return fmt.Errorf("tool call id was %s but must be a-z, A-Z, 0-9, with a length of 9", id.Str)
			}
		}
	}
	return nil
}

func writeChat(in *input, reply Reply) (events []string, whole object) {
	maker := makerOf(in.model)
	envelope := func(kind string, choices ...object) object {
		return object{
			"id": fmt.Sprint("chatcmpl-", in.number), "object": kind, "model": in.model,
			"choices": append([]object{}, choices...),
		}
	}
	add := func(delta object, finish any) {
		choice := object{"index": 0, "delta": delta, "finish_reason": finish}
		events = append(events, data(envelope("chat.completion.chunk", choice)))
	}
	add(object{"role": "assistant"}, nil)
	for _, delta := range reasoningDeltas(in, maker, reply.Reasoning) {
		add(delta, nil)
	}
	for _, piece := range halves(reply.Text) {
		if maker == mistral {
			add(object{"content": []object{{"type": "text", "text": piece}}}, nil)
		} else {
			add(object{"content": piece}, nil)
		}
	}
	stop, message := "stop", object{"role": "assistant", "content": reply.Text}
	var calls []object
	for i, call := range reply.Calls {
		function := object{"name": call.Name}
		start := object{
			"index": i, "id": fmt.Sprintf("call_%d_%d", in.number, i), "type": "function", "function": function,
		}
		if maker == mistral {
			start["id"] = fmt.Sprintf("c%05dn%02d", in.number, i)
		}
		if maker == gemini && i == 0 {
			start["extra_content"] = object{"google": object{"thought_signature": strict.Digest(in.model + call.Name)}}
		}
		add(object{"tool_calls": []object{start}}, nil)
		for _, piece := range halves(call.Input) {
			add(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}, nil)
		}
		function["arguments"] = call.Input
		calls = append(calls, start)
		stop, message["tool_calls"] = "tool_calls", calls
	}
	add(object{}, stop)

	u := reply.Usage
	usage := object{
		"prompt_tokens": u.InputTokens, "completion_tokens": u.OutputTokens,
		"total_tokens":          u.InputTokens + u.OutputTokens,
		"prompt_tokens_details": object{"cached_tokens": u.CacheReadTokens, "cache_write_tokens": u.CacheWriteTokens},
	}
	if maker == openRouter {
		usage["cost"] = cmp.Or(u.CostUSD, new(float64(2*u.InputTokens+10*u.OutputTokens)/1e6))
	}
	last := envelope("chat.completion.chunk")
	whole = envelope("chat.completion", object{"index": 0, "message": message, "finish_reason": stop})
	last["usage"], whole["usage"] = usage, usage
	return append(events, data(last), "data: [DONE]\n\n"), whole
}

func reasoningDeltas(in *input, maker maker, reasoning string) (deltas []object) {
	detail := func(field, value string) []object {
		return []object{{"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0, field: value}}
	}
	for _, piece := range halves(reasoning) {
		switch maker {
		case plain, deepSeek:
			deltas = append(deltas, object{"reasoning_content": piece})
		case openRouter:
			deltas = append(deltas, object{"reasoning": piece, "reasoning_details": detail("text", piece)})
		case mistral:
			thinking := object{"type": "thinking", "thinking": []object{{"type": "text", "text": piece}}}
			deltas = append(deltas, object{"content": []object{thinking}})
		case gpt, gemini: // they keep it to themselves
		}
	}
	if maker == openRouter && reasoning != "" {
		deltas = append(deltas, object{"reasoning_details": detail("signature", in.sign(reasoning))})
	}
	return deltas
}
