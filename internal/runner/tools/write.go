package tools

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

func writeTool() tool {
	return tool{
		name: "Write",
		description: "Create a file, and any folders above it, or replace all of its content. " +
			"To change part of a file, use Edit.",
		params: []param{
			{"file_path", text, true, "The file: absolute, or relative to the working directory."},
			{"content", text, true, "The whole content."},
		},
		bind: func(s *Set, in input) (call, error) {
			file, err := s.target("Write", in, "file_path")
			if err != nil {
				return call{}, err
			}
			return file.editing(func(context.Context, mask.Masker) (Result, error) {
				return writeFile(file.path, in.text("content"))
			}), nil
		},
	}
}

func writeFile(path, content string) (Result, error) {
	if err := makeFolders(filepath.Dir(path)); err != nil {
		return Result{}, err
	}
	file, err := openRegular(path, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return Result{}, err
	}
	if err := errors.Join(overwrite(file, []byte(content)), file.Close()); err != nil {
		return Result{}, err
	}
	return Result{Text: fmt.Sprintf("Wrote %d bytes to %s", len(content), path)}, nil
}

// overwrite works in place, so the file keeps its mode, owner, attributes and other names. It
// writes the part that makes the file longer first, so a full disk leaves the old content whole.
func overwrite(file *os.File, content []byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	shared := min(info.Size(), int64(len(content)))
	if _, err := file.WriteAt(content[shared:], shared); err != nil {
		_ = file.Truncate(info.Size())
		return err
	}
	if _, err := file.WriteAt(content[:shared], 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(content)))
}
