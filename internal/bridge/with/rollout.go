package with

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonl"
	"github.com/wasmhooks/wasmhooks/internal/rule/hostsettings"
	"github.com/wasmhooks/wasmhooks/provider"
)

// rollout follows the file in which Codex records a session as it goes.
type rollout struct {
	*reading
	began time.Time
	path  string
	// offset is the end of the last whole line that was read.
	offset int64

	hasItems, hasUsage bool
	// resetAt is when the limits that are used up start again.
	resetAt time.Time
}

func (r *rollout) find() {
	if r.path != "" || !isSessionID(r.session) {
		return
	}
	settings, err := hostsettings.Codex.UserFile(r.getenv)
	if err != nil {
		return
	}
	home := filepath.Dir(settings)
	if found, _ := fs.Glob(os.DirFS(home), "sessions/*/*/*/rollout-*-"+r.session+".jsonl"); len(found) > 0 {
		r.path = filepath.Join(home, found[0])
	}
}

func (r *rollout) skipHistory() {
	r.find()
	if info, err := os.Stat(r.path); err == nil {
		r.offset = info.Size()
	}
}

func (r *rollout) poll() {
	r.find()
	if info, err := os.Stat(r.path); err != nil || info.Size() <= r.offset {
		return
	}
	file, err := os.Open(r.path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	added, _ := io.ReadAll(io.NewSectionReader(file, r.offset, 4*jsonl.MaxLine))
	added = added[:bytes.LastIndexByte(added, '\n')+1]
	r.offset += int64(len(added))
	for line := range bytes.Lines(added) {
		// Codex may have unpacked an old session's file just now.
		if json.Valid(line) && !gjson.GetBytes(line, "timestamp").Time().Before(r.began) {
			r.record(gjson.GetBytes(line, "type").Str, gjson.GetBytes(line, "payload"))
		}
	}
}

func (r *rollout) record(kind string, payload gjson.Result) {
	switch kind {
	case "turn_context":
		r.model = cmp.Or(payload.Get("model").Str, r.model)
	case "token_usage_record":
		r.hasUsage, r.model = true, cmp.Or(payload.Get("model").Str, r.model)
		usage := r.price(r.model, codexUsage(payload.Get("usage")))
		r.spent(headless.Spend{Purpose: headless.ForStep, Model: r.model, Usage: usage})
	case "response_item":
		r.item(payload)
	case "event_msg":
		for _, seconds := range payload.Get("rate_limits.[primary,secondary].#(used_percent>=100)#.resets_at").Array() {
			if at := time.Unix(seconds.Int(), 0); seconds.Int() > 0 && at.After(r.resetAt) {
				r.resetAt = at
			}
		}
	}
}

func (r *rollout) item(item gjson.Result) {
	id, name := item.Get("call_id").Str, item.Get("name").Str
	switch kind := item.Get("type").Str; {
	case kind == "message" && item.Get("role").Str == "assistant":
		r.said(provider.Part{Kind: provider.Text, Text: textOf(item.Get("content"))})
	case kind == "reasoning":
		r.said(provider.Part{Kind: provider.Reasoning, Text: textOf(item.Get("summary"))})
	case kind == "function_call" && name == "exec_command":
		r.said(toolCall(id, "Bash", gjson.Get(item.Get("arguments").Str, `{"command":cmd,workdir}`).Raw))
	case kind == "function_call" || kind == "custom_tool_call":
		if namespace := item.Get("namespace").Str; strings.HasPrefix(namespace, "mcp__") {
			name = strings.TrimSuffix(namespace, "__") + "__" + name
		}
		r.said(toolCall(id, name, cmp.Or(item.Get("arguments").Str, item.Get("input").Str)))
	case kind == "function_call_output" || kind == "custom_tool_call_output":
		whole := textOf(item.Get("output"))
		text, isError := commandOutput(whole)
		if text != whole {
			r.ran(id)
		}
		denied := strings.HasPrefix(text, "Command blocked by PreToolUse hook") ||
			strings.HasPrefix(text, "Tool call blocked by PreToolUse hook")
		r.returned(id, text, isError || denied, denied)
	default:
		return
	}
	r.hasItems = true
}

// commandOutput takes out the lines that differ each time, which would hide that a turn repeats the last.
func commandOutput(text string) (output string, isError bool) {
	header, body, found := strings.Cut(text, "\nOutput:\n")
	if !found || !strings.Contains(header, "Wall time") {
		return text, false
	}
	for line := range strings.SplitSeq(header, "\n") {
		line = strings.Replace(line, "Exit code: ", "Process exited with code ", 1)
		switch {
		case line == "Process exited with code 0":
		case strings.HasPrefix(line, "Process exited"), line == "Script failed":
			output, isError = output+line+"\n", true
		case strings.HasPrefix(line, "Process running"):
			output += line + "\n"
		}
	}
	return output + body, isError
}
