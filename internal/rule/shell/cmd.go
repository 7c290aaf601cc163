package shell

import (
	"cmp"
	"slices"
	"strings"
)

// cmdLine is the state of reading a script of Windows' cmd. Every branch and block is taken, so
// parentheses only end a command.
type cmdLine struct {
	*walker
	text string
	// command is the text of the command so far, without its redirections.
	command strings.Builder
	files   []Access
	blocks  int
	// loops holds the values of the variables of for, by letter.
	loops map[byte][]string
}

// cmd walks text in the current shell, and returns its output.
func (w *walker) cmd(text, stdin string) string {
	if w.isUnseen(text) {
		return Unknown
	}
	w.spend(len(text))
	w.depth++
	defer func() { w.depth-- }()
	defer func(windows bool) { w.windows = windows }(w.windows)
	w.windows = true
	l := &cmdLine{walker: w, text: text, loops: map[byte][]string{}}
	var out strings.Builder
	for input := stdin; l.text != ""; {
		w.spend(stepCost)
		piped := l.read()
		words := l.expand(w.windowsWords(l.command.String()))
		printed := w.redirected(l.files, func() string { return l.follow(words, input) })
		input = printed
		if !piped {
			input = stdin
			w.write(&out, printed)
		}
	}
	return out.String()
}

// read takes one command, and reports whether a pipe follows it.
func (l *cmdLine) read() (piped bool) {
	l.command.Reset()
	l.files = nil
	l.text = strings.TrimLeft(l.text, "@ \t")
	start := strings.ToLower(l.text[:min(len(l.text), 4)])
	if strings.HasPrefix(start, ":") || start == "rem " {
		_, l.text, _ = strings.Cut(l.text, "\n")
		return false
	}
	// Only in these does a parenthesis open a block.
	opens := strings.HasPrefix(start, "(") || strings.HasPrefix(start, "if ") || strings.HasPrefix(start, "do ") ||
		start == "else" || start == "for "
	for quoted := false; l.text != ""; {
		c := l.text[0]
		l.text = l.text[1:]
		switch {
		case c == '\n' || c == '\r':
			return false
		case c == '"' || quoted:
			quoted = quoted != (c == '"')
			l.command.WriteByte(c)
		case c == '^' && l.text != "":
			l.command.WriteString(strings.Trim(l.text[:1], lineEnds))
			l.text = l.text[1:]
		case c == '&' || c == '|':
			rest, doubled := strings.CutPrefix(l.text, string(c))
			l.text = rest
			return c == '|' && !doubled
		case c == '(' && start == "for ":
			l.loop()
			return false
		case c == '(' && opens:
			l.blocks++
			return false
		case c == ')' && l.blocks > 0:
			l.blocks--
			return false
		case c == '>' || c == '<':
			l.redirection(string(c))
		case c-'1' < 2 && strings.HasPrefix(l.text, ">") && strings.HasSuffix(l.command.String(), " "):
			l.text = l.text[1:]
			l.redirection(string(c) + ">")
		default:
			l.command.WriteByte(c)
		}
	}
	return false
}

func (l *cmdLine) redirection(operator string) {
	if rest, appends := strings.CutPrefix(l.text, ">"); appends {
		l.text = rest
		operator += ">"
	}
	if rest, merges := strings.CutPrefix(l.text, "&"); merges {
		l.text = strings.TrimLeft(rest, "12")
		return
	}
	l.text = strings.TrimLeft(l.text, " \t")
	quoted := false
	end := strings.IndexFunc(l.text, func(r rune) bool {
		quoted = quoted != (r == '"')
		return !quoted && strings.ContainsRune(" \t\r\n&|<>)", r)
	})
	if end < 0 {
		end = len(l.text)
	}
	l.keep(1)
	l.files = append(l.files, redirectTo(operator, first(l.expand(l.windowsWords(l.text[:end])))))
	l.text = l.text[end:]
}

