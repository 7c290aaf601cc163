package config

import (
	"time"

	"github.com/wasmhooks/wasmhooks/internal/rule/hookcmd"
)

// stamp is what the file system says of a path. The zero value is a path that is not there.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed int64 // nanoseconds
}

// watch remembers every path that a load depended on, present or absent.
type watch struct {
	paths  []string
	stamps []stamp
	// beside has the digests of what stands beside scripts, which has no stamp.
	beside map[string]string
	// racy says that a file was so new that another write could leave its stamp as it is.
	racy bool
	// retry, if set, is when to try again what could not be fetched.
	retry time.Time
}

// add comes before the read, so that a write in between shows as a change.
func (w *watch) add(path string) (exists bool) {
	if hookcmd.IsBeside(path) {
		if w.beside == nil {
			w.beside = map[string]string{}
		}
		w.beside[path] = hookcmd.ReadFile(path).Digest
		return false
	}
	found := stampOf(path)
	w.paths = append(w.paths, path)
	w.stamps = append(w.stamps, found)
	tick := 20 * time.Millisecond // of the kernel's coarse clock, with room to spare
	if found.changed%int64(time.Second) == 0 {
		tick = 2 * time.Second // of a file system that keeps whole seconds
	}
	if time.Since(time.Unix(0, found.changed)).Abs() < tick {
		w.racy = true
	}
	return found != stamp{}
}

func (w *watch) moved() bool {
	for i, path := range w.paths {
		if stampOf(path) != w.stamps[i] {
			return true
		}
	}
	for path, digest := range w.beside {
		if hookcmd.ReadFile(path).Digest != digest {
			return true
		}
	}
	return !w.retry.IsZero() && time.Now().After(w.retry)
}
