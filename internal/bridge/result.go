package bridge

import (
	"strings"

	"github.com/tidwall/gjson"
)

// resultText returns the text of the payload's tool_response. An MCP server's own JSON stays JSON,
// since its keys tell a hook what the values are.
func (r *Request) resultText() string {
	result := r.get("tool_response")
	if !result.IsObject() || !strings.HasPrefix(r.text("tool_name"), "mcp__") {
		return contentText(result)
	}
	if !result.Get("content").IsArray() {
		return result.Raw
	}
	var parts []string
	for key, item := range result.ForEach {
		if key.Str == "structuredContent" && item.Type == gjson.JSON {
			parts = append(parts, item.Raw)
		} else {
			parts = append(parts, contentText(item))
		}
	}
	return lines(parts...)
}

// contentText returns the text of a tool's result: a string, content blocks, or any other JSON.
func contentText(value gjson.Result) string {
	var texts []string
	eachText(value, func(text string) { texts = append(texts, text) })
	return strings.Join(texts, "\n")
}

func eachText(value gjson.Result, visit func(string)) {
	switch {
	case value.Type == gjson.String && value.Str != "":
		visit(value.Str)
	case value.Type == gjson.JSON:
		for key, item := range value.ForEach {
			if !describes(key.Str, item) && !encodedMedia(key.Str, value) {
				eachText(item, visit)
			}
		}
	}
}

// describes reports whether a member says what kind of result this is, and is not its text.
func describes(key string, value gjson.Result) bool {
	if value.Type != gjson.String {
		return false
	}
	switch key {
	case "filePath", "notebook_path", "backgroundTaskId":
		return true
	case "type", "mode", "status", "kind", "action", "cell_type", "old_cell_type", "mimeType", "media_type", "mediaType":
		return strings.Trim(value.Str, "abcdefghijklmnopqrstuvwxyz_-/+") == ""
	}
	return false
}

func encodedMedia(key string, parent gjson.Result) bool {
	return key == "base64" || (key == "data" || key == "blob") && (parent.Get("mimeType").Exists() || parent.Get("media_type").Exists())
}
