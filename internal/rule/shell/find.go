package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// A selection is the set of files that find's tests have let through so far, as globs under the
// starting folder. None means that no test has narrowed it.
type selection []string

// nothingOfValue selects empty files and links, which hold no work.
const nothingOfValue = Unknown

func (s selection) under(roots []string) []string {
	if s == nil {
		s = selection{"**"}
	}
	var found []string
	for _, root := range roots {
		for _, glob := range s {
			found = append(found, strings.TrimSuffix(root, "/")+"/"+glob)
		}
	}
	return found
}

type finder struct {
	*walker
	roots, args []string
	out         strings.Builder
	acted       bool
}

func (w *walker) find(args []string) string {
	for OneOf(first(args), "-H -L -P -E -x") {
		args = args[1:]
	}
	count := slices.IndexFunc(args, func(arg string) bool { return isFlag(arg) || arg == "(" || arg == "!" })
	if count < 0 {
		count = len(args)
	}
	f := &finder{walker: w, roots: args[:count], args: args[count:]}
	if count == 0 {
		f.roots = []string{"."}
	}
	if selected := f.expression(nil); !f.acted {
		f.print(selected)
	}
	return f.out.String()
}

func (f *finder) next() string {
	arg := first(f.args)
	f.args = drop(f.args, 1)
	return arg
}

func (f *finder) paths(s selection) []string {
	globs := len(strings.Join(s, ""))
	for _, root := range f.roots {
		f.spend(globs)
		f.spendTimes(max(1, len(s)), stepCost+len(root))
	}
	return s.under(f.roots)
}

func (f *finder) print(s selection) { f.out.WriteString(strings.Join(f.paths(s), "\n") + "\n") }

// expression reads up to a closing parenthesis, acts where it says to, and returns its selection.
func (f *finder) expression(outer selection) selection {
	f.depth++
	defer func() { f.depth-- }()
	var union selection
	everything, current := false, outer
	for {
		f.spend(stepCost*(1+len(current)) + len(first(current)))
		switch arg := f.next(); arg {
		case "", ")", "-o", "-or", ",":
			everything = everything || current == nil
			union = append(union, current...)
			current = outer
			if arg != "" && arg != ")" {
				continue
			}
			if everything {
				return nil
			}
			return union
		case "!", "-not":
			f.primary(f.next(), current) // what a test leaves out does not narrow much
		default:
			current = f.primary(arg, current)
		}
	}
}

func (f *finder) primary(arg string, current selection) selection {
	narrowed := func(glob string) selection {
		if strings.Trim(glob, "*/.") == "" || slices.Contains(current, nothingOfValue) {
			return current
		}
		if len(current) == 1 && strings.HasSuffix(current[0], "/*") {
			return selection{current[0] + "*/" + glob} // a name inside the folder that -path chose
		}
		return selection{"**/" + glob}
	}
	switch arg {
	case "(":
		return f.expression(current)
	case "-name", "-iname":
		return narrowed(f.next())
	case "-path", "-ipath", "-wholename":
		return narrowed(strings.TrimPrefix(strings.TrimPrefix(f.next(), "*/"), "./"))
	case "-regex", "-iregex", "-inum", "-samefile":
		f.next()
		return narrowed(Unknown)
	case "-empty":
		return selection{nothingOfValue}
	case "-type", "-xtype", "-size":
		if OneOf(f.next(), "l 0 0c") {
			return selection{nothingOfValue}
		}
	case "-print", "-print0", "-printf":
		f.acted = true
		f.print(current)
	case "-delete":
		f.acted = true
		f.emit(&Command{Name: "find", Args: []string{"-delete"}, Files: using(Deletes, true, f.paths(current))})
	case "-exec", "-execdir", "-ok", "-okdir":
		f.acted = true
		var command []string
		for len(f.args) > 0 && f.args[0] != ";" && (f.args[0] != "+" || last(command) != "{}") {
			command = append(command, f.next())
		}
		f.next()
		f.write(&f.out, f.runEach(command, "{}", f.paths(current)))
	}
	return current
}

func (w *walker) fd(args []string) string {
	var command []string
	if i := slices.IndexFunc(args, func(arg string) bool { return OneOf(arg, "-x --exec -X --exec-batch") }); i >= 0 {
		args, command = args[:i], args[i+1:]
	}
	o := ParseOptions(args, "-e --extension -t --type -d --max-depth -E --exclude")
	var selected selection
	if extension := o.Value("-e --extension"); extension != "" {
		selected = selection{"**/*." + extension}
	} else if strings.Trim(first(o.Operands), ".*") != "" {
		selected = selection{"**/" + Unknown}
	}
	found := selected.under([]string{path.Clean(cmp.Or(first(drop(o.Operands, 1)), "."))})
	if command == nil {
		return found[0] + "\n"
	}
	if !slices.Contains(command, "{}") {
		command = append(slices.Clip(command), "{}")
	}
	return w.runEach(command, "{}", found)
}
