// Package alarm interrupts running guests by the clock.
//
// Go cannot preempt compiled WebAssembly, and a goroutine cannot be relied on to interrupt it: the
// guest may hold the only processor, and the collector stops all goroutines while it waits for that
// guest. So on Linux the clock is a thread that has left Go's scheduler for good.
package alarm

import (
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

const (
	// Period is how often every alarm that is set rings.
	Period = time.Millisecond
	// linger is how many periods the clock goes on without an alarm before it parks.
	linger = 100
)

// Alarm rings by raising a word of memory that a guest looks at. One goroutine uses it at a time.
type Alarm struct {
	// set is word while the alarm is set, and otherwise nil.
	set  unsafe.Pointer
	word *uint64
	next *Alarm
	// Alarms that different processors set must not share a cache line.
	_ [40]byte
}

// What the clock shares. Its side uses plain loads and stores, since it may call no function that
// could grow its stack. The sleep between its rounds orders them.
var (
	// first is the list of all alarms. They are used again and never freed.
	first                    unsafe.Pointer
	started, ringing, parked uint32
)

var (
	mu     sync.Mutex
	unused []*Alarm
)

// New returns an alarm for word, which is not set yet.
func New(word *uint64) *Alarm {
	mu.Lock()
	defer mu.Unlock()
	if first == nil {
		go runClock()
		for atomic.LoadUint32(&started) == 0 {
			runtime.Gosched()
		}
	}
	if len(unused) == 0 {
		a := &Alarm{next: (*Alarm)(first)}
		atomic.StorePointer(&first, unsafe.Pointer(a))
		unused = append(unused, a)
	}
	a := unused[len(unused)-1]
	unused, a.word = unused[:len(unused)-1], word
	return a
}

// Set makes the alarm ring once in every [Period].
func (a *Alarm) Set() {
	atomic.StorePointer(&a.set, unsafe.Pointer(a.word))
	if atomic.LoadUint32(&parked) != 0 && atomic.SwapUint32(&parked, 0) != 0 {
		unpark()
	}
}

// Unset undoes [Alarm.Set]. The alarm may still ring once.
func (a *Alarm) Unset() { atomic.StorePointer(&a.set, nil) }

// Rung reports whether the word has been raised.
func (a *Alarm) Rung() bool { return *a.word != 0 }

// Silence puts the word back to zero.
func (a *Alarm) Silence() { *a.word = 0 }

// Close ends the use of the alarm. The word is not written after it returns.
func (a *Alarm) Close() {
	a.Unset()
	for atomic.LoadUint32(&ringing) != 0 {
		runtime.Gosched()
	}
	mu.Lock()
	defer mu.Unlock()
	a.word = nil
	unused = append(unused, a)
}

// tick is the clock's loop. It may not grow its stack, allocate, or store a pointer.
//
//go:nosplit
//go:norace
//go:noinline
func tick() {
	started = 1
	for idle := 0; ; idle++ {
		sleep()
		ringing = 1
		rang := ringAll()
		ringing = 0
		switch {
		case rang:
			idle = 0
		case idle == linger:
			// One more round follows, for an alarm that was set without seeing this.
			parked = 1
		case idle > linger:
			park()
			idle = 0
		}
	}
}

//go:nosplit
//go:norace
//go:noinline
func ringAll() (rang bool) {
	for a := (*Alarm)(first); a != nil; a = a.next {
		if word := (*uint64)(a.set); word != nil {
			*word, rang = math.MaxInt32, true
		}
	}
	return rang
}
