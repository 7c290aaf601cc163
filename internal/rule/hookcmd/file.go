package hookcmd

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	// maxText is the size of the largest file that is searched for imports.
	maxText = 1 << 20
	// maxHashed is the size from which a file is known by its size and time alone.
	maxHashed = 256 << 20
)

// File is a script's content. The zero value is a file that is not there.
type File struct {
	// Digest is the SHA-256, in hex.
	Digest string
	// Text is nil for a large file.
	Text []byte
	size int64
}

// ReadFile reads a script from the disk.
func ReadFile(path string) File {
	if script, found := strings.CutSuffix(path, besideSuffix); found {
		return readBeside(script)
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return File{}
	}
	if info.Size() > maxHashed {
		stamp := fmt.Append(nil, info.Size(), info.ModTime().UnixNano())
		return File{Digest: fmt.Sprintf("%x", sha256.Sum256(stamp))}
	}
	file, err := os.Open(path)
	if err != nil {
		return File{}
	}
	defer func() { _ = file.Close() }()
	// The kernel's own files claim no size, and may never end.
	content, hash := io.LimitReader(file, info.Size()), sha256.New()
	var text []byte
	if info.Size() <= maxText {
		text, err = io.ReadAll(io.TeeReader(content, hash))
	} else {
		_, err = io.Copy(hash, content)
	}
	if err != nil {
		return File{}
	}
	return File{Digest: fmt.Sprintf("%x", hash.Sum(nil)), Text: text, size: info.Size()}
}

// Reader bounds what one configuration has read, since that happens before it is trusted.
type Reader struct{ files, text, hashed int64 }

// Read is [ReadFile] within the bounds.
func (r *Reader) Read(path string) (File, error) {
	const maxPaths, maxAllText, maxAllHashed = 8192, 64 << 20, 1 << 30
	if r.files >= maxPaths || r.text > maxAllText || r.hashed > maxAllHashed {
		return File{}, errors.New("the hooks' scripts are over the limit of 8,192 paths, 64 MiB of text or 1 GiB in all: " +
			"install the larger ones as programs")
	}
	file := ReadFile(path)
	r.files++
	r.text += int64(len(file.Text))
	r.hashed += file.size
	return file, nil
}
