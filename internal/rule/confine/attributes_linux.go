package confine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Landlock has no right for a file's mode, owner, times or extended attributes, so without read-only
// mounts the supervisor judges the calls that set them. It makes each call itself, on the file that it
// judged, since the caller could change a path in its memory or a link after the answer.

// naming is how a call's first arguments name its file.
type naming int

const (
	byPath naming = iota
	byLink        // a path whose last link is not followed
	byDescriptor
	byFolderAndPath
)

// attributeCall describes a system call that sets an attribute.
type attributeCall struct {
	naming naming
	set    func(c *caller, file string, values []uint64) error
	// flags is the index of the argument with AT_ flags, or zero.
	flags int
}

var attributeCalls = sync.OnceValue(func() map[uint32]attributeCall {
	calls := map[uint32]attributeCall{
		unix.SYS_FCHMOD:       {byDescriptor, setMode, 0},
		unix.SYS_FCHMODAT:     {byFolderAndPath, setMode, 0},
		unix.SYS_FCHMODAT2:    {byFolderAndPath, setMode, 3},
		unix.SYS_FCHOWN:       {byDescriptor, setOwner, 0},
		unix.SYS_FCHOWNAT:     {byFolderAndPath, setOwner, 4},
		unix.SYS_UTIMENSAT:    {byFolderAndPath, setTimesAt, 3},
		unix.SYS_SETXATTR:     {byPath, setExtended, 0},
		unix.SYS_LSETXATTR:    {byLink, setExtended, 0},
		unix.SYS_FSETXATTR:    {byDescriptor, setExtended, 0},
		unix.SYS_REMOVEXATTR:  {byPath, removeExtended, 0},
		unix.SYS_LREMOVEXATTR: {byLink, removeExtended, 0},
		unix.SYS_FREMOVEXATTR: {byDescriptor, removeExtended, 0},
	}
	// Each has chmod, chown, lchown, utimes and futimesat.
	switch runtime.GOARCH {
	case "amd64":
		maps.Copy(calls, map[uint32]attributeCall{
			90: {byPath, setMode, 0}, 92: {byPath, setOwner, 0}, 94: {byLink, setOwner, 0},
			235: {byPath, setTimes, 0}, 261: {byFolderAndPath, setTimesAt, 0},
			132: {byPath, setTimes, 0}, // utime
		})
	case "arm":
		maps.Copy(calls, map[uint32]attributeCall{
			15: {byPath, setMode, 0}, 182: {byPath, setOwner, 0}, 16: {byLink, setOwner, 0},
			269: {byPath, setTimes, 0}, 326: {byFolderAndPath, setTimesAt, 0},
			212: {byPath, setOwner, 0}, 198: {byLink, setOwner, 0}, 207: {byDescriptor, setOwner, 0}, // 32-bit IDs
			412: {byFolderAndPath, setTimesAt, 3}, // 64-bit times
		})
	}
	return calls
})

// caller is a thread that waits for the supervisor.
type caller struct {
	*request
	// dir is its folder in /proc.
	dir    string
	memory *os.File
}

// setAttribute makes the call if the plan lets a command write its file.
func (p *Plan) setAttribute(asked *request, call attributeCall) (err error) {
	c := &caller{request: asked, dir: fmt.Sprint("/proc/", asked.pid)}
	if c.isAnotherUser() {
		return errKernelDecides
	}
	c.memory, err = os.Open(c.dir + "/mem")
	if errors.Is(err, os.ErrPermission) && hidesOrphans() {
		// Yama refuses only the memory. A process that has made itself undumpable hides this too.
		if _, err := os.Readlink(c.dir + "/cwd"); err == nil {
			return errKernelDecides
		}
	}
	if err != nil {
		return unix.EPERM
	}
	defer func() { _ = c.memory.Close() }()
	fd, values, err := c.open(call)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	file := fmt.Sprint("/proc/self/fd/", fd)
	path, err := os.Readlink(file)
	var stat unix.Stat_t
	if err := cmp.Or(err, unix.Fstat(fd, &stat)); err != nil {
		return err
	}
	// A pipe, a socket and a removed file are in no folder.
	if filepath.IsAbs(path) && stat.Nlink > 0 && !p.Writes(path) {
		return unix.EPERM
	}
	return call.set(c, file, values)
}

// hidesOrphans reports whether Yama keeps this process from the memory of those that have lost their parent.
var hidesOrphans = sync.OnceValue(func() bool {
	scope, err := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	return err == nil && !bytes.HasPrefix(scope, []byte("0"))
})

// isAnotherUser reports whether a command of root has become a user who can change none of root's files.
func (c *caller) isAnotherUser() bool {
	var stat unix.Stat_t
	if unix.Stat(c.dir, &stat) != nil || int(stat.Uid) == os.Geteuid() {
		return false
	}
	field := statusOf(int(c.pid))
	// The last of the IDs is the one for files.
	return !strings.HasSuffix(field("Uid"), "\t"+strconv.Itoa(os.Geteuid())) && field("CapEff") == "0000000000000000"
}

