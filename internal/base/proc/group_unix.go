//go:build unix

package proc

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// A session, unlike a bare group, also keeps the child from reading the user's terminal.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// KillGroup kills a started [Command] and whatever it started.
func KillGroup(cmd *exec.Cmd) error {
	err := syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	for _, group := range otherGroups(cmd.Process.Pid) {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

// GroupAlive reports whether anything that a [Command] started is left for [KillGroup] to kill.
func GroupAlive(cmd *exec.Cmd) bool {
	return syscall.Kill(-cmd.Process.Pid, 0) == nil || len(otherGroups(cmd.Process.Pid)) > 0
}

// otherGroups lists, where there is a /proc, the groups that programs such as timeout(1) and
// shells with job control have made inside a session.
func otherGroups(session int) (groups []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if id, err := unix.Getsid(pid); err != nil || id != session {
			continue
		}
		if group, err := unix.Getpgid(pid); err == nil && group != session && group > 1 {
			groups = append(groups, group)
		}
	}
	return groups
}
