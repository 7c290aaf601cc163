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
	err := errors.Join(lower(unix.RLIMIT_CPU, seconds), lower(unix.RLIMIT_CORE, 0))
	if runtime.GOOS == "linux" { // elsewhere this limit leaves out mapped memory, which is all of Go's
		err = errors.Join(err, lower(unix.RLIMIT_DATA, uint64(memory)))
	}
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, 19) // a courtesy, which some containers refuse
	return err
}

// lower keeps a limit that is stricter already.
func lower(resource int, to uint64) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(resource, &limit); err != nil {
		return err
	}
	to = min(to, limit.Cur)
	return unix.Setrlimit(resource, &unix.Rlimit{Cur: to, Max: to})
}
