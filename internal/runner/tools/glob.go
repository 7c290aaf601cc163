package tools

import (
	"context"
	"io/fs"

	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

const maxGlobMatches = 1000

func globTool() tool {
	return tool{
		name: "Glob",
		description: "List the files and folders whose paths match a pattern, such as **/*.go or src/*.{js,ts}. " +
			"It does not follow links, or enter a folder that git ignores unless the pattern names it.",
		params: []param{
			{"pattern", text, true, "The pattern, relative to path."},
			{"path", text, false, "The folder to search: the working directory by default."},
		},
		bind: func(s *Set, in input) (call, error) {
			root, err := s.target("Glob", in, "path")
			if err != nil {
				return nil, err
			}
			g, err := newGlob(root, in.text("pattern"))
			return &globCall{root, g}, err
		},
	}
}

type globCall struct {
	target
	glob glob
}

func (c *globCall) access() Access { return c.readAccess() }

func (c *globCall) run(ctx context.Context, _ mask.Masker) (Result, error) {
	out := page{room: maxGlobMatches}
	w := walker{glob: c.glob, visit: func(path string, entry fs.DirEntry, _ bool) bool {
		if entry.IsDir() {
			return out.add("%s/", c.set.display(path))
		}
		return out.add("%s", c.set.display(path))
	}}
	if err := w.walk(ctx, c.target); err != nil {
		return Result{}, err
	}
	return w.report(&out, "[no file matches]"), nil
}
