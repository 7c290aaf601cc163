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

// rollout follows the files in which Codex records a session and its subagents as they go.
type rollout struct {
	*reading
	began time.Time
	own   *rolloutFile
	// later has the files of threads that began after the session, among which are its subagents'.
	later    map[string]*rolloutFile
	searched time.Time

	hasItems, hasUsage bool
	// resetAt is when the limits that are used up start again.
	resetAt time.Time
}

// searchInterval is how often the sessions' folders are listed for new subagents.
const searchInterval = time.Second

// search finds the session's file, and those of later threads. Codex's ids sort by time.
func (r *rollout) search() {
	if !isSessionID(r.session) {
		return
	}
	settings, err := hostsettings.Codex.UserFile(r.getenv)
	if err != nil {
		return
	}
	r.searched = time.Now()
	home := filepath.Dir(settings)
	found, _ := fs.Glob(os.DirFS(home), "sessions/*/*/*/rollout-*.jsonl")
	for _, name := range found {
		stem := strings.TrimSuffix(name, ".jsonl")
		thread := stem[max(len(stem)-len(r.session), 0):]
		switch {
		case thread == r.session && r.own == nil:
			r.own = &rolloutFile{path: filepath.Join(home, name)}
		case thread > r.session && r.later[thread] == nil:
			r.later[thread] = &rolloutFile{path: filepath.Join(home, name)}
		}
	}
}

func newRollout(from *reading) rollout {
	r := rollout{reading: from, began: time.Now().Truncate(time.Millisecond), later: map[string]*rolloutFile{}}
	r.search()
	for _, file := range r.later {
		file.skipHistory()
	}
	if r.own != nil {
		r.own.skipHistory()
	}
	return r
}

func (r *rollout) poll() {
	if r.own == nil || time.Since(r.searched) > searchInterval {
		r.search()
		r.countSubagents()
	}
	if r.own != nil {
		r.own.read(r.began, r.record)
	}
}

func (r *rollout) countSubagents() {
	for thread, file := range r.later {
		file.read(r.began, func(kind string, payload gjson.Result) {
			ours := payload.Get("session_id").Str == r.session && payload.Get("thread_id").Str == thread
			if kind == "token_usage_record" && ours {
				r.count(forSubagent, cmp.Or(payload.Get("model").Str, r.model), payload)
			}
		})
	}
}

func (r *rollout) count(purpose headless.Purpose, model string, record gjson.Result) {
	r.spent(headless.Spend{Purpose: purpose, Model: model, Usage: r.price(model, codexUsage(record.Get("usage")))})
}

type rolloutFile struct {
	path string
	// offset is the end of the last whole line that was read.
	offset int64
}

func (f *rolloutFile) skipHistory() {
	if info, err := os.Stat(f.path); err == nil {
		f.offset = info.Size()
	}
}

// read gives record each new line that is not older than since.
func (f *rolloutFile) read(since time.Time, record func(kind string, payload gjson.Result)) {
	if info, err := os.Stat(f.path); err != nil || info.Size() <= f.offset {
		return
	}
	file, err := os.Open(f.path)
	if err != nil {
		return
	}
	defer func() { _ = file.Close() }()
	added, _ := io.ReadAll(io.NewSectionReader(file, f.offset, 4*jsonl.MaxLine))
	added = added[:bytes.LastIndexByte(added, '\n')+1]
	f.offset += int64(len(added))
	for line := range bytes.Lines(added) {
		// Codex may have unpacked an old session's file just now.
		if json.Valid(line) && !gjson.GetBytes(line, "timestamp").Time().Before(since) {
			record(gjson.GetBytes(line, "type").Str, gjson.GetBytes(line, "payload"))
		}
	}
}

func (r *rollout) record(kind string, payload gjson.Result) {
	switch kind {
	case "turn_context":
		r.model = cmp.Or(payload.Get("model").Str, r.model)
	case "token_usage_record":
		r.hasUsage, r.model = true, cmp.Or(payload.Get("model").Str, r.model)
		r.count(headless.ForStep, r.model, payload)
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
