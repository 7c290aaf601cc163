package shell

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// A PowerShell value is text with [between] between an array's elements. In a pipe, each element is
// a line, and an object that stands for a file is its path.

// blockValue stands for a script block, which is walked where it is written.
const blockValue = "{}"

// powerShell walks text in the current shell, and returns its output.
func (w *walker) powerShell(text, stdin string) string {
	if w.isUnseen(text) {
		return Unknown
	}
	defer func(windows bool) { w.windows = windows }(w.windows)
	w.windows = true
	return w.psStatements(parsePowerShell(&w.budget, text).parts, stdin)
}

func (w *walker) psStatements(statements []*psNode, stdin string) string {
	var out strings.Builder
	for _, s := range statements {
		w.write(&out, w.psOutput(s, stdin))
	}
	return out.String()
}

func asLines(value string) string {
	if value == "" {
		return ""
	}
	return strings.ReplaceAll(value, between, "\n") + "\n"
}

func asValue(output string) string {
	return strings.ReplaceAll(strings.TrimRight(output, "\n"), "\n", between)
}

// psOutput takes every branch, since any of them may run.
func (w *walker) psOutput(n *psNode, stdin string) string {
	w.depth++
	defer func() { w.depth-- }()
	w.spend(stepCost + len(stdin)/8)
	switch n.kind {
	case psPipeline:
		for _, element := range n.parts {
			stdin = w.psElement(element, stdin)
		}
		return stdin
	case psKeyword:
		return w.psKeyword(n, stdin)
	case psBlock, psGroup:
		return w.psStatements(n.parts, stdin)
	case psAssign:
		w.psAssign(n)
		return ""
	case psCall:
		return w.psCall(n.parts, stdin)
	}
	return asLines(w.psValue(n))
}

func (w *walker) psElement(n *psNode, stdin string) string {
	w.spend(stepCost * len(n.parts))
	var files []Access
	plain := &psNode{kind: n.kind, text: n.text}
	for _, part := range n.parts {
		if part.kind != psRedirect {
			plain.add(part)
			continue
		}
		files = append(files, redirectTo(part.text, cmp.Or(w.psValue(part.parts[0]), "/dev/null")))
	}
	if files == nil {
		return w.psOutput(n, stdin)
	}
	return w.redirected(files, func() string { return w.psOutput(plain, stdin) })
}

func (w *walker) psKeyword(n *psNode, stdin string) string {
	switch {
	case n.text == "foreach" && len(n.parts) == 3:
		return w.psEach(n.parts[0].text, w.psOutput(n.parts[1], ""), n.parts[2])
	case OneOf(n.text, "function filter") && len(n.parts) > 1:
		name := strings.ToLower(w.psValue(n.parts[0]))
		w.functions = append(w.functions, &function{name: name[strings.IndexByte(name, ':')+1:], blocks: n.parts[1:]})
		return ""
	case n.text == "param":
		for _, part := range n.parts {
			w.psParameter(part)
		}
		return ""
	}
	var out strings.Builder
	for _, part := range n.parts {
		if text := w.psOutput(part, stdin); part.kind == psBlock || n.text == "return" {
			w.write(&out, text)
		}
	}
	return out.String()
}

// psParameter gives a parameter the argument of its name, or else the next one that has none.
func (w *walker) psParameter(n *psNode) {
	name, value := n.text, Unknown
	switch n.kind {
	case psKeyword:
		w.psKeyword(n, "")
		return
	case psAssign:
		name, value = n.parts[0].text, w.psValue(n.parts[1])
	}
	args := w.split(w.values["$args"], between)
	names := func(arg string) bool { return isFlag(arg) && strings.EqualFold(arg[1:], name) }
	if i := slices.IndexFunc(args, names); i >= 0 {
		value = cmp.Or(first(args[i+1:]), Unknown)
	} else if first(args) != "" && !isFlag(args[0]) {
		value = args[0]
		w.setList("$args", args[1:])
	}
	w.psSet(name, value)
}

