package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

func (c *call) authoriseRead(op abi.Op, path string) (effect, error) {
	refusal := notGranted(fmt.Sprintf("read of %.200q", path), fmt.Sprintf("read = [%.200q]", path))
	if len(c.hook.Grant.Read) == 0 {
		return nil, refusal
	}
	dir := c.evaluation.engine.dir(c.evaluation.ctx)
	target := absolute(dir, path)
	// The name is checked before the disk is, so that a refusal says nothing of what exists.
	var granted bool
	var roots []string
	for _, grant := range c.hook.Grant.Read {
		root := realGrant(dir, absolute(dir, grant))
		_, named := project.Within(absolute(dir, grant), target)
		_, real := project.Within(root, target)
		granted = granted || named || real
		roots = append(roots, root)
	}
	if !granted {
		return nil, refusal
	}
	return func(context.Context) (any, error) {
		value, err := useInside(op, roots, target)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // without the machine's own paths
		}
		if err != nil {
			return nil, fmt.Errorf("read of %.200q: %w", path, err)
		}
		return value, nil
	}, nil
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// realGrant follows the links in a granted path, but none inside the project, where an agent
// or a pulled commit could point one anywhere.
func realGrant(dir, grant string) string {
	if relative, inside := project.Within(dir, grant); inside {
		return filepath.Join(project.Resolve("", dir), relative)
	}
	return project.Resolve("", grant)
}

func useInside(op abi.Op, roots []string, target string) (any, error) {
	real := project.Resolve("", target)
	for _, root := range roots {
		name, inside := project.Within(root, real)
		if name == "." {
			root, name = filepath.Dir(root), filepath.Base(root)
		} else if !inside {
			continue
		}
		if op == abi.OpExists {
			return exists(filepath.Join(root, name))
		}
		if op == abi.OpStat {
			return stat(root, name, target)
		}
		text, err := readText(root, name)
		return string(text), err
	}
	return nil, errors.New("it is a link to a file that the read grant does not cover")
}

func exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if isAbsent(err) {
		return false, nil
	}
	return err == nil, err
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// maxEntries bounds the listing of a folder.
const maxEntries = 20_000

// stat describes name in dir, to which target leads. It returns nil if there is none.
func stat(dir, name, target string) (*abi.FileInfo, error) {
	var info fs.FileInfo
	root, err := os.OpenRoot(dir)
	if err == nil {
		defer func() { _ = root.Close() }()
		info, err = root.Stat(name)
	}
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	own, err := os.Lstat(target)
	found := &abi.FileInfo{
		Kind: kindOf(info.Mode()), Link: err == nil && own.Mode()&fs.ModeSymlink != 0,
		RealPath: filepath.Join(dir, name), Size: info.Size(), ModifiedMS: info.ModTime().UnixMilli(),
	}
	if info.IsDir() {
		found.Entries, err = listFolder(root, name)
	}
	return found, err
}

func listFolder(root *os.Root, name string) (map[string]string, error) {
	folder, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	entries, err := folder.ReadDir(maxEntries + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(entries) > maxEntries {
		return nil, fmt.Errorf("it has over %d entries", maxEntries)
	}
	kinds := map[string]string{}
	for _, entry := range entries {
		kinds[entry.Name()] = kindOf(entry.Type())
	}
	return kinds, nil
}

func kindOf(mode fs.FileMode) string {
	switch {
	case mode.IsRegular():
		return "file"
	case mode.IsDir():
		return "folder"
	case mode&fs.ModeSymlink != 0:
		return "link"
	}
	return "other"
}

// readText opens through an [os.Root], which holds even if a link appears after the check.
func readText(dir, name string) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not hang the open
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxReplyBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxReplyBytes {
		return nil, fmt.Errorf("it is over the limit of %d MiB", maxReplyBytes>>20)
	}
	return textfile.Decode(data)
}
