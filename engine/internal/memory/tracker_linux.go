package memory

import (
	"errors"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/userfaultfd.h and linux/fs.h.
const (
	userModeOnly       = 1
	apiVersion         = 0xaa
	featureUnpopulated = 1 << 13
	featureAsync       = 1 << 15
	registerModeWP     = 1 << 1
	protectModeWP      = 1 << 0
	scanCheckAsync     = 1 << 1
	pageIsWritten      = 1 << 1

	ioctlAPI          = 0xc018aa3f
	ioctlRegister     = 0xc020aa00
	ioctlWriteProtect = 0xc018aa06
	ioctlPagemapScan  = 0xc0606610
)

// scanArgs is struct pm_scan_arg.
type scanArgs struct {
	size, flags, start, end, walkEnd, vec, vecLen, maxPages uint64
	inverted, mask, anyOf, returnMask                       uint64
}

// Tracker lists the pages that were written since they were protected. The kernel lifts the
// protection by itself at the first write (asynchronous userfaultfd, Linux 6.7), so no thread
// handles faults.
type Tracker struct{ faults, pagemap uintptr }

// SharedTracker returns the process's tracker, or nil where the kernel is too old or forbids it.
func SharedTracker() *Tracker { return sharedTracker() }

var sharedTracker = sync.OnceValue(func() *Tracker {
	if bits.UintSize == 32 {
		return nil
	}
	faults, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC|userModeOnly, 0, 0)
	if errno != 0 {
		return nil
	}
	if pagemap, err := unix.Open("/proc/self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		t := &Tracker{faults, uintptr(pagemap)}
		handshake := [3]uint64{apiVersion, featureAsync | featureUnpopulated}
		if _, err := ioctl(faults, ioctlAPI, unsafe.Pointer(&handshake)); err == nil && t.works() {
			return t
		}
		_ = unix.Close(pagemap)
	}
	_ = unix.Close(int(faults))
	return nil
})

// works tries the tracker out, since some emulators accept these ioctls and track nothing.
func (t *Tracker) works() bool {
	size := os.Getpagesize()
	b, err := mapPages(4 * size)
	if err != nil {
		return false
	}
	defer unmap(b)
	b[0], b[size] = 1, 1
	if t.register(b) != nil || t.protect(b) != nil {
		return false
	}
	b[0], b[2*size] = 2, 2
	var got []int
	err = t.written(b, make([]span, 1), func(from, to int) { got = append(got, from, to) })
	return err == nil && slices.Equal(got, []int{0, size, 2 * size, 3 * size})
}

// ioctl skips the scheduler's bookkeeping, which would cost as much as these short calls do.
func ioctl(fd, request uintptr, args unsafe.Pointer) (int, error) {
	n, _, errno := unix.RawSyscall(unix.SYS_IOCTL, fd, request, uintptr(args))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

func address[T any](s []T) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(s)))) }

func (t *Tracker) register(b []byte) error {
	args := [4]uint64{address(b), uint64(len(b)), registerModeWP}
	_, err := ioctl(t.faults, ioctlRegister, unsafe.Pointer(&args))
	return err
}

func (t *Tracker) protect(b []byte) error {
	args := [3]uint64{address(b), uint64(len(b)), protectModeWP}
	_, err := ioctl(t.faults, ioctlWriteProtect, unsafe.Pointer(&args))
	return err
}

// written calls visit with the offsets of each run of written pages in b.
func (t *Tracker) written(b []byte, spans []span, visit func(from, to int)) error {
	base := address(b)
	args := scanArgs{
		flags: scanCheckAsync, start: base, end: base + uint64(len(b)),
		vecLen: uint64(len(spans)), mask: pageIsWritten, returnMask: pageIsWritten,
	}
	args.size = uint64(unsafe.Sizeof(args))
	// The kernel gets the address of spans as a number, so they must not lie on a stack that moves.
	escape(spans)
	args.vec = address(spans)
	for args.start < args.end {
		n, err := ioctl(t.pagemap, ioctlPagemapScan, unsafe.Pointer(&args))
		if err != nil {
			return err
		}
		if args.walkEnd <= args.start {
			return errors.New("the scan for written pages made no progress")
		}
		for _, s := range spans[:n] {
			visit(int(s.start-base), int(s.end-base))
		}
		args.start = args.walkEnd
	}
	runtime.KeepAlive(spans)
	return nil
}

// escape is called through a variable, so the compiler must assume that it keeps its argument.
var escape = func([]span) {}
