package author

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	"github.com/BurntSushi/toml"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

const (
	casesDir         = "tests"
	maxCaseFileBytes = 64 << 20
)

// findCaseFiles expands folders to the files of cases within them.
func findCaseFiles(paths []string) ([]string, error) {
	var found []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, fmt.Errorf("there are no cases at %s (%w): %s", path, errors.Unwrap(err), casesRemedy)
		}
		if !info.IsDir() {
			found = append(found, path)
			continue
		}
		files := caseFilesIn(path)
		if len(files) == 0 {
			return nil, fmt.Errorf("there are no cases in %s: %s", path, casesRemedy)
		}
		for _, file := range files {
			found = append(found, filepath.Join(path, file))
		}
	}
	return found, nil
}

// caseFilesIn returns paths that start from dir.
func caseFilesIn(dir string) []string {
	return slices.DeleteFunc(glob(dir, "**/*.[tT][oO][mM][lL]"), func(file string) bool { return !holdsCases(dir, file) })
}

const casesRemedy = "put some in a .toml file, as agent test --help shows"

// holdsCases tells a file of cases from other TOML in a folder, such as a fixture. It looks at the
// text, so that a file of cases with a mistake in it still counts, and is reported.
func holdsCases(dir, file string) bool {
	if name := filepath.Base(file); name == config.FileName || name == manifestFile {
		return false
	}
	path := filepath.Join(dir, file)
	text, err := textfile.Read(path, maxCaseFileBytes)
	if err != nil {
		text, err = readStart(path)
		if err != nil {
			return true
		}
	}
	if caseMarks().Match(text) {
		return true
	}
	// Directly in the folder, only valid TOML with keys is known to be something else.
	var table map[string]any
	return filepath.Dir(file) == "." && (toml.Unmarshal(text, &table) != nil || len(table) == 0)
}

// caseMarks matches the heading of a case, or else both an event's name and an expectation.
var caseMarks = sync.OnceValue(func() *regexp.Regexp {
	const heading, name, expect = `^\s*\[+[ "']*cases?[ "']*([\].]|$)`, `hook_event_name`, `\bexpect\s*[.=\]]`
	return regexp.MustCompile(`(?ims)` + heading + `|` + name + `.*` + expect + `|` + expect + `.*` + name)
})

// readStart returns the start of a file that is too large or is not UTF-8, without the NULs of UTF-16.
func readStart(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	start, err := io.ReadAll(io.LimitReader(file, 1<<20))
	return bytes.ReplaceAll(start, []byte{0}, nil), err
}
