package proc

import (
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
)

// Bounded is a writer that keeps the start and the end of what it is given, Limit bytes in all.
// It is not safe for concurrent use, but [exec.Cmd] may have one as both Stdout and Stderr.
type Bounded struct {
	Limit      int
	head, tail []byte
	total      int64
}

func (b *Bounded) Write(p []byte) (int, error) {
	b.total += int64(len(p))
	fits := min(len(p), b.Limit/2-len(b.head))
	b.head = append(b.head, p[:fits]...)
	b.tail = append(b.tail, last(p[fits:], b.tailSize())...)
	if len(b.tail) > 2*b.tailSize() {
		b.tail = append(b.tail[:0], last(b.tail, b.tailSize())...)
	}
	return len(p), nil
}

// Clipped reports whether anything was left out.
func (b *Bounded) Clipped() bool { return b.total > int64(b.Limit) }

// String returns valid UTF-8, with a note in place of what was left out.
func (b *Bounded) String() string {
	var note string
	if b.Clipped() {
		note = "\n" + clip.Note(int(b.total-int64(b.Limit))) + "\n"
	}
	return strings.ToValidUTF8(string(b.head)+note+string(last(b.tail, b.tailSize())), "\ufffd")
}

func (b *Bounded) tailSize() int { return b.Limit - b.Limit/2 }

func last(p []byte, n int) []byte { return p[max(0, len(p)-n):] }
