//go:build unix

package memory

import "golang.org/x/sys/unix"

// mapPages reserves zeroed address space, outside the Go heap so that it goes back at once.
func mapPages(size int) ([]byte, error) {
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|mapFlags)
	if err == nil {
		keepPagesSmall(b)
	}
	return b, err
}

func commit([]byte) error { return nil }

func unmap(b []byte) { _ = unix.Munmap(b) }
