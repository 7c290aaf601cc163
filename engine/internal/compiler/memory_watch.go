package compiler

import (
	"fmt"
	"os"
	"runtime/metrics"
	"time"
)

// watchMemory ends the process once it holds more than bytes. The kernel's limit is not enough: only
// Linux counts mapped memory, and it lets one allocation of any size through.
func watchMemory(bytes int64) {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	for range time.Tick(5 * time.Millisecond) {
		metrics.Read(samples)
		if samples[0].Value.Uint64()-samples[1].Value.Uint64() > uint64(bytes) {
			fmt.Fprintln(os.Stderr, outOfMemory)
			os.Exit(1)
		}
	}
}
