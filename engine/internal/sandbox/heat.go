package sandbox

import (
	"math"
	"time"
)

const (
	halfLife = 2 * time.Minute
	// hottest bounds how long something that was once busy outranks what is busy now.
	hottest = 64
)

// heat counts recent uses. Eviction goes by it and not by the last use alone, so that one pass
// over many quiet modules leaves the busy ones in memory. The module's lock guards it.
type heat struct {
	// uses are those that value, which was right at the time since, does not count yet.
	uses  int64
	value float64
	since time.Duration
}

func (h *heat) at(lastUsed, now time.Duration) float64 {
	h.value = min(h.value*cooling(lastUsed-h.since)+float64(h.uses), hottest)
	h.uses, h.since = 0, lastUsed
	return h.value * cooling(now-lastUsed)
}

func cooling(idle time.Duration) float64 { return math.Exp2(-float64(idle) / float64(halfLife)) }
