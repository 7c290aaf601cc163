package wire

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/headless"
)

// ParsePrompt reads a line of type "user", which must be valid JSON. The prompt's Raw is line.
func ParsePrompt(line []byte) (headless.Prompt, error) {
	fields := gjson.ParseBytes(line).Map()
	prompt, err := parseParts(fields["message"].Get("content"))
	texts := []string{prompt.Text}
	for _, paste := range fields["pasted_content"].Array() {
		// The SDK's contract is that only the text of a paste counts.
		if pasted, _ := parseParts(paste); pasted.Text != "" {
			texts = append(texts, "<pasted_content>\n"+pasted.Text+"\n</pasted_content>")
		}
	}
	prompt.Text = headless.JoinText(texts...)
	if err == nil && strings.TrimSpace(prompt.Text) == "" && len(prompt.Images)+len(prompt.Documents) == 0 {
		err = errors.New("it is empty: put the text in message.content")
	}
	if err != nil {
		return headless.Prompt{}, fmt.Errorf("the prompt was not sent: %w", err)
	}
	prompt.UUID, prompt.Raw = fields["uuid"].Str, line
	prompt.NoReply, prompt.Verbatim = fields["shouldQuery"].Type == gjson.False, fields["client_composed"].Bool()
	return prompt, nil
}

// ParseContent reads a string, or a list of text and image parts. With an error, it still
// returns the parts that it understood.
func ParseContent(content gjson.Result) (text string, images []headless.Image, err error) {
	parts, err := parseParts(content)
	if err == nil && len(parts.Documents) > 0 {
		err = errors.New("it has a document, which only a prompt can hold")
	}
	return parts.Text, parts.Images, err
}

// parseParts is [ParseContent] with documents.
func parseParts(content gjson.Result) (parts headless.Prompt, err error) {
	if !content.IsArray() {
		if content.Type != gjson.String && content.Type != gjson.Null {
			err = errors.New("its content must be a string or a list of parts")
		}
		return headless.Prompt{Text: strings.ToValidUTF8(content.Str, "\uFFFD")}, err
	}
	var texts []string
	for _, part := range content.ForEach {
		switch kind := part.Get("type").Str; {
		case kind == "text" && part.Get("text").Type == gjson.String:
			texts = append(texts, part.Get("text").Str)
		case kind == "image":
			image, problem := parseImage(part)
			err = cmp.Or(err, problem)
			if problem == nil {
				parts.Images = append(parts.Images, image)
			}
		case kind == "document":
			document, problem := parseDocument(part)
			err = cmp.Or(err, problem)
			parts.Documents = append(parts.Documents, document)
			if about := part.Get("context").Str; about != "" {
				texts = append(texts, about)
			}
		default:
			err = cmp.Or(err, fmt.Errorf("it has a part of type %.40q: send text, image or document parts", kind))
		}
	}
	parts.Text = strings.ToValidUTF8(strings.Join(texts, "\n"), "\uFFFD")
	return parts, err
}

// parseDocument is as strict as [parseImage], for the same reason.
func parseDocument(part gjson.Result) (headless.Document, error) {
	document := headless.Document{Title: part.Get("title").Str, MediaType: "text/plain"}
	source := part.Get("source").Map()
	switch kind := source["type"].Str; kind {
	case "base64":
		document.MediaType, document.Data = source["media_type"].Str, source["data"].Str
	case "text":
		document.Data = base64.StdEncoding.EncodeToString([]byte(source["data"].Str))
	case "content":
		text := source["content"]
		if text.IsArray() {
			if text.Get(`#(type!="text")`).Exists() {
				return document, errors.New("a document's content can only be text: send an image as a part of its own")
			}
			var blocks []string
			for _, block := range text.ForEach {
				blocks = append(blocks, block.Get("text").Str)
			}
			text.Str = strings.Join(blocks, "\n")
		}
		document.Data = base64.StdEncoding.EncodeToString([]byte(text.Str))
	default:
		return document, fmt.Errorf("a document has a source of type %.40q: send its data, as base64 or text", kind)
	}
	if document.MediaType != "application/pdf" && !strings.HasPrefix(document.MediaType, "text/") {
		return document, fmt.Errorf("a document has the type %.40q: send application/pdf or text", document.MediaType)
	}
	if !isBase64(document.Data) {
		return document, errors.New("a document is empty, or its data is not in base64")
	}
	return document, nil
}

// isBase64 is false for no data.
func isBase64(data string) bool {
	size, err := io.Copy(io.Discard, base64.NewDecoder(base64.StdEncoding, strings.NewReader(data)))
	return err == nil && size > 0
}

// parseImage is strict because a stored image that a provider rejects would fail every later turn.
func parseImage(part gjson.Result) (headless.Image, error) {
	// A prompt has the image in a source, and a tool's result has it in the part itself.
	image := headless.Image{
		MediaType: cmp.Or(part.Get("source.media_type").Str, part.Get("mimeType").Str),
		Data:      cmp.Or(part.Get("source.data").Str, part.Get("data").Str),
	}
	if !isBase64(image.Data) {
		return image, errors.New("an image needs its data in base64")
	}
	if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, image.MediaType) {
		return image, fmt.Errorf("an image has the type %.40q: send image/png, image/jpeg, image/gif or image/webp",
			image.MediaType)
	}
	return image, nil
}

// Denials lists the calls that did not run, for a result.
func Denials(calls []headless.ToolCall) []Object {
	denials := []Object{}
	for _, call := range calls {
		denials = append(denials, Object{"tool_name": call.Name, "tool_use_id": call.ID, "tool_input": call.Input})
	}
	return denials
}
