// Package project finds the repository around a folder, without starting git.
package project

import (
	"io"
	"os"
	"path/filepath"
	"strings"
)

// Dir returns the root of the repository that holds dir, or dir itself outside one. A linked
// worktree or a submodule is a repository of its own. The result is absolute, and links in it
// are resolved.
func Dir(dir string) string {
	dir = Resolve("", dir)
	if root, ok := root(dir); ok {
		return root
	}
	return dir
}

// Branch returns the branch that is checked out in dir, or "" outside a repository and on a
// detached HEAD.
func Branch(dir string) string {
	root, ok := root(Resolve("", dir))
	if !ok {
		return ""
	}
	gitDir := filepath.Join(root, ".git")
	if elsewhere, ok := strings.CutPrefix(firstLine(gitDir), "gitdir: "); ok {
		gitDir = Resolve(root, elsewhere)
	}
	branch, ok := strings.CutPrefix(firstLine(filepath.Join(gitDir, "HEAD")), "ref: refs/heads/")
	// A repository that keeps its references in a reftable has this placeholder in HEAD.
	if !ok || branch == ".invalid" {
		return ""
	}
	return branch
}

func root(dir string) (string, bool) {
	for {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir, true
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			return "", false
		}
		dir = parent
	}
}

const maxLine = 4096

// firstLine returns "" for anything but a regular file, since opening a pipe would hang.
func firstLine(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	head, _ := io.ReadAll(io.LimitReader(file, maxLine))
	line, _, _ := strings.Cut(string(head), "\n")
	return strings.TrimSpace(line)
}
