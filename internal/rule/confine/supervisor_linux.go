package confine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// supervisor answers the calls of one command that name another process. Landlock could refuse
// them only from Linux 6.12, and then also for the server that an earlier command left running.
// A process's number is passed by value, so the caller cannot change it after the answer.
// Without mounts, it also answers the calls that set a file's attributes, and opens new files beside
// a hidden path.
type supervisor struct {
	plan *Plan
	// listener is nil if the command has no supervisor.
	listener *os.File
	session  atomic.Int64
	// ruleset is the command's, once it is made.
	ruleset atomic.Pointer[ruleset]
}

var (
	// sessions has the supervisor of each command that has a process left, by its session.
	sessions sync.Map
	// mark is the value of a limit that Linux no longer uses. It is inherited, so it shows which
	// processes come from this one, even if they have left their command's session.
	mark = uint64(1<<30 + rand.Uint32N(1<<30))

	setMark = sync.OnceFunc(func() {
		var limit unix.Rlimit
		if unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) == nil {
			// If it fails, only the processes in a command's session can be signalled.
			_ = unix.Setrlimit(unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: limit.Max})
		}
	})
)

// install puts this thread under the filter.
func (s *supervisor) install(c *cage) error {
	const ask = unix.SECCOMP_RET_USER_NOTIF
	noNetwork := s.plan.bounds.NoNetwork
	var opens program
	if slices.ContainsFunc(c.Rules, c.splitsFolder) {
		opens = openFilter(ask)
	}
	fd, err := c.filter(noNetwork, ask, ask, ask, opens).apply(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER)
	if err == nil {
		_ = unix.SetNonblock(fd, true) // so that waiting takes no thread
		s.listener = os.NewFile(uintptr(fd), "seccomp")
		go s.serve()
		return nil
	}
	// A process can have one listener, and this one may itself be confined.
	signal := refuse
	if c.landlock >= abiScopes {
		c.scopeSignals, signal = true, allow
	}
	if _, err := c.filter(noNetwork, signal, refuse, allow, nil).apply(0); err != nil {
		return fmt.Errorf("applying seccomp: %w", err)
	}
	return nil
}

// adopt makes a command that has started known to the supervisors of the others.
func (s *supervisor) adopt(pid int) {
	s.session.Store(int64(pid))
	if s.listener != nil {
		sessions.Store(pid, s)
	}
}

// serve returns when the command's last process has ended.
func (s *supervisor) serve() {
	defer func() { _ = s.listener.Close() }()
	defer func() { sessions.CompareAndDelete(int(s.session.Load()), s) }()
	raw, err := s.listener.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) (ended bool) {
		for {
			if state := poll(fd); state&unix.POLLIN == 0 {
				return state&unix.POLLHUP != 0
			}
			s.answer(fd)
		}
	})
}

func poll(fd uintptr) int16 {
	state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
	for {
		if _, err := unix.Poll(state, 0); !errors.Is(err, unix.EINTR) {
			return state[0].Revents
		}
	}
}

// request is struct seccomp_notif, and reply is struct seccomp_notif_resp.
type (
	request struct {
		id        uint64
		pid, _    uint32
		call, _   uint32
		_         uint64
		arguments [6]uint64
	}
	reply struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
)

// answer ignores errors, which mean that the caller was interrupted or has ended.
func (s *supervisor) answer(listener uintptr) {
	var asked request
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_RECV,
		uintptr(unsafe.Pointer(&asked)))
	if errno != 0 {
		return
	}
	if s.openedFor(listener, &asked) {
		return
	}
	answer := reply{id: asked.id}
	switch err := s.judge(&asked); {
	case errors.Is(err, errKernelDecides):
		answer.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case err != nil:
		errno = unix.EPERM
		errors.As(err, &errno)
		answer.errno = -int32(errno)
	}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, listener, unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&answer)))
}

// errKernelDecides lets a call go on as it is.
var errKernelDecides = errors.New("the kernel decides")

// judge returns the call's result, or errKernelDecides.
func (s *supervisor) judge(asked *request) error {
	if call, found := attributeCalls()[asked.call]; found {
		return s.plan.setAttribute(asked, call)
	}
	if isOpen(asked.call) {
		return errKernelDecides
	}
	target := int(int32(asked.arguments[0]))
	switch asked.call {
	case unix.SYS_SOCKET, unix.SYS_SOCKETPAIR:
		if target == unix.AF_UNIX {
			s.plan.refusedSocket.Store(true)
		} else {
			s.plan.refusedNetwork.Store(true)
		}
		return unix.EACCES
	case unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO,
		unix.SYS_PRLIMIT64:
	default: // F_SETOWN
		target = int(int32(asked.arguments[2]))
	}
	errno := maySignal(int(asked.pid), target)
	if errno == 0 || numbersDiffer(int(asked.pid)) {
		return errKernelDecides
	}
	if errno == unix.EPERM {
		s.plan.refusedSignal.Store(true)
	}
	return errno
}

// maySignal takes a target as kill does: a process, or the negative of a group.
func maySignal(caller, target int) unix.Errno {
	switch {
	case target == 0:
		return 0
	case target == -1:
		return unix.EPERM
	case target < 0:
		target = memberOf(-target)
	}
	session, err := unix.Getsid(target)
	if err != nil {
		return unix.ESRCH
	}
	own, _ := unix.Getsid(caller)
	if _, started := sessions.Load(session); started || session == own {
		return 0
	}
	var limit unix.Rlimit
	descends := unix.Prlimit(target, unix.RLIMIT_LOCKS, nil, &limit) == nil && limit.Cur == mark
	// The thread that starts a command has a filter too.
	if home, _ := unix.Getsid(0); descends && session != home && isFiltered(filtersOf(target)) {
		return 0
	}
	return unix.EPERM
}

// memberOf returns a process of a group, all of whose processes have one session, or -1.
func memberOf(group int) int {
	if id, err := unix.Getpgid(group); err == nil && id == group {
		return group
	}
	entries, _ := os.ReadDir("/proc")
	index := slices.IndexFunc(entries, func(entry os.DirEntry) bool {
		pid, err := strconv.Atoi(entry.Name())
		id, _ := unix.Getpgid(pid)
		return err == nil && id == group
	})
	if index < 0 {
		return -1
	}
	pid, _ := strconv.Atoi(entries[index].Name())
	return pid
}

// numbersDiffer reports whether the caller has made a PID namespace, in which it can name only its own.
func numbersDiffer(caller int) bool {
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", caller))
	ours, _ := os.Readlink("/proc/self/ns/pid")
	return err == nil && ours != "" && theirs != ours
}

// Running reports whether a process of any command that this process has confined is left.
func Running() (found bool) {
	sessions.Range(func(_, s any) bool {
		// The supervisor may not have seen the end yet.
		if raw, err := s.(*supervisor).listener.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { found = poll(fd)&unix.POLLHUP == 0 })
		}
		return !found
	})
	return found
}