// psEach walks a block once for each line of input.
func (w *walker) psEach(variable, input string, block *psNode) string {
	items := w.lines(input)
	if len(items) == 0 || len(items) > maxRounds {
		items = []string{Unknown}
	}
	var out strings.Builder
	for _, item := range items {
		w.psSet(variable, item)
		w.write(&out, w.psOutput(block, ""))
	}
	return out.String()
}

func (w *walker) psAssign(n *psNode) string {
	target, value := n.parts[0], w.psValue(n.parts[1])
	variable := target
	if len(target.parts) > 0 {
		variable = target.parts[len(target.parts)-1] // after a cast
	}
	if variable.kind != psVariable {
		w.psValue(target)
		return value
	}
	if n.text == "+=" {
		old, separator := w.psLookup(variable.text), ""
		if old == "" || strings.Contains(old, between) {
			separator = between
		}
		value = strings.TrimPrefix(old+separator+value, between)
	}
	w.psSet(variable.text, value)
	return value
}

// psKey is a variable's name among those of all shells. Only the environment is shared.
func psKey(name string) (key string, exported bool) {
	scope, rest, scoped := strings.Cut(name, ":")
	switch {
	case scope == "env" && rest != "":
		return strings.ToUpper(rest), true
	case scoped:
		return "$" + rest, false
	}
	return "$" + name, false
}

func (w *walker) psSet(name, value string) {
	key, exported := psKey(name)
	if key != "$null" {
		w.spend(stepCost + len(name) + len(value))
		w.set(key, value)
	}
	if exported {
		w.exportValue(key, value)
	}
}

func (w *walker) psLookup(name string) string {
	key, exported := psKey(name)
	if exported {
		return w.windowsVariable(key)
	}
	if value, ok := w.values[key]; ok {
		return value
	}
	switch name = key[1:]; {
	case name == "home":
		return w.home
	case name == "pwd":
		return w.dir
	case name == "psitem":
		return w.psLookup("_")
	case name == "null":
		return ""
	case name == "profile":
		return w.home + "/Documents/PowerShell/Microsoft.PowerShell_profile.ps1"
	case OneOf(name, "true false"):
		return name
	case OneOf(name, "_ ? $ ^ args input matches lastexitcode pid error this host"):
		return Unknown
	}
	return Unset
}

func (w *walker) psValue(n *psNode) string {
	w.depth++
	defer func() { w.depth-- }()
	w.spend(stepCost + len(n.text)/8)
	var value string
	switch n.kind {
	case psText:
		return n.text
	case psVariable, psSplat:
		value = w.psLookup(n.text)
	case psFlag:
		value = strings.Join(append([]string{n.text}, w.psValues(n.parts)...), ":")
	case psJoined:
		value = strings.ReplaceAll(strings.Join(w.psValues(n.parts), ""), between, " ")
	case psList:
		value = strings.Join(w.psValues(n.parts), between)
	case psHash:
		value = w.psHash(n)
	case psChain:
		value = w.psChain(n)
	case psSequence:
		value = w.psSequence(n.parts)
	case psAssign:
		value = w.psAssign(n)
	case psBlock:
		w.show(w.psOutput(n, ""))
		return blockValue
	case psGroup, psPipeline, psKeyword:
		value = w.psTaken(n)
	default:
		return Unknown
	}
	w.spend(len(value))
	return value
}

// psTaken is the value of statements, whose output goes to no file.
func (w *walker) psTaken(n *psNode) string {
	if n.kind == psPipeline && len(n.parts) == 1 && n.parts[0].kind == psSequence {
		if only := n.parts[0].parts; len(only) == 1 && only[0].kind != psRedirect {
			return w.psValue(only[0]) // a text of several lines stays one value
		}
	}
	defer func(redirects []Access) { w.redirects = redirects }(w.redirects)
	w.redirects = nil
	return asValue(w.psOutput(n, ""))
}

