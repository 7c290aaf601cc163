package provider

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// merged drops the parts that keep refuses, joins neighbours of one role, which many chat
// templates insist on, and puts a message's tool results first, as both APIs do.
func merged(messages []Message, keep func(Part) bool) []Message {
	var out []Message
	results := 0
	for _, message := range messages {
		for _, part := range message.Parts {
			if part.Kind == Text && strings.TrimSpace(part.Text) == "" || !keep(part) {
				continue
			}
			if len(out) == 0 || out[len(out)-1].Role != message.Role {
				out, results = append(out, Message{Role: message.Role}), 0
			}
			parts := &out[len(out)-1].Parts
			if part.Kind != ToolResult {
				*parts = append(*parts, part)
				continue
			}
			// Servers refuse an empty result.
			if strings.TrimSpace(part.Text) == "" {
				part.Text = "[no output]"
			}
			*parts = slices.Insert(*parts, results, part)
			results++
		}
	}
	return out
}

// schemaOf gives a tool that has no schema the one that servers require.
func schemaOf(tool Tool) json.RawMessage {
	if !gjson.ParseBytes(tool.Schema).IsObject() {
		return json.RawMessage(`{"type":"object","properties":{}}`)
	}
	if !gjson.GetBytes(tool.Schema, "type").Exists() {
		typed, _ := sjson.SetBytes(tool.Schema, "type", "object")
		return typed
	}
	return tool.Schema
}
