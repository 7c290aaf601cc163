//go:build unix

package proc

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

// A session, unlike a bare group, also keeps the child from reading the user's terminal.
func isolate(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// KillGroup kills a started [Command] and whatever it started.
func KillGroup(cmd *exec.Cmd) error {
	err := syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}
