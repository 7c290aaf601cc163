package engine

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/tidwall/gjson"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine/internal/sandbox"
	"github.com/wasmhooks/wasmhooks/internal/base/glob"
	"github.com/wasmhooks/wasmhooks/internal/base/project"
	"github.com/wasmhooks/wasmhooks/internal/rule/derive"
)

// Matching runs outside the sandbox and cannot be interrupted, so the patterns are bounded instead.
const (
	maxPatternBytes = 4096
	maxConditions   = 32
	// maxMatcherSteps bounds a compiled matcher, which "{1000}" makes far longer than its text.
	maxMatcherSteps = 8192
	// maxSharedSteps bounds one hook's matching, at its worst, where a [Scheduler] shares the processors.
	maxSharedSteps = 1 << 27
)

// filter is a hook's matcher and conditions. The zero value matches everything.
type filter struct {
	names   [][]byte
	pattern *regexp.Regexp
	// steps is the most that pattern takes for each byte of a name.
	steps      int64
	conditions []condition
	// takesPowerShell says that the matcher fits [abi.ToolPowerShell].
	takesPowerShell bool
}

func newFilter(matcher string, when map[string]string) (filter, error) {
	var f filter
	if err := f.setMatcher(matcher); err != nil {
		return filter{}, err
	}
	f.takesPowerShell = f.matchesTool([]byte(abi.ToolPowerShell))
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
	matcher = strings.TrimSpace(matcher)
	switch {
	case matcher == "" || matcher == "*":
	case len(matcher) > maxPatternBytes:
		return fmt.Errorf("the matcher is longer than %d bytes", maxPatternBytes)
	case !strings.ContainsAny(matcher, `\.+*?()[]{}^$`):
		f.names = bytes.FieldsFunc([]byte(matcher), func(r rune) bool { return r == '|' || r == ',' || r == ' ' })
		if len(f.names) == 0 {
			return fmt.Errorf("the matcher %q names no tool", matcher)
		}
	default:
		if err := checkNotPermissionRule(matcher); err != nil {
			return err
		}
		expression := bareStar().ReplaceAllString(joinAlternatives(matcher), "$1.*")
		parsed, err := syntax.Parse(expression, syntax.Perl)
		if err != nil {
			return fmt.Errorf(`the matcher must be tool names, as in "Bash|Write", or a regular expression: %w`, err)
		}
		f.steps = expandedSize(parsed)
		if f.steps > maxMatcherSteps {
			return errors.New("the matcher repeats too much: use * or + in place of large counts")
		}
		f.pattern, err = regexp.Compile(`(?is)^(?:` + expression + `)$`)
		return err
	}
	return nil
}

// checkNotPermissionRule refuses a matcher such as "Bash(git *)", a valid expression that no tool's name matches.
func checkNotPermissionRule(matcher string) error {
	for {
		before, after, _ := strings.Cut(matcher, "(")
		inside, rest, closed := strings.Cut(after, ")")
		if !closed {
			return nil
		}
		matcher = rest
		tool := before[strings.LastIndexAny(before, "|, ^")+1:]
		if tool == "" || inside == "" || strings.Contains("?_|[", inside[:1]) || strings.Trim(inside, ".*") == "" ||
			rest != "" && !strings.Contains("|, $", rest[:1]) {
			continue
		}
		// In "Read(File|Dir)" the group holds the ends of names.
		endsNames := strings.Contains(inside, "|") && unicode.IsUpper(rune(inside[0]))
		if _, standard := abi.LookupTool(tool); standard && !endsNames || strings.ContainsAny(inside, ":/") {
			return fmt.Errorf("%.80q is a permission rule, and only a tool's name is matched here: write %.80q, "+
				`and test the input apart, as with when = { "tool_input.command" = "git *" }`, tool+"("+inside+")", tool)
		}
	}
}

