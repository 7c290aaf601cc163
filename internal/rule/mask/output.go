package mask

import (
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/clip"
)

const (
	// margin is left out on each side of a cut, since it may hold part of a secret.
	margin = 16 << 10
	// spare is kept beyond the limit on each side: the margin, and room for masking to shorten the text.
	spare = 4 * margin
)

// Output keeps the start and the end of what a command prints, and leaves no part of a secret at
// the cut. It is not safe for concurrent use, but [exec.Cmd] may have one as both Stdout and Stderr.
type Output struct {
	// Limit bounds [Output.Text], in bytes.
	Limit      int
	head, tail []byte
	dropped    int
}

func (o *Output) Write(p []byte) (int, error) {
	side := o.Limit/2 + spare
	fits := min(len(p), side-len(o.head))
	o.head = append(o.head, p[:fits]...)
	o.tail = append(o.tail, p[fits:]...)
	if extra := len(o.tail) - side; extra > side {
		o.tail = append(o.tail[:0], o.tail[extra:]...)
		o.dropped += extra
	}
	return len(p), nil
}

// Text applies mask, which is [Masker.Text] or [Masker.Held], and then clips. It returns valid
// UTF-8, with a note in place of what was left out.
func (o *Output) Text(mask func(string) string) string {
	if o.dropped == 0 {
		return strings.ToValidUTF8(clip.Ends(mask(string(o.head)+string(o.tail)), o.Limit), "\ufffd")
	}
	head, tail := mask(string(o.head)), mask(string(o.tail))
	first := max(0, min(o.Limit/2, len(head)-margin))
	last := max(0, min(o.Limit/2, len(tail)-margin))
	note := clip.Note(o.dropped + len(head) - first + len(tail) - last)
	return strings.ToValidUTF8(head[:first]+"\n"+note+"\n"+tail[len(tail)-last:], "\ufffd")
}
