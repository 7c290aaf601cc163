package tools

import (
	"bytes"
	"os"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// startingEnviron is the memory that /proc/PID/environ shows, or nil if the kernel does not say
// where it is. Go works on a copy, so os.Unsetenv never changes it.
var startingEnviron = sync.OnceValue(func() []byte {
	stat, _ := os.ReadFile("/proc/self/stat")
	// proc_pid_stat(5): env_start and env_end are fields 50 and 51, and field 2 ends with ")".
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	const envStart = 50 - 3
	if len(fields) < envStart+2 {
		return nil
	}
	start, _ := strconv.ParseUint(string(fields[envStart]), 10, strconv.IntSize)
	end, _ := strconv.ParseUint(string(fields[envStart+1]), 10, strconv.IntSize)
	if start == 0 || end <= start {
		return nil
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, uintptr(start))), end-start)
})

var wiping sync.Mutex

// wipeStartingEnviron takes the named variables out of /proc/PID/environ. os.Getenv still has them.
func wipeStartingEnviron(names []string) {
	wiping.Lock()
	defer wiping.Unlock()
	for entry := range bytes.SplitSeq(startingEnviron(), []byte{0}) {
		if name, _, _ := bytes.Cut(entry, []byte("=")); slices.Contains(names, string(name)) {
			clear(entry)
		}
	}
}

// shieldMemory keeps the user's other processes from attaching to this one or reading its memory.
// Root still can.
func shieldMemory() { _ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