// open returns the call's file, and the arguments after those that name it.
func (c *caller) open(call attributeCall) (fd int, values []uint64, err error) {
	from, address, values := int32(unix.AT_FDCWD), c.arguments[0], c.arguments[1:]
	switch call.naming {
	case byDescriptor:
		from, address = int32(c.arguments[0]), 0
	case byFolderAndPath:
		from, address, values = int32(c.arguments[0]), c.arguments[1], c.arguments[2:]
	case byPath, byLink:
	}
	var flags uint64
	if call.flags > 0 {
		flags = c.arguments[call.flags]
	}
	path := ""
	if address != 0 || from == unix.AT_FDCWD {
		path, err = c.text(address)
		if err != nil {
			return -1, nil, err
		}
		if path == "" && flags&unix.AT_EMPTY_PATH == 0 {
			return -1, nil, unix.ENOENT
		}
	}
	fd, err = c.resolve(from, path, call.naming != byLink && flags&unix.AT_SYMLINK_NOFOLLOW == 0)
	return fd, values, err
}

// resolve opens path as the caller would from its descriptor, or that itself if path is empty.
func (c *caller) resolve(from int32, path string, follow bool) (int, error) {
	const flags = unix.O_PATH | unix.O_CLOEXEC
	start := fmt.Sprint(c.dir, "/fd/", from)
	if from == unix.AT_FDCWD || filepath.IsAbs(path) {
		start = c.dir + "/cwd"
	}
	// The C library names a descriptor in this way.
	for _, own := range []string{"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"} {
		if rest, found := strings.CutPrefix(path, own); found {
			number, below, _ := strings.Cut(rest, "/")
			start, path = c.dir+"/fd/"+number, below
		}
	}
	dir, err := unix.Open(start, flags, 0)
	if errors.Is(err, unix.ENOENT) {
		err = unix.EBADF
	}
	if err != nil || path == "" {
		return dir, err
	}
	defer closeFD(dir)
	// Any other link in /proc would be to this process's files.
	how := unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_NO_MAGICLINKS}
	if !follow {
		how.Flags |= unix.O_NOFOLLOW
	}
	return unix.Openat2(dir, path, &how)
}

// read returns size bytes of the caller's memory, and how many of them were there.
func (c *caller) read(address uint64, size int) (data []byte, n int) {
	const tag = 0xff << 56 // which arm64 ignores
	data = make([]byte, size)
	n, _ = c.memory.ReadAt(data, int64(address&^tag))
	return data, n
}

func (c *caller) text(address uint64) (string, error) {
	data, n := c.read(address, unix.PathMax)
	text, _, ends := bytes.Cut(data[:n], []byte{0})
	switch {
	case ends:
		return string(text), nil
	case n == unix.PathMax:
		return "", unix.ENAMETOOLONG
	}
	return "", unix.EFAULT
}

func setMode(_ *caller, file string, values []uint64) error {
	return unix.Chmod(file, uint32(values[0]))
}

func setOwner(_ *caller, file string, values []uint64) error {
	return unix.Chown(file, int(int32(values[0])), int(int32(values[1])))
}

func setExtended(c *caller, file string, values []uint64) error {
	const maxSize = 64 << 10 // XATTR_SIZE_MAX
	name, err := c.text(values[0])
	if err != nil {
		return err
	}
	if values[2] > maxSize {
		return unix.E2BIG
	}
	value, n := c.read(values[1], int(values[2]))
	if n < len(value) {
		return unix.EFAULT
	}
	return unix.Setxattr(file, name, value, int(values[3]))
}

func removeExtended(c *caller, file string, values []uint64) error {
	name, err := c.text(values[0])
	if err != nil {
		return err
	}
	return unix.Removexattr(file, name)
}

// setTimes and setTimesAt repeat the caller's own call, since each has another form of time.
func setTimes(c *caller, file string, values []uint64) error {
	path, times, err := c.timeArguments(file, values[0])
	if err != nil {
		return err
	}
	return errorOf(unix.Syscall(uintptr(c.call), uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(times)), 0))
}

func setTimesAt(c *caller, file string, values []uint64) error {
	path, times, err := c.timeArguments(file, values[0])
	if err != nil {
		return err
	}
	// The path is absolute, so the folder's descriptor is not used.
	return errorOf(unix.Syscall6(uintptr(c.call), 0, uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(times)),
		0, 0, 0))
}

// timeArguments leaves times nil for the present time.
func (c *caller) timeArguments(file string, address uint64) (path, times *byte, err error) {
	if address != 0 {
		const longest = 32
		data, n := c.read(address, longest)
		if n == 0 {
			return nil, nil, unix.EFAULT
		}
		times = &data[0]
	}
	path, err = unix.BytePtrFromString(file)
	return path, times, err
}

func errorOf(_, _ uintptr, errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
