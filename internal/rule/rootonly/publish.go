package rootonly

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/renameio/v2/maybe"
)

// Publish writes a file for every user of the machine. A new file gets mode and new folders get 0755,
// whatever the umask is. An old file keeps its mode.
func Publish(path string, data []byte, mode fs.FileMode) error {
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return err
	}
	if err := maybe.WriteFile(path, data, mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

func makeFolder(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return err
	}
	if err := makeFolder(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

// CheckPublic fails if the mode of a file, or of a folder above it, keeps ordinary users from reading it.
func CheckPublic(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || runtime.GOOS == "windows" {
		return err
	}
	needs, remedy := fs.FileMode(0o004), "o+r"
	for ; path != filepath.Dir(path) && path != testRoot(); path = filepath.Dir(path) {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if info.Mode()&needs == 0 {
			return &Error{path, fmt.Sprintf("is closed to other users (mode %04o): chmod %s it", info.Mode().Perm(), remedy)}
		}
		needs, remedy = 0o001, "o+rx"
	}
	return nil
}
