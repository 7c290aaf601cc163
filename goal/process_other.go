//go:build !linux

package goal

import (
	"os"
	"runtime"
	"syscall"
)

// processStart knows no start times here, and sees only the processes that this user may signal.
func processStart(pid int) (started uint64, running bool) {
	process, err := os.FindProcess(pid)
	if err != nil {
		return 0, false
	}
	defer func() { _ = process.Release() }()
	// On Windows, finding a process opens it, and there is no signal 0.
	return 0, runtime.GOOS == "windows" || process.Signal(syscall.Signal(0)) == nil
}

// startedHere cannot tell sessions apart here.
func startedHere(pid int, _ string) bool { return pid != os.Getpid() }
