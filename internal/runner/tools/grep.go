package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/wasmhooks/wasmhooks/hooks"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
	"github.com/wasmhooks/wasmhooks/internal/base/environ"
	"github.com/wasmhooks/wasmhooks/internal/rule/mask"
)

const (
	defaultGrepLines = 500
	maxGrepContext   = 100
	maxRegexp        = 4000

	showContent = "content"
	showFiles   = "files_with_matches"
	showCounts  = "count"
)

func grepTool() tool {
	return tool{
		name: "Grep",
		description: "Search text files, line by line, for a regular expression (RE2 syntax). " +
			"In a folder it skips links, binary files, secrets files and what git ignores.",
		params: []param{
			{"pattern", text, true, "The regular expression."},
			{"path", text, false, "The file or folder to search: the working directory by default."},
			{"glob", text, false, "Search only the files that match, such as *.go."},
			{"output_mode", text, false, "content (file:line:text, the default), files_with_matches or count."},
			{"-i", boolean, false, "Ignore letter case."},
			{"-A", count, false, "Lines to show after each match."},
			{"-B", count, false, "Lines to show before each match."},
			{"-C", count, false, "Lines to show on both sides."},
			{"head_limit", count, false, "The most lines of output: 500 by default."},
		},
		bind: bindGrep,
	}
}

type grepCall struct {
	target
	glob                 glob
	pattern              *regexp.Regexp
	mode                 string
	before, after, limit int
}

func bindGrep(s *Set, in input) (_ call, err error) {
	c := &grepCall{
		mode:   cmp.Or(in.text("output_mode"), showContent),
		before: min(cmp.Or(in.count("-B"), in.count("-C")), maxGrepContext),
		after:  min(cmp.Or(in.count("-A"), in.count("-C")), maxGrepContext),
		limit:  cmp.Or(in.count("head_limit"), defaultGrepLines),
	}
	if c.mode != showContent && c.mode != showFiles && c.mode != showCounts {
		return call{}, errors.New(`"output_mode" must be content, files_with_matches or count`)
	}
	c.target, err = s.target("Grep", in, "path")
	if err != nil {
		return call{}, err
	}
	files := cmp.Or(in.text("glob"), "*")
	if !strings.Contains(files, "/") {
		files = "**/" + files
	}
	c.glob, err = newGlob(c.target, files)
	if err != nil {
		return call{}, err
	}
	pattern := in.text("pattern")
	if len(pattern) > maxRegexp {
		return call{}, fmt.Errorf(`"pattern" is over %d bytes`, maxRegexp)
	}
	if in.flag("-i") {
		pattern = "(?i)" + pattern
	}
	c.pattern, err = regexp.Compile(pattern)
	return c.reading(c.run), err
}

func (c *grepCall) run(ctx context.Context, masker mask.Masker) (Result, error) {
	out := page{room: c.limit}
	w, home := walker{glob: c.glob}, dirs.Home(environ.Getenv(c.set.options.Environ))
	w.visit = func(path string, entry fs.DirEntry, ignored bool) bool {
		if !entry.Type().IsRegular() || ignored {
			return true
		}
		// Hooks judged only the folder. Such a file must be named, so that they can judge it too.
		if hooks.IsSecretFile(path, home) {
			w.secret++
		} else if err := c.search(ctx, path, &out, masker); err != nil && !errors.Is(err, errBinary) {
			w.unreadable++
		}
		return !out.full
	}
	var err error
	if info, _ := os.Lstat(c.path); info != nil && info.IsDir() {
		err = w.walk(ctx, c.target)
	} else {
		err = c.search(ctx, c.path, &out, masker)
		if errors.Is(err, errBinary) {
			err = fmt.Errorf("%s %w", c.path, err)
		}
	}
	return w.report(&out, "[no line matches]"), err
}

func (c *grepCall) search(ctx context.Context, path string, out *page, masker mask.Masker) error {
	file, done, err := openToRead(ctx, path)
	if err != nil {
		return err
	}
	defer done()
	name := c.set.display(path)
	var (
		matches, owed int
		earlier       []string // the unprinted lines just before this one
	)
	err = eachLine(file, func(number int, line []byte) bool {
		matched := c.pattern.Match(line)
		if matched {
			matches++
		}
		switch {
		case c.mode != showContent:
			return c.mode == showCounts || !matched
		case matched:
			for i, text := range earlier {
				out.add("%s-%d-%s", name, number-len(earlier)+i, text)
			}
			earlier, owed = earlier[:0], c.after
			out.add("%s:%d:%s", name, number, shown(line, masker))
		case owed > 0:
			owed--
			out.add("%s-%d-%s", name, number, shown(line, masker))
		case c.before > 0:
			earlier = append(earlier[max(len(earlier)+1-c.before, 0):], shown(line, masker))
		}
		return !out.full
	})
	switch {
	case matches > 0 && c.mode == showFiles:
		out.add("%s", name)
	case matches > 0 && c.mode == showCounts:
		out.add("%s:%d", name, matches)
	}
	return err
}
