// Package proc starts child processes that can be ended whole, and bounds what they print.
package proc

import (
	"context"
	"os/exec"
	"time"
)

// pipeGrace is how long Wait lets a child's children hold its pipes open.
const pipeGrace = 500 * time.Millisecond

// Command returns a command in a process group of its own, all of which is killed when ctx
// ends. If the command leaves a child that holds its output open, Wait gives
// [exec.ErrWaitDelay] soon after, with ProcessState set.
func Command(ctx context.Context, argv ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	isolate(cmd)
	cmd.Cancel = func() error { return KillGroup(cmd) }
	cmd.WaitDelay = pipeGrace
	return cmd
}
