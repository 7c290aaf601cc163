package config

import (
	"io/fs"
	"os"
)

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	modified := info.ModTime().UnixNano()
	return stamp{size: info.Size(), modified: modified, changed: modified}
}

// foreignOwner finds none, since Windows guards files with access lists and not with one owner.
func foreignOwner(fs.FileInfo) (uid int, foreign bool) { return 0, false }
