package guard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

const interpreters = "python|node|nodejs|bun|deno|tsx|ts-node|ruby|php|perl|elixir|rscript|ipython|julia|lua"

func isInterpreter(name string) bool { return shell.OneOf(shell.Family(name), interpreters) }

// runsDestructiveCode reads the code in a command's arguments and input.
func runsDestructiveCode(c *call) bool {
	if c.Name == "perl" && c.parsed().Has("-p -n") {
		return false // it edits or searches text
	}
	// What follows a script's name is the script's own.
	if isInterpreter(c.Name) && len(c.Args) > 0 && withoutExtension(c.Args[0]) != c.Args[0] {
		return c.codeLosesData(c.Stdin)
	}
	return c.anyText(c.codeLosesData)
}

func (c *call) codeLosesData(code string) bool {
	return strings.ContainsAny(code, "(._`") && (&scanner{call: c, code: code}).losesData()
}

// A scanner reads code in any of the usual scripting languages, as names, strings and comments.
type scanner struct {
	*call
	code string
	// held is the last variable that was set to destructive SQL.
	held string
	scratchUse
}

// chainBytes is how much of the code around a call is looked at.
const chainBytes = 200

// runsSQL reports whether a function of this name runs the statement that it is given.
func runsSQL(name string) bool {
	const names = "raw run text prepare unsafe statement unprepared do delete command sql SQL run_sql read_sql"
	return shell.OneOf(name, names) || containsAny(name, "exec", "Exec", "query", "Query", "sendCommand")
}

func (s *scanner) losesData() bool {
	// name is the last one read, and callee the last one whose brackets are still open.
	name, callee := "", ""
	for i := 0; i < len(s.code); {
		rest, size := s.code[i:], 1
		switch c := rest[0]; {
		case c == '#' || strings.HasPrefix(rest, "//"):
			size = through(rest, "\n")
			s.endStatement(s.code[:i])
		case c == '\'' || c == '"' || c == '`':
			var text string
			text, size = stringLiteral(rest)
			s.noteString(text, s.isScratchDatabase(text))
			s.now.loses = s.now.loses || s.runs(cmp.Or(name, callee), s.code[:i], text, rest[size:])
			name = ""
		case strings.HasPrefix(rest, "<<~") || strings.HasPrefix(rest, "%q") ||
			strings.HasPrefix(rest, "q{") || strings.HasPrefix(rest, "qq{"): // Ruby's and Perl's other strings
			text := rest[:min(len(rest), chainBytes)]
			s.now.loses = s.now.loses || s.runs(name, s.code[:i], text[strings.IndexAny(text, "\n{[")+1:], "")
		case c == '(':
			callee = name
		case c == ')' || c == ';' || c == '[' && callee == "run": // a list is a program's arguments
			name, callee = "", ""
		case c == ',':
			name = ""
		case isLetter(c) || c == '_':
			for size < len(rest) && isWordByte(rest[size]) {
				size++
			}
			word := rest[:size]
			s.noteWord(word, name, rest[size:])
			s.now.loses = s.now.loses || s.calls(word, s.code[:i], rest[size:]) ||
				word == s.held && runsSQL(callee) || s.held != "" && shell.OneOf(callee, "execute query")
			isPrefix := shell.OneOf(word, "f r") && strings.IndexAny(rest[size:min(size+1, len(rest))], `"'`) == 0
			if !isPrefix {
				name = word
			}
		}
		if rest[0] == '\n' || rest[0] == ';' {
			s.endStatement(s.code[:i])
		}
		i += size
	}
	return s.losesRealData()
}

func stringLiteral(code string) (text string, size int) {
	if len(code) > 3 && code[1] == code[0] && code[2] == code[0] {
		size = 3 + through(code[3:], code[:3])
		return strings.TrimSuffix(code[3:size], code[:3]), size
	}
	size = mysql.stringSize(code) // these languages escape quotes in the same way
	return strings.TrimSuffix(code[1:size], code[:1]), size
}

func (s *scanner) isScratchDatabase(text string) bool {
	named := strings.HasSuffix(text, "db") || strings.Contains(text, "sqlite")
	return len(text) < chainBytes && (strings.HasSuffix(text, ":memory:") || named && s.isScratch(text))
}

