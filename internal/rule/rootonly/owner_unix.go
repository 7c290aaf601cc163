//go:build unix

package rootonly

import (
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
	"syscall"
)

// programDirs are where the system keeps programs.
func programDirs() []string {
	return []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
}

func settingsDir() string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support"
	}
	return "/etc"
}

func checkOne(path string, info fs.FileInfo, as role) error {
	root := testRoot()
	if strings.HasPrefix(root, strings.TrimSuffix(path, "/")+"/") && as == onTheWay {
		return nil
	}
	owner := int64(info.Sys().(*syscall.Stat_t).Uid)
	standsIn := root != "" && owner == int64(os.Geteuid())
	if owner != 0 && !standsIn && !isUnmapped(owner) {
		return &Error{path, fmt.Sprintf("belongs to another user than root (uid %d): chown root it", owner)}
	}
	mode := info.Mode()
	sticky := mode.IsDir() && mode&fs.ModeSticky != 0 && as == onTheWay
	if mode.Perm()&0o022 != 0 && mode&fs.ModeSymlink == 0 && !sticky {
		return &Error{path, fmt.Sprintf("is writable by others than root (mode %04o): chmod go-w it", mode.Perm())}
	}
	return nil
}

// isUnmapped reports whether uid is what a user namespace, such as a sandbox's, shows for owners
// outside it. Root is one of them, and the namespace's own user is not.
func isUnmapped(uid int64) bool {
	ranges, err := os.ReadFile("/proc/self/uid_map")
	for line := range strings.Lines(string(ranges)) {
		var first, outside, count int64
		if _, err := fmt.Sscan(line, &first, &outside, &count); err != nil || uid >= first && uid < first+count {
			return false
		}
	}
	return err == nil && len(ranges) > 0
}