func (w *walker) psValues(nodes []*psNode) []string {
	values := make([]string, len(nodes))
	for i, n := range nodes {
		values[i] = w.psValue(n)
	}
	return values
}

// psHash gives a table the form in which splatting passes it to a command.
func (w *walker) psHash(n *psNode) string {
	var words []string
	for pair := range slices.Chunk(w.psValues(n.parts), 2) {
		for _, value := range w.split(last(pair), between) {
			w.spend(len(pair[0]))
			words = append(words, "-"+pair[0]+":"+value)
		}
	}
	return strings.Join(words, between)
}

// psSequence knows the operators that build paths and lists, from left to right.
func (w *walker) psSequence(parts []*psNode) string {
	var pieces []string
	format, operator, known := "", "+", true
	for _, part := range parts {
		w.spend(1)
		switch part.kind {
		case psType, psRedirect:
			continue
		case psOperator:
			operator = part.text
			continue
		}
		value := w.psValue(part)
		switch {
		case operator == "+":
			pieces = append(pieces, value)
		case operator == ",":
			pieces = append(pieces, between, value)
		case operator == "-f" && format == "":
			format, pieces = strings.Join(pieces, ""), []string{value}
		default:
			known = false
		}
		operator = ""
	}
	value := strings.TrimPrefix(strings.Join(pieces, ""), between)
	if !known {
		return derived(value)
	}
	if format == "" {
		return value
	}
	for i, argument := range w.split(value, between) {
		placeholder := "{" + strconv.Itoa(i) + "}"
		w.spend(len(format))
		w.spendTimes(strings.Count(format, placeholder), len(argument))
		format = strings.ReplaceAll(format, placeholder, argument)
	}
	return format
}

// derived is a value that has been worked out from another in some way.
func derived(value string) string {
	if strings.Contains(value, Download) {
		return Download
	}
	return Unknown
}

func (w *walker) psCall(parts []*psNode, stdin string) string {
	if len(parts) == 0 {
		return ""
	}
	if parts[0].kind == psBlock {
		w.setList("$args", w.psValues(parts[1:]))
		return w.psOutput(parts[0], stdin)
	}
	program := w.psValue(parts[0])
	if f := w.function(strings.ToLower(program)); f != nil {
		return w.callFunction(f, w.psWords(parts[1:]), stdin)
	}
	name := CmdletName(ProgramName(program))
	switch {
	case program == blockValue:
		return Unknown
	case isCmdlet(name) && !strings.Contains(program, ".exe"):
		return w.psCmdlet(name, parts[1:], stdin)
	}
	return w.run(append([]string{program}, w.psWords(parts[1:])...), stdin)
}

// psWords expands the arguments of a program.
func (w *walker) psWords(nodes []*psNode) (words []string) {
	for _, n := range nodes {
		if n.kind == psList {
			words = append(words, strings.Join(w.psValues(n.parts), ","))
		} else {
			words = append(words, w.split(w.psValue(n), between)...)
		}
	}
	return words
}

// psCmdlet walks the script blocks among a cmdlet's arguments in the way that the cmdlet runs them.
func (w *walker) psCmdlet(name string, nodes []*psNode, stdin string) string {
	var words []string
	var blocks []*psNode
	for _, n := range nodes {
		switch n.kind {
		case psBlock:
			words = append(words, blockValue)
			blocks = append(blocks, n)
		case psSplat:
			words = append(words, w.split(w.psValue(n), between)...)
		default:
			words = append(words, w.psValue(n))
		}
	}
	out, b := w.cmdlet(name, words, stdin)
	if name == "invoke-command" && b.has("computername hostname session") {
		defer w.leaveSubshell(w.enterSubshell())
		w.scope = scope{dir: RemoteHome, oldDir: Unknown, home: RemoteHome, machine: Remote, windows: true}
	}
	var printed strings.Builder
	for _, block := range blocks {
		w.write(&printed, w.psEach("_", stdin, block))
	}
	if len(blocks) > 0 && OneOf(name, "foreach-object invoke-command") {
		return printed.String()
	}
	return out
}