// runs judges a string that is given to a function, or assigned to a variable, of this name.
func (s *scanner) runs(name, before, text, after string) bool {
	assigned := strings.HasSuffix(strings.TrimRight(before, " \nfr[("), "=") &&
		!strings.HasSuffix(before, "execute("+name+"=") || shell.OneOf(name, "in of")
	rest, _, _ := strings.Cut(after[:min(len(after), chainBytes)], ")")
	switch {
	case strings.HasPrefix(text, "http"):
		return (name == "delete" || name == "fetch" && strings.Contains(rest, "DELETE")) && s.deletesWhole(text)
	case len(text) < 2 || isUpper(text[0]) && !isUpper(text[1]) || strings.HasPrefix(text, "truncate -"):
		return false // a sentence, or the program of that name
	case !assigned:
		onHandle := containsAny(before[max(0, len(before)-len(name)-len("conn.([")):], "db."+name, "conn."+name)
		return (onHandle || runsSQL(name)) && (standard.losesData(text) || isRedisFlush(text)) &&
			!containsAny(rest, "WHERE", "where")
	case standard.losesData(text[:min(len(text), chainBytes)]):
		s.held = name
	}
	return false
}

// wipingCalls are the functions whose names do not show their danger, or not alone. Each has marks, of
// which one must be in its statement.
var wipingCalls = map[string]string{
	// Python
	"call_command": `'flush' "flush" reset_db 'zero' "zero"`, "downgrade": `'base' "base"`, "delete_model": "editor",
	"_raw_delete": "all()._raw", "delete_metadata_and_all_versions": "(", "destroy_secret_versions": "(",
	// JavaScript
	"sync": "sync({force:true ,force:true", "synchronize": "force:true synchronize(true", "clear": "manager.clear(",
	"destroy": "truncate:true where:{}", "rollback": "migrate.rollback(undefined,true migrate.rollback(null,true",
	"dropColumn": "schema", "removeColumn": "Interface", "refreshDatabase": "(", "clearDatabase": "(",
	// Ruby, PHP, R and C#
	"truncate": "connection.truncate Base.connection database()->", "remove_column": "ActiveRecord",
	"drop_current": "Tasks", "clean_with": "truncation deletion", "invoke": "db:drop db:reset db:purge",
	"call": "migrate:fresh migrate:re db:wipe", "dbRemoveTable": "(", "EnsureDeleted": "(",
	// Redis, search indexes and queues
	"flushall": ".flush >flush", "flushAll": ".flush >flush", "flushdb": ".flush >flush", "flushDb": ".flush >flush",
	"delete": "collections.delete( indices.delete", "delete_by_query": "match_all", "deleteByQuery": "match_all",
	"purge": "control.purge Mongoid. queue Queue", "drain": "queue.drain Queue.drain Queue(",
	"clean": "queue.clean(0 Queue.clean(0", "empty": "connection=", "remove_queue": "Resque",
}

// statement returns the code on each side of a name, as far as it may belong to the same chain of calls.
func statement(before, after string) (chain, rest string) {
	// A loop's head is part of it, and so is a line that the next one continues.
	before = strings.ReplaceAll(before[max(0, len(before)-chainBytes):], ":\n", ":")
	for before != "" && (chain == "" || chain[0] == '.' || chain[0] == '-') {
		start := strings.LastIndexAny(before, ";\n")
		before, chain = before[:max(0, start)], strings.TrimSpace(before[start+1:])+chain
	}
	// What a variable was set to is part of it too.
	variable := strings.TrimSuffix(chain[strings.LastIndexByte(chain, ' ')+1:], ".")
	if at := strings.LastIndex(before, variable+" = "); at >= 0 && variable != "" {
		chain = before[at:at+strings.IndexAny(before[at:]+";", ";\n")] + " " + chain
	}
	rest, _, _ = strings.Cut(after[:min(len(after), chainBytes)], ";")
	return strings.ReplaceAll(chain, "filter()", "all()"), rest
}

