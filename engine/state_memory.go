package engine

import (
	"context"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/rule/counter"
)

// NewMemoryState returns a [State] that lasts as long as the process.
func NewMemoryState() State { return &memoryState{hooks: make(map[HookID]*hookState)} }

type memoryState struct {
	lock  sync.Mutex
	hooks map[HookID]*hookState
}

type hookState struct {
	entries map[string]stateEntry
	bytes   int
	// nextExpiry spares a full hook a sweep that would free nothing.
	nextExpiry time.Time
}

type stateEntry struct {
	value   json.RawMessage
	expires time.Time
}

func passed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }

// of needs the lock.
func (s *memoryState) of(hook HookID) *hookState {
	if s.hooks[hook] == nil {
		s.hooks[hook] = &hookState{entries: make(map[string]stateEntry)}
	}
	return s.hooks[hook]
}

func (h *hookState) get(key string) stateEntry {
	if passed(h.entries[key].expires) {
		h.remove(key)
	}
	return h.entries[key]
}

func (h *hookState) remove(key string) {
	h.bytes -= h.size(key)
	delete(h.entries, key)
}

func (h *hookState) size(key string) int {
	if entry, ok := h.entries[key]; ok {
		return len(key) + len(entry.value)
	}
	return 0
}

func (h *hookState) put(key string, entry stateEntry) error {
	after := func() int { return h.bytes - h.size(key) + len(key) + len(entry.value) }
	if after() > MaxStateBytes && passed(h.nextExpiry) {
		h.nextExpiry = time.Time{}
		for other := range h.entries {
			h.expect(h.get(other).expires)
		}
	}
	if after() > MaxStateBytes {
		return ErrStateFull
	}
	h.bytes = after()
	h.entries[key] = entry
	h.expect(entry.expires)
	return nil
}

func (h *hookState) expect(expiry time.Time) {
	if !expiry.IsZero() && (h.nextExpiry.IsZero() || expiry.Before(h.nextExpiry)) {
		h.nextExpiry = expiry
	}
}

func expiry(ttl time.Duration) time.Time {
	if ttl == 0 {
		return time.Time{}
	}
	return time.Now().Add(ttl)
}

func (s *memoryState) Get(_ context.Context, hook HookID, key string) (json.RawMessage, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	h := s.of(hook)
	return h.get(key).value, nil
}

func (s *memoryState) Set(_ context.Context, hook HookID, key string, value json.RawMessage, ttl time.Duration) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	h := s.of(hook)
	if value == nil {
		h.remove(key)
		return nil
	}
	return h.put(key, stateEntry{value, expiry(ttl)})
}

func (s *memoryState) Add(_ context.Context, hook HookID, key string, delta int64, ttl time.Duration) (int64, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	h := s.of(hook)
	entry := h.get(key)
	if entry.value == nil {
		entry.expires = expiry(ttl)
	}
	sum, err := counter.Add(key, entry.value, delta)
	if err != nil {
		return 0, err
	}
	entry.value = strconv.AppendInt(nil, sum, 10)
	return sum, h.put(key, entry)
}
