//go:build unix

package server

import (
	"errors"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// confine has the kernel bound this process, also if its server dies, and puts it behind guests
// in the queue for processors.
func confine(memory int64, wall time.Duration) error {
	seconds := uint64(wall/time.Second+1) * uint64(runtime.NumCPU())
	err := errors.Join(
		unix.Setrlimit(unix.RLIMIT_CPU, &unix.Rlimit{Cur: seconds, Max: seconds}),
		unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}),
	)
	if runtime.GOOS == "linux" { // elsewhere this limit leaves out mapped memory, which is all of Go's
		err = errors.Join(err, unix.Setrlimit(unix.RLIMIT_DATA, &unix.Rlimit{Cur: uint64(memory), Max: uint64(memory)}))
	}
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, 19) // a courtesy, which some containers refuse
	return err
}
