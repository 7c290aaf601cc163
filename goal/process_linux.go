package goal

import (
	"os"

	"github.com/prometheus/procfs"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

func stat(pid int) (procfs.Proc, procfs.ProcStat, bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return process, procfs.ProcStat{}, false
	}
	stat, err := process.Stat()
	return process, stat, err == nil
}

// processStart returns when a process started, in clock ticks since boot. A zombie has ended.
func processStart(pid int) (started uint64, running bool) {
	_, s, ok := stat(pid)
	return s.Starttime, ok && s.State != "Z" && s.State != "X"
}

// startedHere reports whether pid descends from this process. A job that a shell left behind
// has lost its parents, so one that is younger than this process and works inside dir counts too.
func startedHere(pid int, dir string) bool {
	process, target, ok := stat(pid)
	for s := target; ok && s.PPID > 0; _, s, ok = stat(s.PPID) {
		if s.PPID == os.Getpid() {
			return true
		}
	}
	self, _ := processStart(os.Getpid())
	cwd, err := process.Cwd()
	if err != nil || pid == os.Getpid() || target.Starttime < self {
		return false
	}
	_, inside := project.Within(project.Resolve("", dir), cwd)
	return inside
}
