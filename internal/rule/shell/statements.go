package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// list walks statements in order. Here and below, the result is what they would print.
func (w *walker) list(statements []*syntax.Stmt, stdin string) string {
	if len(statements) == 1 {
		return w.statement(statements[0], stdin)
	}
	var out strings.Builder
	for _, s := range statements {
		out.WriteString(w.statement(s, stdin))
	}
	return out.String()
}

func (w *walker) statement(s *syntax.Stmt, stdin string) string {
	if s == nil || !w.spend(stepCost) {
		return ""
	}
	w.depth++
	var target *Access
	if len(s.Redirs) > 0 {
		stdin, target = w.redirect(s, stdin)
	}
	out := w.compound(s.Cmd, stdin)
	if target != nil {
		w.record(*target, out)
		out = ""
	}
	w.depth--
	w.spend(len(out) / 8) // each level of nesting copies it
	return out
}

// compound takes every branch, since any of them may run.
func (w *walker) compound(command syntax.Command, stdin string) string {
	switch c := command.(type) {
	case nil:
		return stdin // as in $(< file)
	case *syntax.CallExpr:
		return w.call(c, stdin)
	case *syntax.BinaryCmd:
		return w.chain(c, stdin)
	case *syntax.Block:
		return w.list(c.Stmts, stdin)
	case *syntax.Subshell:
		return w.subshell(c.Stmts, stdin)
	case *syntax.IfClause:
		var out strings.Builder
		for ; c != nil; c = c.Else {
			out.WriteString(w.list(c.Cond, stdin))
			out.WriteString(w.list(c.Then, stdin))
		}
		return out.String()
	case *syntax.WhileClause:
		return w.while(c, stdin)
	case *syntax.ForClause:
		return w.forLoop(c, stdin)
	case *syntax.CaseClause:
		w.text(c.Word)
		var out strings.Builder
		for _, item := range c.Items {
			out.WriteString(w.list(item.Stmts, stdin))
		}
		return out.String()
	case *syntax.DeclClause:
		for _, assign := range c.Args {
			if assign.Name == nil && c.Variant.Value == "export" {
				w.export(assign.Value)
			} else {
				w.assign(assign)
			}
		}
	case *syntax.FuncDecl:
		if c.Name != nil {
			w.functions = append(w.functions, &function{name: c.Name.Value, body: c.Body})
		}
	case *syntax.TimeClause:
		return w.statement(c.Stmt, stdin)
	default:
		w.inside(command)
	}
	return ""
}

// inside walks the statements in a node whose own meaning does not matter, such as a test.
func (w *walker) inside(node syntax.Node) {
	syntax.Walk(node, func(n syntax.Node) bool {
		s, ok := n.(*syntax.Stmt)
		if ok {
			w.subshell([]*syntax.Stmt{s}, "")
		}
		return !ok && w.spend(1)
	})
}

func (w *walker) subshell(statements []*syntax.Stmt, stdin string) string {
	defer w.leaveSubshell(w.enterSubshell())
	return w.list(statements, stdin)
}

func isPipe(c *syntax.BinaryCmd) bool { return c.Op == syntax.Pipe || c.Op == syntax.PipeAll }

// chain flattens a pipeline, or a list joined by && and ||, so that length is not depth.
func (w *walker) chain(c *syntax.BinaryCmd, stdin string) string {
	pipe := isPipe(c)
	links := append(make([]*syntax.Stmt, 0, 8), c.Y)
	for {
		left, ok := c.X.Cmd.(*syntax.BinaryCmd)
		if !ok || isPipe(left) != pipe || len(c.X.Redirs) > 0 {
			break
		}
		c = left
		links = append(links, c.Y)
	}
	links = append(links, c.X)
	slices.Reverse(links)
	if !pipe {
		return w.list(links, stdin)
	}
	for i := range links {
		stdin = w.subshell(links[i:i+1], stdin)
	}
	return stdin
}

// maxRounds bounds the rounds of a loop over lines, past which the lines are not told apart.
const maxRounds = 200

