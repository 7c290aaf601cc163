//go:build !race

package alarm

import (
	"syscall"
	"unsafe"
)

// The runtime keeps this name for use from outside: see go.dev/issue/67401.
//
//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

// runClock tells the scheduler that it is in a system call, and never comes back from it.
//
//go:nosplit
func runClock() {
	entersyscallblock()
	tick()
}

// From linux/futex.h.
const (
	futexWaitPrivate = 128
	futexWakePrivate = 129
)

var period = syscall.NsecToTimespec(int64(Period))

//go:nosplit
func sleep() {
	_, _, _ = syscall.RawSyscall6(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&period)), 0, 0, 0, 0, 0)
}

// park waits for unpark, unless parked is zero again already.
//
//go:nosplit
func park() {
	_, _, _ = syscall.RawSyscall6(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&parked)), futexWaitPrivate, 1, 0, 0, 0)
}

func unpark() {
	_, _, _ = syscall.RawSyscall6(syscall.SYS_FUTEX, uintptr(unsafe.Pointer(&parked)), futexWakePrivate, 1, 0, 0, 0)
}