// loop reads the set of "for [/d] [/r FOLDER] [/f] %x in (SET)", and gives it to the variable.
func (l *cmdLine) loop() {
	var set string
	set, l.text, _ = strings.Cut(l.text, ")")
	head := l.windowsWords(l.command.String())
	l.command.Reset()
	if len(head) < 3 {
		return
	}
	options, switches := withoutSwitches(head[1 : len(head)-2])
	items := l.expand(l.windowsWords(strings.ReplaceAll(set, ",", " ")))
	if slices.Contains(switches, "/f") {
		items = []string{Unknown}
		if command := strings.Trim(set, " '`"); command != strings.TrimSpace(set) {
			items = l.lines(cmp.Or(l.cmd(strings.ReplaceAll(command, "^", ""), ""), Unknown))
		}
	} else if slices.Contains(switches, "/r") {
		items = l.children(l.expand(options), items, true)
	}
	if variable := head[len(head)-2]; variable != "" {
		l.loops[variable[len(variable)-1]] = items
	}
}

// expand replaces %NAME% and the variables of loops. A loop's variable gives a word for each value.
func (l *cmdLine) expand(words []string) (expanded []string) {
	for _, word := range words {
		before, after, found := strings.Cut(word, "%")
		var out strings.Builder
		var items []string
		for ; found; before, after, found = strings.Cut(after, "%") {
			l.spend(stepCost)
			out.WriteString(before)
			letter := strings.TrimPrefix(strings.TrimPrefix(after, "%"), "~")
			name, rest, closed := strings.Cut(after, "%")
			switch {
			case letter != "" && l.loops[letter[0]] != nil && (len(letter) == 1 || !isWordByte(letter[1])):
				items, after = l.loops[letter[0]], letter[1:]
				out.WriteString(between)
			case closed && name != "":
				l.write(&out, l.windowsVariable(strings.ToUpper(name)))
				after = rest
			default:
				out.WriteByte('%')
			}
		}
		word = out.String() + before
		if items == nil {
			expanded = append(expanded, word)
		}
		for _, item := range items {
			l.spend(stepCost + len(word))
			l.spendTimes(strings.Count(word, between), len(item))
			expanded = append(expanded, strings.ReplaceAll(word, between, item))
		}
	}
	return expanded
}

// follow takes off what stands before a command, and handles cmd's own.
func (l *cmdLine) follow(words []string, stdin string) string {
	for len(words) > 0 {
		words[0] = strings.TrimPrefix(words[0], "@")
		args := words[1:]
		switch name := strings.ToLower(words[0]); name {
		case "do", "else", "call":
			words = args
		case "if":
			words = afterCondition(args)
		case "start":
			for len(args) > 0 && (args[0] == "" || args[0][0] == '/') {
				args = args[1:]
			}
			words = args
		case "cd", "chdir", "pushd":
			paths, _ := withoutSwitches(args)
			return l.run([]string{strings.Replace(name, "chdir", "cd", 1), cmp.Or(strings.Join(paths, " "), ".")}, "")
		case "set":
			if variable, value, _ := strings.Cut(strings.Join(args, " "), "="); variable != "" {
				l.psSet("env:"+variable, value)
			}
			return ""
		case "dir":
			paths, switches := withoutSwitches(args)
			l.run(words, stdin)
			return asLines(strings.Join(l.children(paths, nil, slices.Contains(switches, "/s")), between))
		default:
			if program, switches, glued := strings.Cut(name, "/"); glued && OneOf(program, "rd rmdir del erase") {
				words = append([]string{program, "/" + switches}, args...)
			}
			return l.run(words, stdin)
		}
	}
	return ""
}

func afterCondition(words []string) []string {
	for OneOf(strings.ToLower(first(words)), "/i not") {
		words = words[1:]
	}
	switch {
	case OneOf(strings.ToLower(first(words)), "exist defined errorlevel"):
		return drop(words, 2)
	case strings.Contains(first(words), "=="):
		return words[1:]
	}
	return drop(words, 3)
}
