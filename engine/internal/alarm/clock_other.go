//go:build !linux || race

package alarm

import "time"

// runClock is an ordinary goroutine here, so it is late while the scheduler cannot run it. The race
// detector cannot count coverage outside the scheduler.
func runClock() { tick() }

var wake = make(chan struct{}, 1)

func sleep() { time.Sleep(Period) }

func park() { <-wake }

func unpark() {
	select {
	case wake <- struct{}{}:
	default:
	}
}
