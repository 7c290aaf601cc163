package loop

import (
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/wasmhooks/wasmhooks/headless"
	"github.com/wasmhooks/wasmhooks/provider"
)

// deltaInterval spaces out the pieces of a reply, because Letta's SDK loses messages once a
// hundred of them are unread.
const deltaInterval = 50 * time.Millisecond

// replyStream shows a reply as it arrives: the first piece of each kind at once, and later ones
// gathered.
type replyStream struct {
	output headless.Output
	// id names the current attempt's reply.
	id string

	mu      sync.Mutex
	kind    provider.Kind
	pending []byte
	timer   *time.Timer
}

func (s *replyStream) begin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.id, s.kind = "message-"+uuid.NewString(), ""
}

func (s *replyStream) add(delta provider.Delta) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delta.Kind != s.kind {
		s.emit()
		s.kind = delta.Kind
		defer s.emit()
	} else if s.timer == nil {
		s.timer = time.AfterFunc(deltaInterval, s.flush)
	}
	s.pending = append(s.pending, delta.Text...)
}

func (s *replyStream) flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emit()
}

func (s *replyStream) emit() {
	if s.timer != nil {
		s.timer.Stop()
		s.timer = nil
	}
	switch {
	case len(s.pending) == 0:
	case s.kind == provider.Reasoning:
		s.output.Emit(headless.Delta{ID: s.id, Reasoning: string(s.pending)})
	default:
		s.output.Emit(headless.Delta{ID: s.id, Text: string(s.pending)})
	}
	s.pending = s.pending[:0]
}
