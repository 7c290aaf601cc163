package app

import (
	"fmt"
	"sync"
	"time"
)

const (
	// reportWait is how long a verdict waits for its report to reach the outbox. The write then goes on
	// behind it, and later verdicts do not wait until it is done.
	reportWait = time.Second
	// maxUnwritten bounds the reports in memory while the database takes none.
	maxUnwritten = 64 << 20
)

// unwritten is a report on its way to the outbox.
type unwritten struct {
	from *recorder
	// lines has it for each of the recorder's destinations, or nil.
	lines [][]byte
	// call is set if a person can answer it.
	call string
	// done is closed once it has been written, or given up.
	done chan struct{}
}

func (u *unwritten) size() (bytes int) {
	for _, line := range u.lines {
		bytes += len(line)
	}
	return bytes
}

// reportWriter puts reports in the outbox in order, and many in one write if they come at once.
type reportWriter struct {
	mu      sync.Mutex
	waiting []*unwritten
	bytes   int
	// running says that a goroutine writes, and late that a verdict has stopped waiting for it.
	running, late bool
	writer        sync.WaitGroup
}

func (w *reportWriter) add(report *unwritten) error {
	report.done = make(chan struct{})
	w.mu.Lock()
	if w.bytes > maxUnwritten {
		w.mu.Unlock()
		return fmt.Errorf("the database has fallen behind by %d MiB", maxUnwritten>>20)
	}
	w.waiting = append(w.waiting, report)
	w.bytes += report.size()
	if !w.running {
		w.running = true
		w.writer.Go(w.write)
	}
	late := w.late
	w.mu.Unlock()
	if late {
		return nil
	}
	select {
	case <-report.done:
	case <-time.After(reportWait):
		w.mu.Lock()
		w.late = w.running
		w.mu.Unlock()
	}
	return nil
}

func (w *reportWriter) write() {
	for batch := w.next(); len(batch) > 0; batch = w.next() {
		from := batch[0].from
		if err := from.queue(batch); err != nil {
			from.app.options.Warn(fmt.Sprintf("decisions cannot be reported (%d): %v", len(batch), err))
		}
		for _, report := range batch {
			close(report.done)
		}
	}
}

// next takes the first reports that are for one engine.
func (w *reportWriter) next() (batch []*unwritten) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.waiting) > 0 && (len(batch) == 0 || w.waiting[0].from == batch[0].from) {
		batch = append(batch, w.waiting[0])
		w.bytes -= w.waiting[0].size()
		w.waiting = w.waiting[1:]
	}
	if len(batch) == 0 {
		w.waiting, w.running, w.late = nil, false, false
	}
	return batch
}