// joinAlternatives reads the commas and blanks between the names of an expression as in a list of names.
func joinAlternatives(matcher string) string {
	var out []byte
	depth, separated, inClass, escaped := 0, false, false, false
	for _, c := range []byte(matcher) {
		literal := inClass || escaped
		switch {
		case escaped:
		case c == '[' || c == ']':
			inClass = c == '['
		case inClass:
		case c == '(' || c == '{':
			depth++
		case c == ')' || c == '}':
			depth--
		}
		escaped = c == '\\' && !escaped
		if !literal && (c == ' ' || c == ',' && depth == 0) {
			separated = depth == 0 && len(out) > 0
			continue
		}
		if separated && c != '|' && out[len(out)-1] != '|' {
			out = append(out, '|')
		}
		out = append(out, c)
		separated = false
	}
	return string(out)
}

// expandedSize is about the length of an expression's program.
func expandedSize(expression *syntax.Regexp) int64 {
	size := int64(1)
	if expression.Op == syntax.OpLiteral {
		size = int64(len(expression.Rune))
	}
	for _, part := range expression.Sub {
		size += expandedSize(part)
	}
	return size * int64(max(expression.Min, expression.Max, 1))
}

// matches is also true if it cannot tell. It then sets v.unmatched, with which an enforcing hook fails.
func (f *filter) matches(v *event, projectDir string) (matched bool) {
	v.unmatched = nil
	if f.pattern == nil && len(f.conditions) == 0 {
		matched = !v.route.spec.Tool || f.matchesCall(v)
	} else if err := v.timeSlices.take(func() { matched = f.matchesPatterns(v, projectDir) }); err != nil {
		v.unmatched = err
	}
	if matched {
		v.addRealPath(projectDir)
	}
	return matched || v.unmatched != nil
}

// addRealPath runs once a hook or a condition needs the event, so that others cost no look at the disk.
func (v *event) addRealPath(projectDir string) {
	if v.needsRealPath && v.route.spec.Tool {
		v.raw = derive.Complete(v.raw, string(v.tool), projectDir)
		v.original, v.needsRealPath = v.raw, false
	}
}

func (f *filter) matchesPatterns(v *event, projectDir string) bool {
	var steps int64
	affords := func(each int64, length int) bool {
		steps += each * int64(length)
		if steps > maxSharedSteps && v.timeSlices.scheduler != nil {
			message := fmt.Sprintf("its matcher and when are too much work for a field of %d bytes: "+
				"shorten them, or test the field in the hook", length)
			v.unmatched = &sandbox.Error{Kind: abi.FailFuel, Message: message}
		}
		return v.unmatched == nil
	}
	if v.route.spec.Tool && (!affords(f.steps, len(v.tool)) || !f.matchesCall(v)) {
		return false
	}
	for i := range f.conditions {
		c := &f.conditions[i]
		if c.query == "real_path" || c.query == "real_cwd" {
			v.addRealPath(projectDir)
		}
		field := gjson.GetBytes(v.raw, c.query)
		value := field.String()
		steps += int64(len(v.raw))
		if !field.Exists() || !affords(c.steps, len(value)) || !c.matches(value, v.raw, projectDir) {
			return false
		}
	}
	return true
}

func (f *filter) matchesCall(v *event) bool {
	return f.matchesTool(v.tool) || f.takesPowerShell && gjson.GetBytes(v.raw, "shell").Str == abi.ShellPowerShell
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
	// steps is the most that glob takes for each byte of the field.
	steps int64
}

func newCondition(field, pattern string) (condition, error) {
	if err := glob.Check(pattern); err != nil {
		return condition{}, err
	}
	keys := strings.Split(field, ".")
	for i, key := range keys {
		keys[i] = gjson.Escape(key)
	}
	isPath := field == "cwd" || strings.HasSuffix(field, "path") || strings.HasSuffix(field, "_dir")
	steps := glob.Forms(pattern) * int64(len(pattern))
	return condition{query: strings.Join(keys, "."), glob: pattern, isPath: isPath, steps: steps}, nil
}

// matches reads a glob as its author would: on a path it also matches from the project folder
// or, without a slash, the base name; on other text a star also crosses slashes.
func (c *condition) matches(value string, raw []byte, projectDir string) bool {
	if !c.isPath {
		flat := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") }
		return doublestar.MatchUnvalidated(c.glob, value) || doublestar.MatchUnvalidated(flat(c.glob), flat(value))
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
	relative, inside := project.Within(projectDir, value)
	return inside && doublestar.MatchUnvalidated(strings.TrimPrefix(c.glob, "./"), relative)
}
