package providertest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/sashabaranov/go-openai"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/provider/internal/strict"
)

// afterReasoning ends the id of an item that came with reasoning.
const afterReasoning = "r"

func readResponses(body gjson.Result) (*input, error) {
	in := newInput(body)
	for _, tool := range body.Get("tools").Array() {
		if kind := tool.Get("type").Str; kind == "function" || kind == "custom" {
			in.Tools = append(in.Tools, strict.Tool{Name: tool.Get("name").Str, Definition: tool.Raw})
		}
	}
	in.addContent("system", body.Get("instructions"))
	problem := checkResponsesParameters(in)
	// reasoned says that the assistant's items so far include reasoning, and led that they end with it.
	reasoned, led := false, false
	for _, item := range body.Get("input").Array() {
		kind, id := item.Get("type").Str, item.Get("id").Str
		block := strict.Block{Role: "assistant", ID: item.Get("call_id").Str}
		switch {
		case kind == "reasoning":
			block.Text, reasoned = item.Get("encrypted_content").Str, true
			problem = cmp.Or(problem, checkReasoningItem(in.model, item))
		case strings.HasSuffix(kind, "_output"):
			block.Role, block.Kind, block.Text = "user", strict.Result, textOf(item.Get("output"))
		case block.ID != "":
			block.Kind, block.Text = strict.Call, item.Get("[name,arguments,input]").Raw
		case item.Type == gjson.String:
			block.Role, block.Text = "user", item.Str
		default:
			block.Role, block.Text = item.Get("role").Str, textOf(item.Get("content"))
		}
		switch {
		case len(block.ID) > 64:
			problem = errors.New("input: call_id has a maximum length of 64")
		case block.Role == "assistant" && item.Get(`content.#(type=="input_text")`).Exists():
			problem = errors.New("input: an assistant's content must be output_text or refusal")
		case block.Role == "assistant" && strings.HasSuffix(id, afterReasoning) && !reasoned:
			problem = fmt.Errorf("item '%s' was provided without its required 'reasoning' item", id)
		case block.Role != "assistant" && led:
			problem = errors.New("an item of type 'reasoning' was provided without its required following item")
		}
		reasoned = reasoned && block.Role == "assistant"
		led = kind == "reasoning"
		in.Blocks = append(in.Blocks, block)
	}
	return in, problem
}

func checkReasoningItem(model string, item gjson.Result) error {
	switch encrypted := item.Get("encrypted_content").Str; {
	case !item.Get("summary").IsArray():
		return errors.New("input: missing required parameter: summary")
	case encrypted == "":
		return rejection{
			status: http.StatusNotFound, message: "item not found: items are not persisted when `store` is false",
		}
	case encrypted != strict.Digest(model+textOf(item.Get("summary"))):
		return rejection{code: "invalid_encrypted_content", message: "the encrypted content could not be verified"}
	}
	return nil
}

func checkResponsesParameters(in *input) error {
	for _, name := range []string{
		"messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "previous_response_id",
	} {
		if in.body.Get(name).Type != gjson.Null {
			return fmt.Errorf("unsupported parameter: '%s'", name)
		}
	}
	if limit := in.body.Get("max_output_tokens"); limit.Type == gjson.Number && limit.Int() < 16 {
		return errors.New("max_output_tokens: expected a value >= 16")
	}
	effort := in.body.Get("reasoning.effort").Str
	if strings.HasPrefix(in.model, "gpt-4") && (effort != "" || wantsEncrypted(in)) {
		return errors.New("reasoning is not supported with this model")
	}
	// The levels of effort are the same in both of OpenAI's APIs.
	return openai.NewReasoningValidator().Validate(openai.ChatCompletionRequest{
		Model: in.model, ReasoningEffort: effort,
	})
}

func wantsEncrypted(in *input) bool {
	return in.body.Get(`include.#(=="reasoning.encrypted_content")`).Exists()
}

func writeResponses(in *input, reply Reply) (events []string, whole object) {
	output := []object{}
	whole = object{
		"id": fmt.Sprint("resp_", in.number), "object": "response", "model": in.model,
		"status": "in_progress", "output": output,
	}
	add := func(name string, fields object) {
		fields["sequence_number"] = len(events)
		events = append(events, event("response."+name, fields))
	}
	add("created", object{"response": whole})
	item := func(prefix string, start, end object, deltas, text string) {
		index, id := len(output), fmt.Sprintf("%s_%d_%d", prefix, in.number, len(output))
		if reply.Reasoning != "" {
			id += afterReasoning
		}
		start["id"] = id
		add("output_item.added", object{"output_index": index, "item": start})
		for _, piece := range halves(text) {
			add(deltas+".delta", object{
				"output_index": index, "item_id": id, "content_index": 0, "summary_index": 0, "delta": piece,
			})
		}
		maps.Copy(start, end)
		add("output_item.done", object{"output_index": index, "item": start})
		output = append(output, start)
	}
	if reply.Reasoning != "" {
		end := object{"summary": []object{{"type": "summary_text", "text": reply.Reasoning}}}
		if wantsEncrypted(in) {
			end["encrypted_content"] = strict.Digest(in.model + reply.Reasoning)
		}
		item("rs", object{"type": "reasoning", "summary": []any{}}, end, "reasoning_summary_text", reply.Reasoning)
	}
	if reply.Text != "" {
		start := object{"type": "message", "role": "assistant", "content": []any{}, "phase": "final_answer"}
		if len(reply.Calls) > 0 {
			start["phase"] = "commentary"
		}
		content := []object{{"type": "output_text", "text": reply.Text, "annotations": []any{}}}
		item("msg", start, object{"content": content, "status": "completed"}, "output_text", reply.Text)
	}
	for i, call := range reply.Calls {
		start := object{
			"type": "function_call", "call_id": fmt.Sprintf("call_%d_%d", in.number, i),
			"name": call.Name, "arguments": "",
		}
		if namespace, name, found := strings.Cut(call.Name, "."); found {
			start["namespace"], start["name"] = namespace, name
		}
		item("fc", start, object{"arguments": call.Input, "status": "completed"}, "function_call_arguments", call.Input)
	}
	u := reply.Usage
	whole["status"], whole["output"], whole["usage"] = "completed", output, object{
		"input_tokens": u.InputTokens, "output_tokens": u.OutputTokens, "total_tokens": u.InputTokens + u.OutputTokens,
		"input_tokens_details":  object{"cached_tokens": u.CacheReadTokens, "cache_write_tokens": u.CacheWriteTokens},
		"output_tokens_details": object{"reasoning_tokens": u.ReasoningTokens},
	}
	add("completed", object{"response": whole})
	return events, whole
}
