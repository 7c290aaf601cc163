package proc

import (
	"errors"
	"os/exec"
)

// Shell finds bash, or else sh.
func Shell() (string, error) {
	for _, name := range []string{"bash", "sh", "/bin/bash", "/bin/sh"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no shell: install bash or sh, and put it on PATH")
}
