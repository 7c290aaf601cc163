package proc

import (
	"fmt"
	"os/exec"
	"path/filepath"
)

// LookPath is [exec.LookPath] on a PATH that need not be this process's. A name with a folder
// in it is returned as it is.
func LookPath(name, path string) (string, error) {
	if filepath.Base(name) != name {
		return name, nil
	}
	for _, dir := range filepath.SplitList(path) {
		if !filepath.IsAbs(dir) {
			continue
		}
		if found, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return found, nil
		}
	}
	return "", fmt.Errorf("%q: %w", name, exec.ErrNotFound)
}
