package engine

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/tidwall/gjson"
)

// Matching runs outside the sandbox, so the patterns are bounded instead.
const (
	maxPatternBytes = 4096
	maxGlobBraces   = 4
	maxConditions   = 32
)

// filter is a hook's matcher and conditions. The zero value matches everything.
type filter struct {
	names      [][]byte
	pattern    *regexp.Regexp
	conditions []condition
}

func newFilter(matcher string, when map[string]string) (filter, error) {
	var f filter
	if err := f.setMatcher(matcher); err != nil {
		return filter{}, err
	}
	if len(when) > maxConditions {
		return filter{}, fmt.Errorf("when has more than %d fields", maxConditions)
	}
	for _, field := range slices.Sorted(maps.Keys(when)) {
		condition, err := newCondition(field, when[field])
		if err != nil {
			return filter{}, fmt.Errorf("when.%s: %w", field, err)
		}
		f.conditions = append(f.conditions, condition)
	}
	return f, nil
}

// bareStar finds a star that can only be meant as a wildcard, as in "mcp__*".
var bareStar = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(^|[|(]|(?:^|[^\\])[\w-])\*`) })

func (f *filter) setMatcher(matcher string) error {
	switch matcher = strings.TrimSpace(matcher); {
	case matcher == "" || matcher == "*":
	case len(matcher) > maxPatternBytes:
		return fmt.Errorf("the matcher is longer than %d bytes", maxPatternBytes)
	case !strings.ContainsAny(matcher, `\.+*?()[]{}^$`):
		f.names = bytes.FieldsFunc([]byte(matcher), func(r rune) bool { return r == '|' || r == ',' || r == ' ' })
		if len(f.names) == 0 {
			return fmt.Errorf("the matcher %q names no tool", matcher)
		}
	default:
		expression := bareStar().ReplaceAllString(strings.ReplaceAll(matcher, " ", ""), "$1.*")
		if _, err := regexp.Compile(expression); err != nil {
			return fmt.Errorf(`the matcher must be tool names, as in "Bash|Write", or a regular expression: %w`, err)
		}
		var err error
		f.pattern, err = regexp.Compile(`(?is)^(?:` + expression + `)$`)
		return err
	}
	return nil
}

func (f *filter) matches(v *event, projectDir string) bool {
	if v.route.spec.Tool && !f.matchesTool(v.tool) {
		return false
	}
	for i := range f.conditions {
		if !f.conditions[i].matches(v.raw, projectDir) {
			return false
		}
	}
	return true
}

func (f *filter) matchesTool(tool []byte) bool {
	if f.pattern != nil {
		return f.pattern.Match(tool)
	}
	for _, name := range f.names {
		if bytes.EqualFold(name, tool) {
			return true
		}
	}
	return len(f.names) == 0
}

// condition is one glob on one field.
type condition struct {
	query, glob string
	isPath      bool
}

func newCondition(field, glob string) (condition, error) {
	switch {
	case len(glob) > maxPatternBytes || strings.Count(glob, "{") > maxGlobBraces:
		return condition{}, fmt.Errorf("a glob may have %d bytes and %d groups in braces", maxPatternBytes, maxGlobBraces)
	case !doublestar.ValidatePattern(glob):
		return condition{}, fmt.Errorf("%q is not a valid glob: close its brackets and braces", glob)
	}
	keys := strings.Split(field, ".")
	for i, key := range keys {
		keys[i] = gjson.Escape(key)
	}
	isPath := field == "cwd" || strings.HasSuffix(field, "path") || strings.HasSuffix(field, "_dir")
	return condition{query: strings.Join(keys, "."), glob: glob, isPath: isPath}, nil
}

// matches reads a glob as its author would: on a path it also matches from the project folder
// or, without a slash, the base name; on other text a star also crosses slashes.
func (c *condition) matches(raw []byte, projectDir string) bool {
	field := gjson.GetBytes(raw, c.query)
	if !field.Exists() {
		return false
	}
	value := field.String()
	if !c.isPath {
		flat := strings.NewReplacer("/", "\x00")
		return doublestar.MatchUnvalidated(c.glob, value) || doublestar.MatchUnvalidated(flat.Replace(c.glob), flat.Replace(value))
	}
	value = path.Clean(filepath.ToSlash(value))
	if doublestar.MatchUnvalidated(c.glob, value) {
		return true
	}
	if !strings.Contains(c.glob, "/") && doublestar.MatchUnvalidated(c.glob, path.Base(value)) {
		return true
	}
	if stated := gjson.GetBytes(raw, "project_dir").Str; stated != "" {
		projectDir = stated
	}
	relative, inside := within(projectDir, value)
	return inside && doublestar.MatchUnvalidated(strings.TrimPrefix(c.glob, "./"), filepath.ToSlash(relative))
}

// within returns target relative to dir, if it is dir or lies below it.
func within(dir, target string) (string, bool) {
	relative, err := filepath.Rel(dir, target)
	return relative, err == nil && filepath.IsLocal(relative)
}
