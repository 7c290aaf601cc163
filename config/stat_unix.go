//go:build unix

package config

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func stampOf(path string) stamp {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil && unix.Lstat(path, &stat) != nil {
		return stamp{}
	}
	return stamp{inode: stat.Ino, size: stat.Size, modified: stat.Mtim.Nano(), changed: stat.Ctim.Nano()}
}

// foreignOwner reports the owner of a file that is neither the user's nor the administrator's.
func foreignOwner(info fs.FileInfo) (uid int, foreign bool) {
	uid = int(info.Sys().(*syscall.Stat_t).Uid)
	return uid, uid != os.Geteuid() && uid != 0
}
