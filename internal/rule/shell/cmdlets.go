package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// A cmdletSpec has what is needed to bind a cmdlet's arguments. Each list has spaces between its
// words, and the first parameter that an abbreviation fits is taken.
type cmdletSpec struct {
	name, aliases string
	// positional and valued are the parameters that take a value.
	positional, valued, switches string
}

const (
	itemValued    = "literalpath lp filter include exclude credential stream encoding"
	commonValued  = "erroraction ea warningaction wa informationaction errorvariable ev outvariable ov"
	requestValued = "method outfile infile body headers contenttype timeoutsec credential useragent"
)

var cmdlets = []cmdletSpec{
	{"remove-item", "rm ri del erase rd rmdir", "path", itemValued, "recurse force"},
	{"clear-content", "clc", "path", itemValued, "force"},
	{"get-content", "cat gc type", "path", "totalcount head first tail last " + itemValued, "raw wait"},
	{"set-content", "", "path value", itemValued, "force nonewline"},
	{"add-content", "ac", "path value", itemValued, "force nonewline"},
	{"out-file", "", "filepath encoding", "path literalpath width inputobject", "append force noclobber"},
	{"tee-object", "tee", "filepath", "path literalpath variable", "append"},
	{"export-csv", "epcsv", "path", "literalpath delimiter encoding", "append notypeinformation"},
	{"import-csv", "ipcsv", "path", "literalpath delimiter encoding header", ""},
	{"format-hex", "fhx", "path", "literalpath", ""},
	{"new-item", "ni mkdir md", "path", "itemtype type name value target", "force"},
	{"copy-item", "cp copy cpi", "path destination", itemValued, "recurse force"},
	{"move-item", "mv move mi", "path destination", itemValued, "force"},
	{"rename-item", "ren rni", "path newname", "literalpath", "force"},
	{"get-item", "gi", "path", itemValued, "force"},
	{"get-childitem", "ls dir gci", "path filter", "depth attributes " + itemValued, "recurse force file name"},
	{"select-string", "sls", "pattern path", "context inputobject " + itemValued, "quiet simplematch list"},
	{"compress-archive", "", "path destinationpath", "literalpath compressionlevel", "force update"},
	{"expand-archive", "", "path destinationpath", "literalpath", "force"},
	{"invoke-webrequest", "iwr", "uri", requestValued, "usebasicparsing"},
	{"invoke-restmethod", "irm", "uri", requestValued, "usebasicparsing"},
	{"invoke-expression", "iex", "command", "", ""},
	{"invoke-command", "icm", "scriptblock", "computername hostname session argumentlist credential", ""},
	{"start-process", "start saps", "filepath argumentlist", "args workingdirectory verb windowstyle " +
		"redirectstandardoutput redirectstandarderror", "wait nonewwindow passthru"},
	{"set-location", "cd sl chdir", "path", "literalpath", ""},
	{"push-location", "pushd", "path", "literalpath", ""},
	{"pop-location", "popd", "", "", ""},
	{"get-location", "pwd gl", "", "", ""},
	{"join-path", "", "path childpath", "", "resolve"},
	{"split-path", "", "path", "literalpath", "parent leaf"},
	{"resolve-path", "rvpa", "path", "literalpath", ""},
	{"convert-path", "cvpa", "path", "literalpath", ""},
	{"set-variable", "set sv", "name value", "scope", ""},
	{"write-output", "echo write", "inputobject", "", ""},
	{"write-host", "", "object", "foregroundcolor backgroundcolor", "nonewline"},
	{"foreach-object", "% foreach", "membername", "", ""},
	{"where-object", "? where", "", "", ""},
	{"select-object", "select", "property", "first last skip expandproperty", ""},
	{"sort-object", "sort", "property", "", "descending"},
	{"stop-process", "kill spps", "id", "name", "force"},
}

// CmdletName returns the cmdlet for which name, in lower case, is one of PowerShell's aliases, or
// else name.
func CmdletName(name string) string {
	for i := range cmdlets {
		if OneOf(name, cmdlets[i].aliases) {
			return cmdlets[i].name
		}
	}
	return name
}

// isCmdlet tells remove-azvm from docker-compose.
func isCmdlet(name string) bool {
	verb, _, dashed := strings.Cut(name, "-")
	return dashed && OneOf(verb, "get set new remove add clear copy move rename invoke start stop restart "+
		"test out write format select sort where foreach tee import export compress expand push pop join split resolve convert "+
		"convertto convertfrom measure reset initialize disable enable uninstall unregister dismount restore")
}

// bound holds a cmdlet's arguments by parameter. A switch that is on has the value "true".
type bound map[string][]string

