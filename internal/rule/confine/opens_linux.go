package confine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A right to write in a folder would cover the hidden paths in it too. So without mounts, Landlock gives a
// command only the entries that such a folder had at its start, and the supervisor opens the new files. It
// only ever adds to what Landlock allows, so a call that it leaves to the kernel is still confined.

// splitsFolder reports whether r is such a hidden path.
func (c *cage) splitsFolder(r rule) bool {
	return r.Origin == fromSetting && !c.Mounts && c.isEnclosed(r)
}

func isOpen(call uint32) bool {
	return call == unix.SYS_OPENAT || slices.Contains(thisArch.open, call) || slices.Contains(thisArch.creat, call)
}

// opening is a call of open, openat or creat, with the arguments of openat.
type opening struct {
	from    int32
	address uint64
	flags   int
	mode    uint32
}

func openingOf(asked *request) opening {
	a := asked.arguments
	switch {
	case asked.call == unix.SYS_OPENAT:
		return opening{int32(a[0]), a[1], int(int32(a[2])), uint32(a[3])}
	case slices.Contains(thisArch.creat, asked.call):
		return opening{unix.AT_FDCWD, a[0], unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC, uint32(a[1])}
	}
	return opening{unix.AT_FDCWD, a[0], int(int32(a[1])), uint32(a[2])}
}

// openedFor reports whether it has answered a call by opening the file itself.
func (s *supervisor) openedFor(listener uintptr, asked *request) bool {
	if !isOpen(asked.call) {
		return false
	}
	c, o := &caller{request: asked, dir: fmt.Sprint("/proc/", asked.pid)}, openingOf(asked)
	if o.flags&(unix.O_PATH|unix.O_DIRECTORY) != 0 || c.isAnotherUser() {
		return false
	}
	var err error
	c.memory, err = os.Open(c.dir + "/mem")
	if err != nil {
		return false
	}
	defer func() { _ = c.memory.Close() }()
	path, err := c.text(o.address)
	if err != nil || path == "" {
		return false
	}
	send := func(fd int) bool { return sendFile(listener, asked.id, fd, o.flags) }
	file, err := c.resolve(o.from, path, o.flags&unix.O_NOFOLLOW == 0)
	if err != nil {
		return errors.Is(err, unix.ENOENT) && o.flags&unix.O_CREAT != 0 && s.create(c, o, path, send)
	}
	defer closeFD(file)
	return s.reopen(file, o, send)
}

// reopen leaves out a file with a second name, which may be a hidden one.
func (s *supervisor) reopen(file int, o opening, send func(fd int) bool) bool {
	var stat unix.Stat_t
	if err := unix.Fstat(file, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Nlink != 1 {
		return false
	}
	link := fmt.Sprint("/proc/self/fd/", file)
	path, err := os.Readlink(link)
	if err != nil || !s.isNew(path) {
		return false
	}
	// With O_NONBLOCK, a lease on the file cannot hold the supervisor up.
	fd, err := unix.Open(link, o.flags&^unix.O_NOFOLLOW|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer closeFD(fd)
	_ = unix.SetNonblock(fd, o.flags&unix.O_NONBLOCK != 0) // it means nothing to a regular file
	return send(fd)
}

func (s *supervisor) create(c *caller, o opening, path string, send func(fd int) bool) bool {
	parent, name := filepath.Split(path)
	dir, err := c.resolve(o.from, parent+".", true)
	if err != nil {
		return false
	}
	defer closeFD(dir)
	folder, err := os.Readlink(fmt.Sprint("/proc/self/fd/", dir))
	if err != nil || !s.isNew(filepath.Join(folder, name)) {
		return false
	}
	umask, _ := strconv.ParseUint(statusOf(int(c.pid))("Umask"), 8, 32) // our own applies too
	// O_EXCL follows no link.
	fd, err := unix.Openat(dir, name, o.flags|unix.O_EXCL|unix.O_CLOEXEC, o.mode&^uint32(umask))
	if err != nil {
		return false
	}
	defer closeFD(fd)
	sent := send(fd)
	if !sent {
		_ = unix.Unlinkat(dir, name, 0) // a signal has interrupted the call, which may ask again with O_EXCL
	}
	return sent
}

// isNew reports whether the plan lets a command write path, and Landlock's rules could not say so.
func (s *supervisor) isNew(path string) bool {
	set := s.ruleset.Load()
	for dir := path; set != nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if split, known := set.split[dir]; known {
			return split && s.plan.Writes(path)
		}
	}
	return false
}

// sendFile makes a copy of fd the result of a call.
func sendFile(listener uintptr, id uint64, fd, flags int) bool {
	// This is struct seccomp_notif_addfd.
	added := struct {
		id                         uint64
		flags, source, _, newFlags uint32
	}{id: id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(fd), newFlags: uint32(flags & unix.O_CLOEXEC)}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&added)))
	return errno == 0
}
