package author

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

// sourcesSection lists the files of a JavaScript hook, a line for each, from its main file's folder.
const sourcesSection = "wasmhooks.sources"

// NewerSource returns a source that was changed after its module, or "". module is an entry's key,
// in a file in dir. The sources are sought beside the module, and then in dir. It builds nothing.
func NewerSource(module, dir string) string {
	path := dirs.ExpandHome(module, dirs.Home(os.Getenv))
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, module)
	}
	built, err := os.Stat(path)
	if err != nil || !built.Mode().IsRegular() {
		return ""
	}
	wasm, _ := readModuleFile(path) // loading reports a module that cannot be read
	sources := customSection(wasm, sourcesSection)
	if sources == nil {
		return ""
	}
	for source := range strings.SplitSeq(string(sources), "\n") {
		file := filepath.Join(filepath.Dir(path), source)
		if !exists(file) {
			file = filepath.Join(dir, source)
		}
		if info, err := os.Stat(file); err == nil && info.ModTime().After(built.ModTime()) {
			return file
		}
	}
	return ""
}

// customSection returns nil if the module has no section of that name, or is malformed.
func customSection(wasm []byte, name string) []byte {
	const header = 8
	start := append(binary.AppendUvarint(nil, uint64(len(name))), name...)
	for rest := wasm[min(header, len(wasm)):]; len(rest) > 0; {
		size, n := binary.Uvarint(rest[1:])
		if n <= 0 || size > uint64(len(rest)-1-n) {
			break
		}
		if content, found := bytes.CutPrefix(rest[1+n:][:size], start); found && rest[0] == 0 {
			return content
		}
		rest = rest[1+n+int(size):]
	}
	return nil
}
