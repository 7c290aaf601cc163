package sandbox

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
	"github.com/wasmhooks/wasmhooks/internal/base/proc"
	"github.com/wasmhooks/wasmhooks/internal/base/termtext"
)

// output is what a guest printed: the start and the end of it.
type output struct {
	kept  *proc.Bounded
	total int
	// crashed says that Go's runtime reported a crash, after which it exits with the status of a
	// block. It writes each word by itself, which tells it from a reason that quotes a panic.
	panicking, crashed bool
}

func (o *output) write(p []byte) {
	if o.kept == nil {
		o.kept = &proc.Bounded{Limit: keptOutput}
	}
	_, _ = o.kept.Write(p)
	o.total += len(p)
	switch string(p) {
	case "panic: ", "fatal error: ":
		o.panicking = true
	case "goroutine ":
		o.crashed = o.panicking
	}
}

func (o *output) bytes() []byte {
	if o.total == 0 {
		return nil
	}
	return []byte(o.kept.String())
}

// quote makes a guest's words fit into a one-line message.
func quote(text string) string {
	return termtext.Line(clip.Brief(strings.TrimSpace(text), 500))
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func lastLine(printed string) string {
	printed = strings.TrimSpace(printed)
	return quote(printed[strings.LastIndexByte(printed, '\n')+1:])
}

// panicMessage finds the message of a Go or Rust panic in what a guest printed.
func panicMessage(printed string) string {
	if before, _, ok := strings.Cut(printed, "\ngoroutine "); ok {
		for _, mark := range []string{"fatal error: ", "panic: "} {
			if _, after, ok := strings.Cut(before, mark); ok {
				line, _, _ := strings.Cut(after, "\n")
				return mark + quote(line)
			}
		}
	}
	if _, after, ok := strings.Cut(printed, " panicked at "); ok {
		place, rest, _ := strings.Cut(after, "\n")
		message, _, _ := strings.Cut(rest, "\n")
		return "panic at " + quote(place+" "+message)
	}
	return ""
}

// splitStdout tells a command's verdict from the debug text around it. The verdict is the one
// JSON object that starts a line and ends one. With none or several, all of stdout is the verdict
// and will be refused: a guess could turn a mistake into consent.
func splitStdout(stdout []byte) (verdict, before, after []byte) {
	start := 0
	if !bytes.HasPrefix(stdout, []byte("{")) {
		start = bytes.Index(stdout, []byte("\n{")) + 1
	} else if bytes.IndexByte(bytes.TrimSpace(stdout), '\n') < 0 {
		return stdout, nil, nil
	}
	var object json.RawMessage
	if !bytes.HasPrefix(stdout[start:], []byte("{")) ||
		json.NewDecoder(bytes.NewReader(stdout[start:])).Decode(&object) != nil {
		return stdout, nil, nil
	}
	end := start + len(object)
	rest, after, _ := bytes.Cut(stdout[end:], []byte("\n"))
	before = stdout[:start]
	if len(bytes.TrimSpace(rest)) > 0 || looksLikeVerdict(before) || looksLikeVerdict(after) {
		return stdout, nil, nil
	}
	return stdout[start:end], before, after
}

// looksLikeVerdict errs toward yes, since a second verdict must spoil the first.
func looksLikeVerdict(text []byte) bool {
	for line := range bytes.Lines(text) {
		line = bytes.TrimSpace(line)
		if bytes.HasPrefix(line, []byte("{")) || bytes.Contains(line, []byte(`"decision"`)) {
			return true
		}
	}
	return false
}