func (b bound) all(names string) (values []string) {
	for name := range strings.FieldsSeq(names) {
		values = append(values, b[name]...)
	}
	return values
}

func (b bound) one(names string) string { return first(b.all(names)) }

func (b bound) has(names string) bool { return !OneOf(cmp.Or(b.one(names), "false"), "false 0") }

func (s cmdletSpec) parameter(abbreviation string) (name string, valued bool) {
	lists := []string{s.positional, s.switches, s.valued, "whatif confirm verbose", commonValued}
	for _, exact := range []bool{true, false} {
		for i, list := range lists {
			for name := range strings.FieldsSeq(list) {
				if name == abbreviation || !exact && strings.HasPrefix(name, abbreviation) {
					return name, i%2 == 0
				}
			}
		}
	}
	return abbreviation, false
}

// bind also returns the arguments in the form of other programs': --name, --name=value and operands.
func (w *walker) bind(spec cmdletSpec, words []string) (b bound, args []string) {
	b = bound{}
	var operands [][]string
	for ; len(words) > 0; words = words[1:] {
		w.spend(4 * stepCost)
		if !isFlag(words[0]) || words[0][1]|0x20-'a' >= 26 {
			values := w.split(words[0], between)
			operands = append(operands, values)
			args = append(args, values...)
			continue
		}
		written, value, attached := strings.Cut(words[0][1:], ":")
		name, valued := spec.parameter(strings.ToLower(written))
		if valued && !attached && len(words) > 1 {
			words, value, attached = words[1:], words[1], true
		}
		if !attached || !valued && value == "true" {
			b[name] = []string{"true"}
			args = append(args, "--"+name)
			continue
		}
		for _, item := range w.split(value, between) {
			w.spend(len(name))
			b[name] = append(b[name], item)
			args = append(args, "--"+name+"="+item)
		}
	}
	// Operands that are left over go to the last parameter, as rm a b means.
	free := slices.DeleteFunc(strings.Fields(spec.positional), func(name string) bool {
		return b[name] != nil || name == "path" && b.all("literalpath lp") != nil
	})
	for i := 0; i < len(operands) && len(free) > 0; i++ {
		name := free[min(i, len(free)-1)]
		b[name] = append(b[name], operands[i]...)
	}
	return b, args
}

// cmdlet lists a cmdlet, and returns its output. In words, an array is one word.
func (w *walker) cmdlet(name string, words []string, stdin string) (string, bound) {
	w.spendOnWords(words, stdin)
	var spec cmdletSpec
	if i := slices.IndexFunc(cmdlets, func(s cmdletSpec) bool { return s.name == name }); i >= 0 {
		spec = cmdlets[i]
	}
	b, args := w.bind(spec, words)
	c := &Command{Name: name, Args: args, Stdin: stdin}
	w.add(c)
	paths := b.all("path literalpath lp filepath")
	if paths == nil && (strings.HasSuffix(name, "-item") || OneOf(name, "get-content clear-content get-childitem")) {
		paths = w.lines(stdin)
	}
	if !b.has("whatif") {
		c.Files = w.cmdletAccesses(name, b, paths)
	}
	w.complete(c)
	if out, followed := w.followCmdlet(c, b, paths); followed {
		c.Wrapper, c.Stdin = true, ""
		return out, b
	}
	return w.cmdletOutput(c, b, paths), b
}

func (w *walker) cmdletAccesses(name string, b bound, paths []string) []Access {
	switch name {
	case "remove-item":
		// Models also write the flags of rm and of cmd here.
		paths, switches := withoutSwitches(paths)
		recursive := b.has("recurse rf fr") || slices.Contains(switches, "/s")
		if b.has("filter include") {
			paths = w.children(paths, b.all("filter include"), recursive)
		}
		return using(Deletes, recursive, paths)
	case "clear-content":
		return using(Deletes, false, paths)
	case "get-content", "import-csv", "format-hex", "select-string":
		if !b.has("quiet") {
			return using(Shows, false, paths)
		}
	case "set-content", "add-content", "out-file", "tee-object", "export-csv":
		if name == "add-content" || b.has("append noclobber") {
			return using(Alters, false, paths)
		}
		return using(Overwrites, false, paths)
	case "new-item":
		if b.has("name") {
			paths = []string{cmp.Or(first(paths), ".") + "/" + b.one("name")}
		}
		if b.has("force") && strings.HasPrefix(strings.ToLower(b.one("itemtype type")), "f") {
			return using(Overwrites, false, paths)
		}
		return using(Alters, false, paths)
	case "copy-item":
		return w.transfer("cp", paths, cmp.Or(b.one("destination"), "."))
	case "move-item":
		return w.transfer("mv", paths, cmp.Or(b.one("destination"), "."))
	case "rename-item":
		return w.transfer("mv", paths, path.Dir(w.slashed(first(paths)))+"/"+path.Base(w.slashed(b.one("newname"))))
	case "compress-archive":
		return append(using(Shows, true, paths), using(Overwrites, false, b["destinationpath"])...)
	case "expand-archive":
		return using(Alters, false, b["destinationpath"])
	case "invoke-webrequest", "invoke-restmethod":
		return append(using(Shows, false, b["infile"]), using(Overwrites, false, b["outfile"])...)
	}
	return nil
}

