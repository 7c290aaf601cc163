package baseline

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// make protects a makefile with those that it includes, and follows the targets' recipes.
func (f *gateFinder) make(dir string, args []string, c caller) {
	o := shell.ParseOptions(args, "-C --directory -f --file --makefile -I -o -W")
	for _, to := range o.Values("-C --directory") {
		dir = within(dir, to)
	}
	targets := slices.DeleteFunc(o.Operands, func(word string) bool {
		return strings.Contains(word, "=") || strings.Trim(word, "0123456789") == "" // as in -j 4
	})
	if c.indirect && !slices.ContainsFunc(targets, namedLikeACheck) {
		return
	}
	m := makefile{variables: map[string]string{"MAKE": "make", "CURDIR": dir}, rules: map[string]*makeRule{}}
	named := o.Values("-f --file --makefile")
	for _, name := range named {
		path := within(dir, name)
		f.readMakefile(&m, dir, f.anyOf(filepath.Dir(path), filepath.Base(path)))
	}
	if len(named) == 0 {
		f.readMakefile(&m, dir, f.anyOf(dir, "GNUmakefile", "makefile", "Makefile"))
	}
	if len(m.read) == 0 && !c.indirect && !f.built {
		f.unprotected("a makefile")
	}
	if len(targets) == 0 {
		targets = []string{m.first}
	}
	f.built = true
	for _, target := range targets {
		f.followTarget(&m, dir, target)
	}
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// makefile is what can be told of one without running make: plain variables and explicit rules.
type makefile struct {
	variables map[string]string
	rules     map[string]*makeRule
	first     string
	read      []string
}

type makeRule struct{ needs, recipe []string }

func (f *gateFinder) readMakefile(m *makefile, dir, path string) {
	if path == "" || slices.Contains(m.read, path) {
		return
	}
	m.read = append(m.read, path)
	var current []*makeRule
	for line := range strings.Lines(strings.ReplaceAll(f.read(path), "\\\n", " ")) {
		if recipe, ok := strings.CutPrefix(line, "\t"); ok {
			for _, rule := range current {
				rule.recipe = append(rule.recipe, recipe)
			}
			continue
		}
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(m.expand(line))
		name, value, assigns := strings.Cut(line, "=")
		name = strings.TrimRight(name, " :?+")
		switch {
		case len(words) > 0 && shell.OneOf(words[0], "include -include sinclude"):
			f.include(m, dir, words[1:])
		case assigns && !strings.Contains(name, ":"):
			m.variables[name] = m.expand(strings.TrimSpace(value))
		case strings.Contains(line, ":"):
			current = m.addRule(line)
		}
	}
}

// include leaves out the lists of dependencies that a compiler writes.
func (f *gateFinder) include(m *makefile, dir string, words []string) {
	for _, word := range words {
		for _, path := range f.candidates(dir, word, caller{dirs: []string{dir}}) {
			if filepath.Ext(path) != ".d" && !f.ignored(path) && f.name(path, named{}) {
				f.readMakefile(m, dir, path)
			}
		}
	}
}

func (m *makefile) addRule(line string) (rules []*makeRule) {
	targets, rest, _ := strings.Cut(line, ":")
	needs, recipe, _ := strings.Cut(rest, ";")
	for _, target := range strings.Fields(m.expand(targets)) {
		if m.first == "" && target[0] != '.' {
			m.first = target
		}
		rule := m.rules[target]
		if rule == nil {
			rule = &makeRule{}
			m.rules[target] = rule
		}
		rule.needs = append(rule.needs, strings.Fields(m.expand(needs))...)
		rule.recipe = append(rule.recipe, recipe)
		rules = append(rules, rule)
	}
	return rules
}

// expand puts in the variables that are known. Of $(wildcard GLOB) it leaves the glob.
func (m *makefile) expand(text string) string {
	var out strings.Builder
	for out.Len() < shell.MaxLiteral {
		before, after, found := strings.Cut(text, "$(")
		name, rest, closed := strings.Cut(after, ")")
		if !found || !closed {
			break
		}
		out.WriteString(before)
		value, known := m.variables[name]
		if glob, ok := strings.CutPrefix(name, "wildcard "); ok {
			value = glob
		} else if !known || strings.HasSuffix(before, "$") {
			value = "$(" + name + ")"
		}
		out.WriteString(value)
		text = rest
	}
	return out.String() + text
}

func (f *gateFinder) followTarget(m *makefile, dir, target string) {
	rule := m.rules[target]
	if rule == nil || !f.firstVisit(dir+string(os.PathListSeparator)+target) {
		return
	}
	for _, need := range rule.needs {
		f.followTarget(m, dir, need)
	}
	for _, line := range rule.recipe {
		command := strings.ReplaceAll(strings.TrimLeft(m.expand(line), "@-+ \t"), "$$", "$")
		// A line that cannot be parsed is protected with its makefile.
		_ = f.script(command, caller{dirs: []string{dir}, indirect: true})
	}
}
