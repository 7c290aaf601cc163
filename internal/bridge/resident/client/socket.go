//go:build linux || darwin

package client

import (
	"errors"
	"io"
	"os"
	"runtime"
	"syscall"
)

// Enabled reports whether a resident process may be used.
func Enabled() bool { return os.Getenv("AGENT_RESIDENT") != "off" }

// Socket is where this user's resident process of this very binary listens.
type Socket struct{ Dir, Name string }

// Path may be too long for a socket's address: see [Socket.Reach].
func (s Socket) Path() string { return s.Dir + "/" + s.Name }

// Locate names the socket after the binary's file, so that a client never meets another version, and after
// /etc, so that a container with the same home folder never answers by another organisation's policy.
func Locate() (Socket, error) {
	// On Linux this is the file that runs, even if another has taken its name since.
	binary := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		binary, _ = os.Executable()
	}
	info, err := os.Stat(binary)
	if err != nil {
		return Socket{}, err
	}
	dir := socketDir()
	if dir == "" {
		return Socket{}, errors.New("there is no home folder: set HOME or AGENT_HOME")
	}
	const digits, prime = "0123456789abcdef", 0x100000001b3
	sum := ((info.Sys().(*syscall.Stat_t).Ino*prime)^uint64(info.Size()))*prime ^ uint64(info.ModTime().UnixNano())
	if etc, err := os.Stat("/etc"); err == nil {
		stat := etc.Sys().(*syscall.Stat_t)
		sum = (sum*prime^uint64(stat.Dev))*prime ^ stat.Ino //nolint:unconvert // Dev's type differs by system.
	}
	name := make([]byte, 16)
	for i := range name {
		name[i] = digits[sum>>(4*i)&15]
	}
	return Socket{Dir: dir, Name: string(name) + ".sock"}, nil
}

// socketDir is the Sockets of package dirs, which needs path/filepath. A test holds the two together.
func socketDir() string {
	absolute := func(path string) bool { return path != "" && path[0] == '/' }
	if root := os.Getenv("AGENT_HOME"); root != "" {
		return root + "/run"
	}
	switch data, home := os.Getenv("XDG_DATA_HOME"), os.Getenv("HOME"); {
	case absolute(data):
		return data + "/wasmhooks/run"
	case !absolute(home):
		return ""
	case runtime.GOOS == "darwin":
		return home + "/Library/Application Support/wasmhooks/run"
	default:
		return home + "/.local/share/wasmhooks/run"
	}
}

// maxAddress is the longest path that every system takes as a socket's address.
const maxAddress = 103

// Reach calls use with an address for the socket, if only this user can enter its folder: a
// request holds the caller's whole environment. For a long path it changes the working directory
// meanwhile, so nothing else in the process may be using a relative one.
func (s Socket) Reach(use func(address string) error) error {
	info, err := os.Stat(s.Dir)
	if err != nil {
		return err
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode().Perm()&0o077 != 0 {
		return errors.New(s.Dir + " is open to other users: make it yours, with mode 700")
	}
	if len(s.Path()) <= maxAddress && s.Dir[0] != '@' {
		return use(s.Path())
	}
	here, err := os.Open(".")
	if err != nil {
		return err
	}
	defer func() { _ = here.Close() }()
	if err := os.Chdir(s.Dir); err != nil {
		return err
	}
	return errors.Join(use(s.Name), here.Chdir())
}

// Conn is a connection for one request. It blocks in the kernel, which spares the start of Go's poller.
type Conn struct {
	fd     int
	socket Socket
}

// Dial connects to the resident process, if there is one.
func (s Socket) Dial() (*Conn, error) {
	fd, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	c := &Conn{fd, s}
	limit := syscall.NsecToTimeval(int64(silence))
	err = errors.Join(
		syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, &limit),
		syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &limit),
		s.Reach(func(address string) error { return syscall.Connect(fd, &syscall.SockaddrUnix{Name: address}) }))
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close is for a connection that is given up before [Conn.Ask].
func (c *Conn) Close() { _ = syscall.Close(c.fd) }

// Ask sends a request, waits for as long as the resident process shows signs of life, and closes c.
func (c *Conn) Ask(request *Request) (reply Reply, err error) {
	defer c.Close()
	for rest := request.Encode(); len(rest) > 0 && err == nil; {
		var n int
		n, err = retry(syscall.Write, c.fd, rest)
		rest = rest[n:]
	}
	if err == nil {
		reply, err = readReply(descriptor(c.fd))
	}
	if errors.Is(err, syscall.EAGAIN) {
		// The next call starts another process. The silent one leaves if it ever wakes.
		_ = os.Remove(c.socket.Path())
	}
	return reply, err
}

type descriptor int

func (fd descriptor) Read(into []byte) (int, error) {
	n, err := retry(syscall.Read, int(fd), into)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func retry(call func(int, []byte) (int, error), fd int, data []byte) (int, error) {
	for {
		if n, err := call(fd, data); !errors.Is(err, syscall.EINTR) {
			return max(n, 0), err
		}
	}
}
