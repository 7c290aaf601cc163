package fair

import "golang.org/x/sys/unix"

// yieldThread lets a thread that woke up behind this one run. The kernel would otherwise leave it
// waiting for milliseconds.
func yieldThread() { unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }
