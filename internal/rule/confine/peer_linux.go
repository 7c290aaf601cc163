package confine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// IsPeerConfined reports whether the process at the other end of a Unix socket may be a confined
// command: it has a seccomp filter that this process lacks, or cannot be looked at. No process can
// shed a filter, so this holds on a kernel that cannot keep a command from connecting.
func IsPeerConfined(conn io.Reader) bool {
	// Importing package net would start the helper a millisecond later.
	socket, isSocket := conn.(syscall.Conn)
	if !isSocket {
		return true
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return true
	}
	var peer *unix.Ucred
	_ = raw.Control(func(fd uintptr) { peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if peer == nil {
		return true
	}
	theirs := filtersOf(int(peer.Pid))
	return theirs == "" || isFiltered(theirs)
}

// Inside reports whether this process is a confined command's. Only our filter refuses this request
// before the kernel has looked at its file, and no process can shed a filter.
func Inside() bool {
	_, err := unix.IoctlGetInt(-1, siocSetGroup)
	return errors.Is(err, unix.EPERM) && filtersOf(os.Getpid()) != unfiltered
}

func isFiltered(filters string) bool {
	return filters != "" && filters != unfiltered && filters != ownFilters()
}

const unfiltered = "none"

var ownFilters = sync.OnceValue(func() string { return filtersOf(os.Getpid()) })

// filtersOf returns "" for a process that has gone. Every command has no_new_privs.
func filtersOf(pid int) string {
	field := statusOf(pid)
	switch state := field("State"); {
	case state == "" || state[0] == 'Z' || state[0] == 'X': // a zombie has let its filters go
		return ""
	case field("NoNewPrivs") != "1":
		return unfiltered
	}
	return "filters " + field("Seccomp_filters")
}

// statusOf returns the fields of a process's status, which are empty if it has gone.
func statusOf(pid int) (field func(name string) string) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return func(name string) string {
		_, rest, _ := bytes.Cut(status, []byte("\n"+name+":\t"))
		value, _, _ := bytes.Cut(rest, []byte("\n"))
		return string(value)
	}
}
