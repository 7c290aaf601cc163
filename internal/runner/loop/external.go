package loop

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/runner/tools"
	"github.com/wasmhooks/wasmhooks/internal/runner/wire"
	"github.com/wasmhooks/wasmhooks/provider"
)

// Both SDKs describe tools, results and approvals in the shapes that this file reads.

const maxToolName = 128

// SafeToolName replaces the characters that providers refuse in a tool's name.
func SafeToolName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
}

// ParseTool checks an SDK's tool, since one that a provider rejects would fail every request.
func ParseTool(name, description string, schema gjson.Result) (provider.Tool, error) {
	tool := provider.Tool{Name: name, Description: description, Schema: []byte(schema.Raw)}
	switch {
	case name == "" || len(name) > maxToolName || SafeToolName(name) != name:
		return tool, fmt.Errorf("the tool %.200q was left out: name it with 1 to %d letters, digits, _ and -", name, maxToolName)
	case schema.Type == gjson.Null || schema.IsObject() && len(schema.Map()) == 0:
		tool.Schema = []byte(`{"type":"object","properties":{}}`)
	case !schema.IsObject():
		return tool, fmt.Errorf("the tool %s was left out: describe its input with a JSON Schema object", name)
	}
	return tool, nil
}

// ExternalResult reads the content of a tool's result.
func ExternalResult(content gjson.Result, isError bool) tools.Result {
	text, images, err := wire.ParseContent(content)
	if err != nil {
		text = headless.JoinText(text, "[Part of the result is left out: "+err.Error()+"]")
	}
	return tools.Result{Text: text, IsError: isError, Images: imageParts(images)}
}

// ParseApproval reads the answer to can_use_tool. Anything but a plain "allow" refuses.
func ParseApproval(answer gjson.Result) Approval {
	approval := Approval{
		Allowed: answer.Get("behavior").Str == "allow", Message: answer.Get("message").Str, Interrupt: answer.Get("interrupt").Bool(),
	}
	if input := answer.Get("updatedInput"); input.Type != gjson.Null {
		approval.Input = []byte(input.Raw)
	}
	return approval
}
