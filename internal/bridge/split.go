package bridge

import (
	"context"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/clip"
)

// The events of a call that names many files would cost the square of its size if each had the whole
// payload and result. So the copies after the first take at most maxRepeatedBytes, and the
// remaining events get up to maxBriefBytes of each.
const (
	maxRepeatedBytes = 32 << 10
	maxBriefBytes    = 2 << 10
)

// dispatchCall is for c, which comes after so many earlier calls of the same payload.
func (x *exchange) dispatchCall(ctx context.Context, earlier int, c call, masked *string) (ruling, error) {
	event := x.callEvent(c, masked)
	if earlier*len(x.payload) <= maxRepeatedBytes {
		return x.dispatch(ctx, event, x.payload)
	}
	part := event
	if result := resultIn(&part); earlier*len(*result) > maxRepeatedBytes && c.operation != "" {
		*result = lineAbout(*result, c.input.get("file_path").Str)
	}
	v, err := x.dispatch(ctx, part, x.briefPayload())
	if err != nil || v.output == nil || *resultIn(&part) == *resultIn(&event) {
		return v, err
	}
	// A rewrite replaces the whole result, so it must be made from the whole.
	encoded, err := x.encode(&event, x.briefPayload())
	if err != nil {
		return ruling{}, err
	}
	outcome, err := x.hooks.Judge(ctx, encoded)
	return rulingOf(outcome), err
}

func resultIn(event *abi.Event) *string {
	if event.Name == abi.PostToolUseFailure {
		return &event.Error
	}
	return &event.ToolResponse
}

// lineAbout returns the first line of result that names path.
func lineAbout(result, path string) string {
	at := strings.Index(result, path+"\n")
	if at < 0 {
		at = strings.Index(result, path)
	}
	if at < 0 {
		return ""
	}
	line, _, _ := strings.Cut(result[strings.LastIndexByte(result[:at], '\n')+1:], "\n")
	return clip.Start(line, maxBriefBytes)
}

// briefPayload is the payload without the call's input and result, and without what else does not fit.
func (x *exchange) briefPayload() []byte {
	if x.brief != nil {
		return x.brief
	}
	members, _ := parseObject(x.payload) // it has been read before
	repeated := []string{"tool_input", "tool_response", "tool_result", "error", "error_message"}
	var kept object
	room := maxBriefBytes
	for _, m := range members {
		if size := len(m.key) + len(m.value.Raw); size <= room && !slices.Contains(repeated, m.key) {
			kept = append(kept, m)
			room -= size
		}
	}
	x.brief = kept.json()
	return x.brief
}
