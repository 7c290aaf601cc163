package bridge

import (
	"errors"
	"fmt"
	"strings"
)

// patch maps a tool whose argument key holds a patch in Codex's format.
func patch(key string) tool {
	return tool{split: func(input object) ([]call, error) { return patchWrites(input.get(key).Str) }}
}

// patchWrites returns a Write for each file that a patch adds, updates, deletes, or moves from or
// to. Its content is the lines that the patch adds there. Whatever a lenient parser might take
// for a file's header counts as one.
func patchWrites(text string) ([]call, error) {
	var writes []call
	var added []*strings.Builder
	// An indented header may be a line of context, so the files before it go on collecting lines.
	var open []*strings.Builder
	for line := range strings.Lines(text) {
		if content, ok := strings.CutPrefix(line, "+"); ok {
			for _, file := range open {
				file.WriteString(content)
			}
			continue
		}
		verb, path := patchHeader(line)
		if verb == "" {
			continue
		}
		operation, _, _ := strings.Cut(verb, " ")
		if len(writes) >= maxCalls {
			return nil, fmt.Errorf("the patch touches more than %d files: send it in parts", maxCalls)
		}
		// Hermes names both files of a move in one header.
		if from, to, both := strings.Cut(path, "->"); both && verb == "move file" {
			added = append(added, &strings.Builder{})
			path = strings.TrimSpace(to)
			source := object{}.withText("file_path", strings.TrimSpace(from))
			writes = append(writes, call{name: "Write", input: source, operation: operation})
		}
		file := &strings.Builder{}
		if line[0] == '*' || len(open) == 0 {
			open = []*strings.Builder{file}
		} else {
			open = []*strings.Builder{open[0], file}
		}
		added = append(added, file)
		writes = append(writes, call{name: "Write", input: object{}.withText("file_path", path), operation: operation})
	}
	if len(writes) == 0 {
		return nil, errors.New(`the patch names no file: it needs a line such as "*** Update File: PATH"`)
	}
	for i, file := range added {
		writes[i].input = writes[i].input.withText("content", file.String())
	}
	return writes, nil
}

func patchHeader(line string) (verb, path string) {
	header, marked := strings.CutPrefix(strings.TrimSpace(line), "***")
	if !marked {
		return "", ""
	}
	verb, path, _ = strings.Cut(header, ":")
	verb = strings.ToLower(strings.Join(strings.Fields(verb), " "))
	switch verb {
	case "add file", "update file", "delete file", "move to", "move file":
		return verb, strings.TrimSpace(path)
	}
	return "", ""
}
