package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

func (w *walker) call(c *syntax.CallExpr, stdin string) string {
	argv := w.fields(c.Args)
	before, env := len(w.changes), w.env
	for _, assign := range c.Assigns {
		w.assign(assign)
	}
	if len(argv) == 0 {
		return ""
	}
	if len(c.Assigns) > 0 {
		defer func() { w.env = env }()
		for _, assign := range c.Assigns {
			w.exportAssigned(assign)
		}
	}
	var out string
	if f := w.function(argv[0]); f != nil {
		out = w.callFunction(f, argv[1:], stdin)
	} else {
		out = w.run(argv, stdin)
	}
	// Assignments before a command last only for it, but what the command itself set stays.
	if len(w.changes) == before+len(c.Assigns) {
		w.undo(before)
	}
	return out
}

// ProgramName returns the [Command.Name] of a program as it is written.
func ProgramName(word string) string {
	name := strings.ToLower(word[strings.LastIndexAny(word, `/\`)+1:])
	if extension := path.Ext(name); OneOf(extension, ".exe .cmd .bat .com") {
		return strings.TrimSuffix(name, extension)
	}
	return name
}

// run follows one command to the programs that it starts.
func (w *walker) run(argv []string, stdin string) string {
	if len(argv) == 0 {
		return ""
	}
	w.spendOnWords(argv, stdin)
	w.depth++
	defer func() { w.depth-- }()
	if w.trace != nil {
		w.trace(argv)
	}
	name, args := ProgramName(strings.TrimPrefix(argv[0], "=")), argv[1:] // to zsh, =git is git's path
	if name == "remove-item" && w.trace == nil {                          // some hosts call every shell Bash
		defer w.leaveSubshell(w.enterSubshell())
		w.windows = true
		out, _ := w.cmdlet(name, args, stdin)
		return out
	}
	c := &Command{Name: name, Args: args, Wrapper: true}
	w.add(c)
	if strings.Contains(argv[0], Download) && strings.Trim(name, Unknown+Download) == "" {
		w.emit(&Command{RunsDownload: true})
	}
	if script, ok := w.ownScript(argv[0]); ok {
		return w.child(script, args, stdin)
	}
	if extension := strings.ToLower(path.Ext(argv[0])); extension == ".ps1" {
		w.powerShell(w.content(argv[0]), stdin)
	} else if extension == ".bat" {
		w.cmd(w.content(argv[0]), stdin)
	}
	if len(w.sourced) > 0 && len(args) == 0 && OneOf(name, "env printenv set") {
		w.emit(&Command{Name: name, Files: using(Shows, false, w.sourced)})
	}
	if text := w.values["alias "+argv[0]]; text != "" {
		w.set("alias "+argv[0], "") // it does not apply inside itself
		w.probably(text, stdin)
	}
	if w.builtin(name, args, stdin) {
		return ""
	}
	if out, ok := w.launch(name, args, stdin); ok {
		return out
	}
	if out, ok := w.unwrap(name, args, stdin); ok {
		return out
	}
	c.Wrapper, c.Stdin = false, stdin
	if OneOf(name, joinPaths) {
		w.spendTimes(len(args), len(slices.MaxFunc(argv, byLength)))
	}
	if name == "git" {
		return w.git(c)
	}
	if files, known := w.windowsAccesses(name, args); known {
		c.Files = files
	} else {
		c.Files = accesses(name, args)
	}
	w.interpret(c)
	w.complete(c)
	w.guessWrapped(c)
	w.followEscapes(c)
	if text := cmp.Or(w.generated(c), decoded(c)); text != "" && !strings.Contains(stdin, Credential) {
		return text
	}
	return w.output(c)
}

// joinPaths are the programs for which [accesses] puts one argument before each of the others.
const joinPaths = "cp mv install ln rsync scp tar"

func byLength(a, b string) int { return len(a) - len(b) }

// spendOnWords pays for the few passes that reading a command's options takes.
func (w *walker) spendOnWords(argv []string, stdin string) {
	size, letters := len(stdin)/2, 0
	for _, word := range argv {
		size += len(word)
		if isFlag(word) {
			letters += min(len(word), maxLetters)
		}
	}
	w.spend(size)
	w.keep(len(argv) + letters/4)
}

// ownScript returns a shell script that is run by its path, if this script wrote it.
func (w *walker) ownScript(word string) (string, bool) {
	if len(w.written) == 0 || !strings.Contains(word, "/") {
		return "", false
	}
	script := w.content(word)
	line, _, _ := strings.Cut(script[:min(len(script), 256)], "\n")
	return script, strings.HasSuffix(word, ".sh") || strings.HasPrefix(line, "#!") && strings.HasSuffix(line, "sh")
}

// builtin handles the commands that change the shell itself.
func (w *walker) builtin(name string, args []string, stdin string) bool {
	switch name {
	case "cd", "pushd":
		if name == "pushd" {
			w.dirStack = append(w.dirStack[:len(w.dirStack):len(w.dirStack)], w.dir)
			w.spend(stepCost * len(w.dirStack))
		}
		switch target := parseLeading(args, "").Operands; {
		case len(target) == 0:
			w.changeDir(w.lookup("HOME"))
		case target[0] == "-":
			w.changeDir(w.oldDir)
		default:
			w.changeDir(target[0])
		}
	case "popd":
		w.changeDir(cmp.Or(last(w.dirStack), w.dir))
		w.dirStack = w.dirStack[:max(0, len(w.dirStack)-1)]
	case "read", "mapfile", "readarray":
		w.read(name, args, stdin)
	case "alias":
		for _, definition := range args {
			alias, text, _ := strings.Cut(definition, "=")
			w.set("alias "+alias, text)
		}
	case "unset":
		for _, variable := range args {
			w.set(variable, "")
		}
	case "set":
		if first(args) == "--" {
			w.setList("@", args[1:])
		}
	case "shift":
		w.spend(len(w.lookup("@")) / 8)
		_, rest, _ := strings.Cut(w.lookup("@"), between)
		w.set("@", cmp.Or(rest, Unset))
	case "trap":
		if operands := parseLeading(args, "").Operands; len(operands) > 1 {
			w.traps = append(w.traps, operands[0])
		}
	default:
		return false
	}
	return true
}

func (w *walker) changeDir(dir string) {
	// A glob here is the variable of a loop, which names one folder at a time.
	w.dir, w.oldDir = w.resolve(dir), w.dir
}

func (w *walker) read(name string, args []string, stdin string) {
	variables := ParseOptions(args, "-d -n -N -p -u").Operands
	line, _, _ := strings.Cut(stdin, "\n")
	for _, variable := range variables {
		switch {
		case line == "" || len(variables) > 1:
			w.set(variable, Unknown)
		case name == "read":
			w.set(variable, line)
		default:
			w.set(variable, strings.Join(w.lines(stdin), between))
		}
	}
}

const posixShells = "sh bash zsh dash ksh ash mksh fish csh tcsh yash"

// launch handles the programs that take commands in a form of their own.
func (w *walker) launch(name string, args []string, stdin string) (string, bool) {
	if OneOf(name, posixShells) {
		return w.shell(args, stdin), true
	}
	switch name {
	case "pwsh", "powershell":
		return w.startPowerShell(args, stdin), true
	case "cmd":
		return w.startCmd(args, stdin), true
	case "eval":
		return w.script(strings.Join(args, " "), stdin), true
	case "source", ".":
		w.sourced = append(w.sourced, w.resolve(first(args)))
		return w.script(w.input(first(args), stdin), ""), true
	case "tmux":
		return "", w.tmux(parseLeading(args, "-L -S -f").Operands)
	case "su", "runuser", "script":
		o := ParseOptions(args, "-c --command -s --shell -u --user -g -G")
		if o.Has("-u --user") {
			return w.run(parseLeading(args, "-u --user -g -G").Operands, stdin), true
		}
		command := drop(parseLeading(args, "-t").Operands, 1)
		if name == "script" && len(command) > 0 && !o.Has("-c --command") {
			return w.run(command, stdin), true // as on macOS
		}
		return w.child(cmp.Or(o.Value("-c --command"), stdin), nil, stdin), true
	case "watch", "viddy", "hwatch":
		w.tryEachStart(args)
		return w.child(strings.Join(parseLeading(args, "-n --interval").Operands, " "), nil, ""), true
	case "ssh":
		return w.ssh(args, stdin), true
	case "xargs":
		return w.xargs(args, stdin), true
	case "parallel", "sem":
		return w.parallel(args, stdin), true
	case "find":
		return w.find(args), true
	case "fd", "fdfind":
		return w.fd(args), true
	case "docker", "podman", "nerdctl", "docker-compose", "podman-compose", "kubectl", "oc":
		return w.container(name, args, stdin)
	}
	return "", false
}

// tmux reports whether one of its commands, which have ";" between them, goes to a shell.
func (w *walker) tmux(args []string) (runs bool) {
	for len(args) > 0 {
		end := slices.Index(args, ";")
		if end < 0 {
			end = len(args)
		}
		if OneOf(args[0], "new new-session new-window neww split-window splitw run run-shell send send-keys") {
			words := parseLeading(args[1:end], "-s -t -n -c -x -y").Operands
			if OneOf(last(words), "Enter C-m") {
				words = words[:len(words)-1]
			}
			w.probably(strings.Join(words, " "), "")
			runs = true
		}
		args = drop(args, end+1)
	}
	return runs
}

// child walks a script in a shell of its own.
func (w *walker) child(script string, args []string, stdin string) string {
	defer w.leaveSubshell(w.enterSubshell())
	w.windows = false
	w.setList("@", args)
	w.set("@", cmp.Or(w.lookup("@"), Unset))
	return w.script(script, stdin)
}

// input returns a file's content, where the file may be the standard input.
func (w *walker) input(file, stdin string) string {
	if file == "" || file == "-" || file == "/dev/stdin" {
		return stdin
	}
	return w.content(file)
}

func (w *walker) shell(args []string, stdin string) string {
	const valued = "-o -O --rcfile -rcfile --init-file -init-file"
	o := parseLeading(args, valued)
	for strings.HasPrefix(first(o.Operands), "+") { // as in +x, which switches an option off
		rest := drop(o.Operands, 1+strings.Count(o.Operands[0], "o"))
		more := parseLeading(rest, valued)
		o.flags = append(o.flags, more.flags...)
		o.Operands = more.Operands
	}
	switch {
	case o.Has("--version --help") || o.Has("-n") && (!w.literal || !o.Has("-c")):
		return Unknown
	case o.Has("-c --command"):
		defer w.leaveSubshell(w.enterSubshell())
		w.set("0", first(drop(o.Operands, 1)))
		return w.child(first(o.Operands), drop(o.Operands, 2), stdin)
	case o.Has("-s"):
		return w.child(stdin, o.Operands, "")
	}
	return w.child(w.input(first(o.Operands), stdin), drop(o.Operands, 1), "")
}

// RemoteHome stands for the home folder on another machine.
const RemoteHome = "/home/" + Unknown

func (w *walker) ssh(args []string, stdin string) string {
	const valued = "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -Q -R -S -W -w"
	command := parseLeading(drop(parseLeading(args, valued).Operands, 1), valued).Operands
	defer w.leaveSubshell(w.enterSubshell())
	w.scope = scope{dir: RemoteHome, oldDir: Unknown, home: RemoteHome, machine: Remote}
	if len(command) == 0 {
		return w.child(stdin, nil, "")
	}
	return w.child(strings.Join(command, " "), nil, stdin)
}

// container follows exec and run into the container.
func (w *walker) container(name string, args []string, stdin string) (string, bool) {
	const valued = "-e --env --env-file -u --user -w --workdir -v --volume -p --publish --name --network --net " +
		"--mount --entrypoint --platform -f --file --project-name --profile -H --host -c --context --container " +
		"-n --namespace --kubeconfig -l --label -m --memory --cpus --add-host --index --link --gpus"
	rest := parseLeading(args, valued).Operands
	if first(rest) == "compose" || first(rest) == "container" {
		rest = parseLeading(rest[1:], valued).Operands
	}
	verb := first(rest)
	if verb != "exec" && verb != "run" {
		return "", false
	}
	o := parseLeading(rest[1:], valued)
	command := drop(o.Operands, 1)
	if name == "kubectl" || name == "oc" {
		command = parseLeading(command, valued).Operands
	}
	// The images that these tools' makers publish start the tool themselves.
	image := first(o.Operands)
	tool, _, _ := strings.Cut(path.Base(image), ":")
	if verb == "run" && strings.Contains(image, "/") && !o.Has("--entrypoint") && first(command) != tool &&
		OneOf(tool, "flyway liquibase migrate dbmate restic kopia rclone") {
		command = append([]string{tool}, command...)
	}
	var mounts []string
	for _, volume := range o.Values("-v --volume") {
		host, inside, _ := strings.Cut(volume, ":")
		writable := strings.Count(volume, ":") == 1
		if writable && strings.IndexAny(volume, "/.") == 0 && w.machine == Local {
			mounts = append(mounts, w.resolve(host)+":"+path.Clean(inside))
		}
	}
	defer w.leaveSubshell(w.enterSubshell())
	dir := path.Clean(cmp.Or(o.Value("-w --workdir"), Unknown))
	w.scope = scope{dir: dir, oldDir: Unknown, home: RemoteHome, machine: Container, mounts: mounts}
	if verb == "run" {
		w.machine = Throwaway
	}
	return cmp.Or(w.run(command, stdin), Unknown), true
}
