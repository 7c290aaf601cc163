// Package rootonly says where the administrator's files are, and whether anyone else could change one.
package rootonly

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/project"
)

// TestVariable is empty in a released binary. Tests set it, with the linker or in their own process,
// to the name of a variable. That holds a folder which stands for the system's root, and whose owner
// stands for the administrator.
var TestVariable string

func testRoot() string {
	if TestVariable == "" {
		return ""
	}
	if root := os.Getenv(TestVariable); root != "" {
		return root
	}
	return "/nonexistent"
}

// Place returns where a path of the system's is, which outside tests is the path itself.
func Place(path string) string {
	if root := testRoot(); root != "" {
		return filepath.Join(root, strings.TrimPrefix(path, filepath.VolumeName(path)))
	}
	return path
}

// PolicyDir is the folder of the organisation's policy.
func PolicyDir() string { return Place(filepath.Join(settingsDir(), "wasmhooks")) }

// InPolicyDir reports whether a file at path would lie in or below [PolicyDir].
func InPolicyDir(path string) bool {
	path, _ = filepath.Abs(path) // without a working folder it is "", which is nowhere
	_, inside := project.Within(project.Resolve("", PolicyDir()), project.Resolve("", path))
	return inside
}

// CacheDir is where root keeps the compiled code of the organisation's hooks. It is "" if anyone else
// could change that folder.
func CacheDir() string {
	dir := filepath.Join(PolicyDir(), "cache")
	if Check(dir) != nil {
		return ""
	}
	return dir
}

// Error says that someone other than root could change Path, and so what lies at or below it.
type Error struct {
	Path, cause string
}

func (e *Error) Error() string { return e.Path + " " + e.cause }

// maxLinks is the kernel's own bound.
const maxLinks = 40

// Check fails unless only root can change what is at path, which is absolute. That covers each folder
// and link on the way. A path that is missing passes if only root could make it.
func Check(path string) error { return check(path, atTheEnd) }

// CheckWay is [Check] for a folder that may be like /tmp, where anyone can add files.
func CheckWay(path string) error { return check(path, onTheWay) }

func check(path string, last role) error {
	dir, names := split("", path)
	for links := 0; len(names) > 0; {
		next := filepath.Join(dir, names[0])
		names = names[1:]
		info, err := os.Lstat(next)
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		if err := checkOne(next, info, onTheWay); err != nil {
			return err
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			dir = next
			continue
		}
		target, err := os.Readlink(next)
		links++
		if err != nil || links > maxLinks {
			return cmp.Or(err, fmt.Errorf("%s is one of too many links: repair it", next))
		}
		start, first := split(dir, target)
		dir = start
		names = append(first, names...)
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	return checkOne(dir, info, last)
}

// role is a place in a path. Others may add files to a folder on the way, as long as they cannot
// remove or rename root's.
type role bool

const onTheWay, atTheEnd role = false, true

// split returns the folder where path starts, which is dir unless path is absolute, and its names.
func split(dir, path string) (start string, names []string) {
	if volume := filepath.VolumeName(path); filepath.IsAbs(path) {
		dir, path = volume+string(filepath.Separator), path[len(volume):]
	}
	return dir, strings.Split(filepath.ToSlash(path), "/")
}