// calls judges a name that may be a method, by its arguments and the chain of calls around it.
func (s *scanner) calls(method, before, after string) bool {
	follows := func(text string) bool { return strings.HasSuffix(before, text) }
	if marks, listed := wipingCalls[method]; listed {
		chain, rest := statement(before, after)
		if containsAny(chain+method+strings.ReplaceAll(rest, " ", ""), strings.Fields(marks)...) {
			return true
		}
	}
	if !slices.ContainsFunc([]string{".", "::", "->", "&:", "execute(", "exec(", "send(new "}, follows) &&
		(!strings.HasPrefix(method, "drop_") || follows("def ")) {
		return false
	}
	terms := s.words.split(make([]term, 0, 4), method, 0)
	if !slices.ContainsFunc(terms, has(verbs)) {
		return false
	}
	chain, after := statement(before, after)
	called, arguments, rest := strings.HasPrefix(after, "("), "", ""
	if called {
		arguments, rest, _ = strings.Cut(strings.ReplaceAll(after[1:], " ", ""), ")")
	}
	emptyFilter := strings.HasSuffix(arguments, "{}") && !strings.Contains(arguments, ":") &&
		(arguments == "{}" || method != "delete")
	arguments, _, _ = strings.Cut(strings.Trim(arguments, "{}"), "synchronize_session")
	bare := arguments == "" || shell.OneOf(arguments, "where: filter= delete_all=True truncate:true cascade:true")
	fromTable := containsAny(chain, "all()", "query(", ".query.", "table(", "knex(", "DB[", "[:", ".from(",
		"Table(", "Repository", "Index(", "Queue", "Set.new", "QueryBuilder(", "db(", "DB(", "Trashed(", ".all.") ||
		follows(".objects.") || follows("').") && strings.Contains(chain, ")('")
	whole := !containsAny(chain, "where", "filter", "find(", "find_by", "first", "last", "get(", "limit", "exclude",
		" if ", "[0]", "list(") && !containsAny(rest, ".where", ".filter", ".eq(", ".in(", ".match(")
	isModel := chain != "" && isUpper(chain[strings.LastIndexAny(chain[:len(chain)-1], " (.")+1])
	switch method {
	case "drop", "drop_all", "dropIfExists", "obliterate":
		return called && (bare || method != "drop") || containsAny(chain, "__table__", "Schema::", "metadata.")
	case "remove":
		return strings.HasPrefix(after, "({") && bare && strings.Contains(chain, "db.")
	case "truncate":
		return (bare || strings.Contains(arguments, "cascade:")) && whole &&
			(isModel || fromTable || follows("sequelize."))
	case "delete", "del", "clear", "deleteFrom", "recursiveDelete", "forceDelete", "bulkDelete", "nativeDelete":
		// Python's db.delete takes one row, and Drizzle's a table.
		isDrizzle := shell.OneOf(chain[strings.LastIndexAny(chain, " ([{,")+1:], "db. tx.") &&
			shell.OneOf(s.Name, "node nodejs bun deno tsx ts-node") && !strings.ContainsAny(arguments, `'"`)
		namesTable := shell.OneOf(method, "deleteFrom recursiveDelete") && !strings.Contains(arguments, "doc") ||
			containsAny(chain[strings.LastIndexByte(chain, ')')+1:], "exec(", "execute(") || isDrizzle
		return emptyFilter ||
			whole && (called && namesTable || bare && (fromTable || isModel && rest == ".execute()"))
	case "destroy":
		return whole && (follows("&:") || containsAny(chain, ".all.each", ".find_each"))
	case "delete_all", "destroy_all", "deleteAll", "deleteMany", "delete_many":
		isAssociation := !called && chain == strings.ToLower(chain)
		return whole && !isAssociation && (bare || follows("Repo.") && !strings.ContainsAny(arguments, "(,"))
	}
	at, noun := destruction(terms, false)
	return (called || strings.HasPrefix(after, " :")) && at >= 0 && terms[at].role&ends != 0 && noun != 0 &&
		(noun&hosted == 0 || containsAny(chain, "boto3", "ec2", "rds")) &&
		!slices.ContainsFunc(s.words.split(nil, arguments, 0), has(throwaway))
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
