//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// threadTimes has how long each thread has run. It is empty except on Linux.
type threadTimes map[string]time.Duration

// readThreads reads the threads of some processes, and of their children.
func readThreads(pids ...int) threadTimes {
	times := threadTimes{}
	for _, pid := range pids {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
		for _, process := range append(strings.Fields(string(children)), fmt.Sprint(pid)) {
			for _, path := range must(filepath.Glob("/proc/" + process + "/task/*/schedstat")) {
				var ran time.Duration
				stat, _ := os.ReadFile(path) // the thread may have ended
				_, _ = fmt.Sscan(string(stat), &ran)
				times[path] = ran
			}
		}
	}
	return times
}

func (now threadTimes) since(before threadTimes) (sum time.Duration) {
	for thread, ran := range now {
		sum += max(ran-before[thread], 0)
	}
	return sum
}
