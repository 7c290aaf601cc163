package project

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is above every kernel's own limit, so a path that passes it cannot be opened.
const maxLinks = 255

// Resolve returns the file that a process in cwd would open by the name path: absolute, with
// links resolved, and with ".." leaving the folder that a link led to. Unlike
// [filepath.EvalSymlinks] it also answers for a file that does not exist yet, or that a dangling
// link would create. An empty cwd is this process's.
func Resolve(cwd, path string) string {
	if !filepath.IsAbs(cwd) {
		here, _ := os.Getwd()
		cwd = here + string(filepath.Separator) + cwd
	}
	w := walk{volume: filepath.VolumeName(cwd)}
	w.push(path)
	if !rooted(path) {
		w.push(cwd)
	}
	for links := 0; len(w.pending) > 0; {
		if !w.step() || links == maxLinks {
			continue
		}
		if target, isLink := w.readLink(cwd); isLink {
			links++
			w.done = w.done[:len(w.done)-1]
			w.push(target)
		}
	}
	return w.String()
}

// walk is a path on its way to being resolved.
type walk struct {
	volume string
	// done holds resolved names, and pending the rest, in reverse.
	done, pending []string
	// missing is the length that done had when it named nothing, or zero. There is no link below.
	missing int
}

func rooted(path string) bool {
	return filepath.VolumeName(path) != "" || path != "" && os.IsPathSeparator(path[0])
}

func (w *walk) push(path string) {
	if rooted(path) {
		w.done = nil
	}
	if volume := filepath.VolumeName(path); volume != "" {
		w.volume, path = volume, path[len(volume):]
	}
	names := strings.Split(filepath.ToSlash(path), "/")
	slices.Reverse(names)
	w.pending = append(w.pending, names...)
}

// step takes one name, and reports whether that may have arrived at a link.
func (w *walk) step() bool {
	name := w.pending[len(w.pending)-1]
	w.pending = w.pending[:len(w.pending)-1]
	switch name {
	case "", ".":
		return false
	case "..":
		w.done = w.done[:max(len(w.done)-1, 0)]
		if len(w.done) < w.missing {
			w.missing = 0
		}
		return false
	}
	w.done = append(w.done, name)
	return w.missing == 0
}

func (w *walk) readLink(cwd string) (target string, isLink bool) {
	path := w.String()
	switch path {
	// These mean the process that opens the file, which is not this one.
	case "/proc/self", "/proc/thread-self":
		return "", false
	case "/proc/self/cwd", "/proc/thread-self/cwd":
		return cwd, true
	}
	info, err := os.Lstat(path)
	if err != nil {
		w.missing = len(w.done)
		return "", false
	}
	// Windows reports a junction as irregular.
	if info.Mode()&(os.ModeSymlink|os.ModeIrregular) == 0 {
		return "", false
	}
	target, err = os.Readlink(path)
	return target, err == nil
}

func (w *walk) String() string {
	return w.volume + string(filepath.Separator) + strings.Join(w.done, string(filepath.Separator))
}
