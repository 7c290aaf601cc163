package confine

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// start confines one thread and forks from it, which costs far less than starting a helper. The
// thread must make no raw call that its supervisor answers, since the collector could be waiting for it.
func (p *Plan) start(cmd *exec.Cmd) (err error) {
	p.prepare()
	c := p.cage(thisKernel())
	// An inherited working directory would lie in the mounts that the new ones cover.
	cmd.Dir, err = filepath.Abs(cmd.Dir)
	if err != nil {
		return err
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	c.moveTemp(cmd)
	// Until it ends, the thread is within the command's reach, and has this process's memory.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return cannotConfine(err)
	}
	setMark()
	return onThrowawayThread(func() error {
		watcher := &supervisor{plan: p}
		if err := c.surround(cmd, watcher); err != nil {
			return cannotConfine(err)
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		watcher.adopt(cmd.Process.Pid)
		return nil
	})
}

// surround sees that cmd is in the cage when this thread starts it.
func (c *cage) surround(cmd *exec.Cmd, watcher *supervisor) error {
	if err := watcher.install(c); err != nil {
		return err
	}
	var ruleset *os.File
	if c.landlock > 0 {
		set, err := c.ruleset()
		if err != nil {
			return fmt.Errorf("making Landlock's rules: %w", err)
		}
		watcher.ruleset.Store(set)
		ruleset = set.file
	}
	if c.helper {
		c.throughHelper(cmd, ruleset)
		return nil
	}
	return c.enter(ruleset)
}

// moveTemp gives the command a folder for temporary files if Landlock has a hole in the usual one.
func (c *cage) moveTemp(cmd *exec.Cmd) {
	for _, temp := range c.Rules {
		holed := func(r rule) bool { return r.Path != temp.Path && within(temp.Path, r.Path) && c.isHole(r) }
		if temp.Origin != fromTemp || !slices.ContainsFunc(c.Rules, holed) {
			continue
		}
		dir := filepath.Join(temp.Path, fmt.Sprint("wasmhooks-tmp-", os.Getuid()))
		_ = os.Mkdir(dir, 0o700)
		var stat unix.Stat_t
		if unix.Lstat(dir, &stat) == nil && stat.Mode == unix.S_IFDIR|0o700 && int(stat.Uid) == os.Getuid() {
			cmd.Env = append(cmd.Environ(), "TMPDIR="+dir)
		}
	}
}

// onThrowawayThread runs work on a thread that ends with it.
func onThrowawayThread(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread never ends. While it is held, the work lands on another.
		defer runtime.UnlockOSThread()
		done <- onThrowawayThread(work)
	}()
	return <-done
}

func cannotConfine(err error) error {
	return fmt.Errorf("cannot confine the command (%w): --no-sandbox runs it with all your rights", err)
}
