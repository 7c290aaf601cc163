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
	text, images, err := ParseContent(gjson.GetBytes(line, "message.content"))
	if err == nil && strings.TrimSpace(text) == "" && len(images) == 0 {
		err = errors.New("it is empty: put the text in message.content")
	}
	if err != nil {
		return headless.Prompt{}, fmt.Errorf("the prompt was not sent: %w", err)
	}
	return headless.Prompt{Text: text, Images: images, UUID: gjson.GetBytes(line, "uuid").Str, Raw: line}, nil
}

// ParseContent reads a string, or a list of text and image parts. With an error, it still
// returns the parts that it understood.
func ParseContent(content gjson.Result) (text string, images []headless.Image, err error) {
	if !content.IsArray() {
		if content.Type != gjson.String && content.Type != gjson.Null {
			err = errors.New("its content must be a string or a list of parts")
		}
		return strings.ToValidUTF8(content.Str, "\uFFFD"), nil, err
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
				images = append(images, image)
			}
		default:
			err = cmp.Or(err, fmt.Errorf("it has a part of type %.40q: only text and image parts are read", kind))
		}
	}
	return strings.ToValidUTF8(strings.Join(texts, "\n"), "\uFFFD"), images, err
}

// parseImage is strict because a stored image that a provider rejects would fail every later turn.
func parseImage(part gjson.Result) (headless.Image, error) {
	// A prompt has the image in a source, and a tool's result has it in the part itself.
	image := headless.Image{
		MediaType: cmp.Or(part.Get("source.media_type").Str, part.Get("mimeType").Str),
		Data:      cmp.Or(part.Get("source.data").Str, part.Get("data").Str),
	}
	size, err := io.Copy(io.Discard, base64.NewDecoder(base64.StdEncoding, strings.NewReader(image.Data)))
	if err != nil || size == 0 {
		return image, errors.New("an image needs its data in base64")
	}
	if !slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, image.MediaType) {
		return image, fmt.Errorf("an image has the type %.40q: send image/png, image/jpeg, image/gif or image/webp", image.MediaType)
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
