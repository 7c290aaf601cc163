package bridge

import (
	"bytes"
	"context"
	"os"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

const (
	transcriptTailBytes = 4 << 20
	// transcriptLag is how long Copilot may take to write a reply down.
	transcriptLag = time.Second
)

// lastReply returns the reply that ends Copilot's transcript, since its Stop has none.
func lastReply(ctx context.Context, path string) string {
	deadline := time.Now().Add(transcriptLag)
	for {
		reply, settled := finalReply(fileTail(path))
		if settled || time.Now().After(deadline) || !wait.Sleep(ctx, transcriptLag/50) {
			return reply
		}
	}
}

// finalReply says that the transcript is not settled if the main agent has not had the last word.
func finalReply(transcript []byte) (reply string, settled bool) {
	for _, line := range slices.Backward(bytes.Split(transcript, []byte("\n"))) {
		switch entry := gjson.ParseBytes(line); entry.Get("type").Str {
		case "user.message", "assistant.turn_start":
			return "", false
		case "assistant.message":
			if entry.Get("agentId").Exists() || entry.Get("data.toolRequests.0").Exists() || !gjson.ValidBytes(line) {
				return "", false
			}
			return entry.Get("data.content").Str, true
		}
	}
	return "", transcript == nil
}

// fileTail is nil for what is not a regular file, since a pipe would hang.
func fileTail(path string) []byte {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	tail := make([]byte, min(info.Size(), transcriptTailBytes))
	n, _ := file.ReadAt(tail, info.Size()-int64(len(tail)))
	return tail[:n]
}
