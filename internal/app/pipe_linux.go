package app

import (
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// widenPipe lets the writer of a pipe get size bytes ahead. With the usual 64 KiB, the two
// processes take turns for every large event. It does nothing to other input.
func widenPipe(input io.Reader, size int) {
	if file, ok := input.(syscall.Conn); ok {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, size) })
		}
	}
}
