package goal

import (
	"cmp"
	"fmt"
	"time"
)

// NewBarrier waits for length or, with a pid, until that process ends: at most for length, or
// else for [defaultProcessWait]. It refuses a process that is not running.
func NewBarrier(pid int, length time.Duration) (Barrier, error) {
	if pid < 0 || length < 0 || pid == 0 && length == 0 {
		return Barrier{}, invalid("a wait needs a process id or a time in the future")
	}
	barrier := Barrier{PID: pid, Until: time.Now().UTC().Add(cmp.Or(length, defaultProcessWait))}
	if pid != 0 {
		var running bool
		barrier.Started, running = processStart(pid)
		if !running {
			return Barrier{}, fmt.Errorf("process %d is not running", pid)
		}
	}
	return barrier, nil
}

// sessionBarrier is NewBarrier for a judge or a prompt, which may name only the session's own
// processes.
func (d *Driver) sessionBarrier(pid int, length time.Duration) (Barrier, error) {
	barrier, err := NewBarrier(pid, length)
	if err == nil && pid != 0 && !startedHere(pid, d.Dir) {
		return Barrier{}, fmt.Errorf("process %d was not started by this session", pid)
	}
	return barrier, err
}

// lifted says why the wait is over, or "" if it is not.
func (b *Barrier) lifted(now time.Time) string {
	if b.PID != 0 {
		if started, running := processStart(b.PID); !running || started != b.Started {
			return fmt.Sprintf("Process %d has ended.", b.PID)
		}
	}
	switch {
	case now.Before(b.Until):
		return ""
	case b.PID != 0:
		return fmt.Sprintf("The wait has expired, and process %d is still running.", b.PID)
	}
	return "The wait is over."
}
