package memory

import "fmt"

// keptStack is how much of a stack stays resident between calls. Few guests go deeper.
const keptStack = 64 << 10

// Stack is the memory for the frames of compiled code, which fill it from the end.
type Stack struct{ mapped []byte }

// NewStack returns a stack of size bytes, which take memory only once they are used.
func NewStack(size int) (*Stack, error) {
	mapped, err := mapPages(size)
	if err == nil {
		err = commit(mapped)
		if err != nil {
			unmap(mapped)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("reserving %d bytes for a guest's stack: %w", size, err)
	}
	return &Stack{mapped}, nil
}

// Bytes returns the whole stack.
func (s *Stack) Bytes() []byte { return s.mapped }

// Deep reports whether a frame has been written just beyond the part that is kept. A frame that is
// larger than a page can step over the place.
func (s *Stack) Deep() bool {
	return !equal((*page)(s.mapped[len(s.mapped)-keptStack-pageSize:]), &zeroPage)
}

// Trim gives back all but the part that is kept.
func (s *Stack) Trim() error {
	end := len(s.mapped) - keptStack
	if !s.Deep() {
		end -= keptStack // giving back the page that Deep has read would interrupt every processor
	}
	return renew(s.mapped[:end])
}

// Scrub leaves nothing but zeros.
func (s *Stack) Scrub() error { return renew(s.mapped) }

// Free releases the stack.
func (s *Stack) Free() { unmap(s.mapped) }

func renew(b []byte) error {
	if err := discard(b); err != nil {
		return err
	}
	return commit(b)
}
