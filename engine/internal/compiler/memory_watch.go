//go:build !linux || cgo

package compiler

import (
	"fmt"
	"os"
	"runtime/metrics"
	"time"
)

// limitMemory watches the process from inside. Outside Linux the kernel's limit leaves out mapped
// memory, which is all of Go's, and with cgo it would count every thread's whole stack.
func limitMemory(bytes int64) error {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	go func() {
		for range time.Tick(5 * time.Millisecond) {
			metrics.Read(samples)
			if samples[0].Value.Uint64() > uint64(bytes) {
				fmt.Fprintln(os.Stderr, outOfMemory)
				os.Exit(1)
			}
		}
	}()
	return nil
}