// while takes one round for each line, if the loop reads lines.
func (w *walker) while(c *syntax.WhileClause, stdin string) string {
	rounds := []string{stdin}
	if call, ok := c.Cond[0].Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 && call.Args[0].Lit() == "read" {
		if all := lines(stdin); len(all) > 0 && len(all) <= maxRounds {
			rounds = all
		}
	}
	var out strings.Builder
	for _, line := range rounds {
		w.list(c.Cond, line)
		out.WriteString(w.list(c.Do, line))
	}
	return out.String()
}

func (w *walker) forLoop(c *syntax.ForClause, stdin string) string {
	loop, ok := c.Loop.(*syntax.WordIter)
	if !ok {
		w.inside(c.Loop)
		return w.list(c.Do, stdin)
	}
	items := w.fields(loop.Items)
	if !loop.InPos.IsValid() {
		items = strings.Split(w.lookup("@"), between)
	}
	if len(items) == 0 {
		items = []string{Unknown}
	}
	var out strings.Builder
	for _, item := range items {
		w.set(loop.Name.Value, item)
		out.WriteString(w.list(c.Do, stdin))
	}
	return out.String()
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

type function struct {
	name            string
	body            *syntax.Stmt
	called, running bool
}

func (w *walker) function(name string) *function {
	w.spend(len(w.functions))
	for _, f := range slices.Backward(w.functions) {
		if f.name == name && !f.running {
			return f
		}
	}
	return nil
}

func (w *walker) callFunction(f *function, args []string, stdin string) string {
	outer := w.lookup("@")
	w.set("@", strings.Join(args, between))
	f.called, f.running = true, true
	out := w.statement(f.body, stdin)
	f.running = false
	w.set("@", outer)
	return out
}

// redirect reports a statement's redirections. It returns the statement's input, and the file
// that takes its output.
func (w *walker) redirect(s *syntax.Stmt, stdin string) (string, *Access) {
	var target *Access
	var files []Access
	for _, r := range s.Redirs {
		if r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc {
			stdin = w.heredoc(r)
			continue
		}
		word := w.text(r.Word)
		switch r.Op {
		case syntax.WordHdoc:
			stdin = word + "\n"
		case syntax.DplIn:
		case syntax.RdrIn:
			stdin = w.content(word)
			if call, ok := s.Cmd.(*syntax.CallExpr); !ok || len(call.Args) == 0 || !OneOf(call.Args[0].Lit(), summarisers) {
				files = append(files, Access{Written: word, Use: Shows})
			}
		default:
			if r.Op == syntax.DplOut && strings.Trim(word, "0123456789-") == "" {
				if r.N == nil || r.N.Value == "1" {
					files = append(files, Access{Written: "/dev/stderr", Use: Alters})
				}
				continue
			}
			file := Access{Written: word, Use: Overwrites}
			if r.Op == syntax.AppOut || r.Op == syntax.AppAll {
				file.Use = Alters
			}
			if r.N == nil || r.N.Value == "1" {
				target = &file
			}
			if word != "/dev/null" {
				files = append(files, file)
			}
		}
	}
	if len(files) > 0 {
		w.emit(&Command{Files: files})
	}
	return stdin, target
}

// summarisers print nothing of what they read.
const summarisers = "wc sha256sum sha1sum sha512sum shasum md5sum md5 cksum ssh-add ssh-keygen"

// maxAppended bounds the copying for a file that is built line by line.
const maxAppended = 4 << 10

// record remembers what a file holds, in case the script goes on to run it.
func (w *walker) record(file Access, content string) {
	if file.Written == "/dev/null" {
		return
	}
	name := Resolve(w.dir, file.Written)
	if old := w.written[name]; file.Use == Alters && len(old) < maxAppended {
		content = old + content
	} else if file.Use == Alters {
		return
	}
	if w.written == nil {
		w.written = map[string]string{}
	}
	w.written[name] = content
}

func (w *walker) content(name string) string {
	if w.literal && name != Unknown {
		return "" // a script in a file is judged by its name
	}
	if len(w.written) > 0 {
		if content, ok := w.written[Resolve(w.dir, name)]; ok {
			return content
		}
	}
	return Unknown + "\n"
}