// followCmdlet handles those that run a command, or change the shell.
func (w *walker) followCmdlet(c *Command, b bound, paths []string) (string, bool) {
	switch c.Name {
	case "invoke-expression":
		return w.powerShell(cmp.Or(strings.Join(b["command"], " "), c.Stdin), ""), true
	case "start-process":
		defer w.leaveSubshell(w.enterSubshell())
		w.changeDir(cmp.Or(b.one("workingdirectory"), "."))
		w.run(append([]string{first(paths)}, w.windowsWords(strings.Join(b.all("argumentlist args"), " "))...), "")
	case "set-location":
		w.builtin("cd", paths, "")
	case "push-location":
		w.builtin("pushd", []string{cmp.Or(first(paths), ".")}, "")
	case "pop-location":
		w.builtin("popd", nil, "")
	case "set-variable":
		w.psSet(strings.ToLower(b.one("name")), strings.Join(b["value"], between))
	default:
		return "", false
	}
	return "", true
}

func (w *walker) cmdletOutput(c *Command, b bound, paths []string) string {
	if printsCredential(c) {
		return Credential + "\n"
	}
	switch c.Name {
	case "write-output", "write-host":
		return cmp.Or(asLines(strings.Join(b.all("inputobject object"), between)), c.Stdin)
	case "get-location":
		return w.dir + "\n"
	case "get-item", "resolve-path", "convert-path":
		return asLines(strings.Join(paths, between))
	case "get-childitem":
		return asLines(strings.Join(w.children(paths, b.all("filter include"), b.has("recurse")), between))
	case "join-path":
		return strings.Join(append(paths, b["childpath"]...), "/") + "\n"
	case "split-path":
		if b.has("leaf") {
			return path.Base(w.slashed(first(paths))) + "\n"
		}
		return path.Dir(w.slashed(first(paths))) + "\n"
	case "new-temporaryfile":
		return "/tmp/tmp" + Unknown + "\n"
	case "get-content":
		return w.concatenate(paths, Unknown)
	case "set-content", "add-content", "out-file", "tee-object":
		content := cmp.Or(asLines(strings.Join(b["value"], between)), c.Stdin)
		for _, file := range c.Files {
			w.record(file, content)
		}
		if c.Name != "tee-object" {
			return ""
		}
		return c.Stdin
	case "invoke-webrequest", "invoke-restmethod":
		return w.download(c)
	case "foreach-object":
		if strings.EqualFold(b.one("membername"), "delete") {
			w.useFiles("delete", Deletes, false, w.lines(c.Stdin))
		}
		return c.Stdin
	case "where-object", "select-object", "select-string":
		if c.Name != "select-object" || b.has("first last") {
			return someOf(c.Stdin)
		}
		return c.Stdin
	case "sort-object", "out-string", "convertto-json", "convertfrom-json", "format-list", "format-table":
		return c.Stdin
	case "out-null", "remove-item":
		return ""
	}
	return derived(c.Stdin) + "\n"
}

// children returns globs for what Get-ChildItem lists.
func (w *walker) children(folders, filters []string, recursive bool) (found []string) {
	if len(folders) == 0 {
		folders = []string{"."}
	}
	for _, folder := range folders {
		names := filters
		folder = w.slashed(folder)
		if base := path.Base(folder); HasGlob(base) || hasExtension(base) && !recursive {
			folder = path.Dir(folder)
			if len(names) == 0 {
				names = []string{base}
			}
		}
		if len(names) == 0 {
			names = []string{"*"}
		}
		for _, name := range names {
			w.spend(stepCost + len(folder) + len(name))
			found = append(found, matching(folder, name, recursive))
		}
	}
	return found
}

func hasExtension(name string) bool { return strings.LastIndexByte(name, '.') > 0 && name != ".." }

// matching is the glob for a Windows pattern in a folder, or at any depth of it.
func matching(folder, pattern string, recursive bool) string {
	folder = strings.TrimSuffix(folder, "/")
	switch everything := pattern == "*" || pattern == "*.*"; {
	case everything && recursive:
		return folder + "/**"
	case everything:
		return folder + "/*"
	case recursive:
		return folder + "/**/" + pattern
	}
	return folder + "/" + pattern
}
