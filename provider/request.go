package provider

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

const pdf = "application/pdf"

// object is a JSON object in a request.
type object = map[string]any

// merged returns messages in the shape that every API takes. It drops what another origin made for
// itself, and reasoning that takesBack refuses. It joins neighbours of one role, which many chat
// templates insist on, and puts a message's tool results first.
func merged(messages []Message, origin string, takesBack func(Part) bool) []Message {
	var out []Message
	results := 0
	for _, message := range messages {
		for _, part := range sendable(message.Parts, origin, takesBack) {
			if len(out) == 0 || out[len(out)-1].Role != message.Role {
				out = append(out, Message{Role: message.Role})
				results = 0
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

func sendable(parts []Part, origin string, takesBack func(Part) bool) []Part {
	kept, end := make([]Part, 0, len(parts)), 0
	for _, part := range parts {
		foreign := part.Origin != "" && part.Origin != origin
		if foreign {
			part.Opaque = nil
		}
		if part.Kind == Text && strings.TrimSpace(part.Text) == "" ||
			part.Kind == Reasoning && (foreign || !takesBack(part)) {
			continue
		}
		kept = append(kept, part)
		if part.Kind != Reasoning {
			end = len(kept)
		}
	}
	// Servers refuse reasoning that leads to nothing, as in a reply that was cut short.
	return kept[:end]
}

// withOpaque adds a part's opaque fields to what is sent for it.
func withOpaque(sent object, part Part) object {
	for key, value := range gjson.ParseBytes(part.Opaque).Map() {
		sent[key] = json.RawMessage(value.Raw)
	}
	return sent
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

// argumentsOf returns a call's input in the form that it has after being stored, so that a resumed
// conversation finds its prefix in the server's cache.
func argumentsOf(call Part) string {
	if len(call.Input) == 0 {
		return "{}"
	}
	return gjson.GetBytes(call.Input, "@ugly").Raw
}

// resultText is for the APIs that have no field to mark an error.
func resultText(result Part) string {
	if result.IsError {
		return "Error: " + result.Text
	}
	return result.Text
}

func dataURL(part Part) string { return "data:" + part.MediaType + ";base64," + part.Data }

// documentText returns the content of a document that is not a PDF.
func documentText(document Part) string {
	text, err := base64.StdEncoding.DecodeString(document.Data)
	if err != nil {
		return "[The document could not be read: " + err.Error() + "]"
	}
	return strings.ToValidUTF8(string(text), "\uFFFD")
}

// textOf returns a text part's text, or a text document for the APIs that take only PDFs as files.
func textOf(part Part) string {
	if part.Kind != Document {
		return part.Text
	}
	return fmt.Sprintf("<document title=%q>\n%s\n</document>", part.Name, documentText(part))
}

// pdfName is a file name for a document, since OpenAI tells a file's type by its name.
func pdfName(document Part) string {
	if document.Name == "" {
		return "document.pdf"
	}
	return strings.TrimSuffix(document.Name, ".pdf") + ".pdf"
}

// shortID replaces an id that is too long, the same way each time.
func shortID(id string, longest int) string {
	if len(id) > longest {
		return digest(id)[:longest]
	}
	return id
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
