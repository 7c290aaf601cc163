package fair

import "time"

const (
	// paceBurst is the work that a tenant which has been quiet may bring at once.
	paceBurst = 50 * time.Millisecond
	// maxPace is the longest wait that [Share.Pace] asks for.
	maxPace = 10 * time.Second
)

// Pace accounts for work that cannot be done in a time slice, such as reading a request, and
// returns how long to wait before it. While the processors are shared, that keeps such work within
// those that a busy tenant may use. If the wait would pass maxPace, nothing is accounted for and
// ok is false.
func (s *Share) Pace(work time.Duration) (wait time.Duration, ok bool) {
	c := s.cpu
	c.mu.Lock()
	defer c.mu.Unlock()
	c.arrive(s)
	if !c.shared() {
		return 0, true
	}
	s.paced = max(s.paced, c.now-paceBurst)
	wait = max(s.paced-c.now, 0)
	if wait > maxPace {
		return wait, false
	}
	s.paced += work / time.Duration(c.forBusy)
	return wait, true
}
