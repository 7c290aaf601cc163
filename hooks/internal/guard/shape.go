package guard

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

// destruction finds a verb that destroys data, and returns its place and its noun's role. The place
// is -1 if there is none. On a platform, a verb needs no known noun.
func destruction(terms []term, platform bool) (at int, noun role) {
	for i, verb := range terms {
		if verb.role&keeps != 0 && !verb.doubtful {
			break
		}
		if verb.role&verbs == 0 {
			continue
		}
		noun = nounOf(terms, i)
		switch {
		case noun&expendable != 0:
		case noun&database != 0,
			shell.OneOf(verb.text, "wipe destroy") && !verb.doubtful && endsWord(terms, i),
			verb.role&(ends|removes) != 0 && (platform || noun&stored != 0),
			verb.role&ends != 0 && noun&hosted != 0,
			shell.OneOf(verb.text, "clear flush") && noun&stored != 0:
			return i, noun
		}
	}
	return -1, 0
}

// nounOf returns the role of what a verb acts on: the last noun after it in its own word, as in
// delete-bucket-policy, or else the term before it, as in "bucket delete", or else the next word.
func nounOf(terms []term, at int) (noun role) {
	verb, end := terms[at], at+1
	isThrowaway := func(t term) bool { return t.word == verb.word && t.role&throwaway != 0 }
	onlyAFile := (verb.role&removes != 0 || verb.text == "delete") && slices.ContainsFunc(terms, isMigration)
	onlyRenews := verb.text == "refresh" &&
		(at == 0 || !endsWord(terms, at) || !isMigration(terms[at-1]) && terms[at-1].text != "db")
	if onlyAFile || onlyRenews || slices.ContainsFunc(terms, isThrowaway) {
		return expendable
	}
	if verb.text == "drop" && end < len(terms) && terms[end].text == "all" {
		noun = database
	}
	for ; end < len(terms) && terms[end].word == verb.word; end++ {
		// A dropped index can be made again (a search engine's is deleted), and "from" leaves the noun in place.
		if shell.OneOf(verb.text, "drop clear") && strings.HasPrefix(terms[end].text, "index") ||
			terms[end].text == "from" {
			return expendable
		}
		noun = cmp.Or(terms[end].role&nouns, noun)
	}
	for _, before := range slices.Backward(terms[:at]) {
		mayBeNoun := !before.doubtful || before.word == verb.word ||
			before.role&(database|stored) != 0 && verb.role&resets == 0
		if before.role&filler == 0 && mayBeNoun {
			noun = cmp.Or(noun, before.role&nouns)
			break
		}
	}
	if noun != 0 || verb.role&ends == 0 || end != at+1 || end == len(terms) {
		return noun
	}
	if !endsWord(terms, end) || terms[end].doubtful || isMigration(terms[end]) {
		return 0
	}
	return terms[end].role & nouns
}

func endsWord(terms []term, i int) bool { return i+1 == len(terms) || terms[i+1].word != terms[i].word }

func isMigration(t term) bool { return strings.HasPrefix(t.text, "migrat") }

// A shape is what the words of a command say that it does.
type shape struct {
	// rule is the id of the rule that stops it, if any, and words are those that show why.
	rule, words string
}

func shaped(id string) rule {
	return rule{byShape: true, test: func(c *call) bool {
		if c.shape == nil {
			c.shape = new(c.findShape())
		}
		c.operand = c.shape.words
		return c.shape.rule == id
	}}
}

func (c *call) findShape() shape {
	platform := c.words.platform(withoutExtension(shell.Family(c.Name)))
	terms, words := c.terms()
	at, noun := destruction(terms, platform != "")
	if at < 0 {
		at, noun = undoesAll(terms, c.Args), database
	}
	// Where the noun is unknown, a bucket or a skipped confirmation shows that it matters.
	inBucket := slices.ContainsFunc(c.Args, isBucket)
	if at < 0 && (inBucket || c.parsed().Has(finalFlags)) && !isInterpreter(c.Name) {
		at, noun = destruction(terms, true)
		if at >= 0 && terms[at].role&ends == 0 && !inBucket {
			at = -1
		}
	}
	// A cmdlet's name comes in lower case, as in remove-azsqldatabase.
	verb, object, _ := strings.Cut(c.Name, "-")
	if at < 0 && shell.OneOf(verb, "remove clear") && object != "migration" {
		noun = c.words.lastNoun(object)
		if noun&(database|stored) != 0 || noun == hosted && verb == "remove" {
			at = 0
		}
	}
	var found shape
	switch {
	case at >= 0 && !c.onScratch():
		found.words = strings.Join(strings.Fields(strings.Join(words[1:terms[at].word+1], " ")), " ")
	case c.takesSQL(terms) && (runsDestructiveSQL(c) || runsDestructiveCode(c)) && !c.onScratch():
		platform, noun = "", database
	default:
		return shape{}
	}
	if forReal(c) {
		found.rule = cmp.Or(platform, ruleOf(noun, false))
	}
	return found
}

func ruleOf(noun role, platform bool) string {
	switch {
	case noun&database != 0:
		return databaseRule
	case noun&hosted != 0 || platform:
		return infrastructureRule
	}
	return storedDataRule
}

const finalFlags = "--yes -y --force --confirm --no-confirm --skip-confirmation --permanent --auto-approve"

func isBucket(arg string) bool {
	scheme, _, ok := strings.Cut(arg, "://")
	return ok && shell.OneOf(scheme, "s3 gs az abfss oss obs cos r2 b2 hdfs")
}

func has(r role) func(term) bool { return func(t term) bool { return t.role&r != 0 } }

// terms splits the program's name, its subcommands and the flags that start with a verb. words has
// each of those by its number, or "" for one that a reason must not quote.
func (c *call) terms() (terms []term, words []string) {
	const maxWords, switches = 8, "--yes -y --force --quiet --verbose --debug"
	terms = c.words.split(make([]term, 0, 8), withoutExtension(shell.Family(c.Name)), 0)
	for i := range terms {
		terms[i].role &^= keeps // make, for one, runs anything
	}
	words = append(make([]string, 0, 4), c.Name)
	o := c.parsed()
	for i, operand := range o.Operands[:min(len(o.Operands), maxWords)] {
		doubtful := o.MayBeValue(i) && !shell.OneOf(c.Args[max(0, slices.Index(c.Args, operand)-1)], switches)
		if i == 0 && isInterpreter(c.Name) {
			operand = withoutExtension(path.Base(operand))
		} else if strings.HasPrefix(operand, ":") { // Gradle's :project:task
			operand = operand[strings.LastIndexByte(operand, ':')+1:]
		}
		if !isSubcommand(strings.TrimPrefix(operand, "migrate/")) {
			continue
		}
		first := len(terms)
		terms = c.words.split(terms, operand, len(words))
		words = append(words, operand)
		for j := first; j < len(terms); j++ {
			terms[j].doubtful = doubtful
			switch {
			case doubtful && len(terms)-first > 1 && !strings.Contains(operand, ":"):
				terms[j].role = 0 // a name, as in --app drop-box
			case shell.OneOf(operand, "remove rm") && shell.OneOf(c.Name, "npm pnpm yarn bun"),
				operand == "destroy" && shell.OneOf(c.Name, "rails hanami ember molecule virsh"):
				terms[j].role = keeps // it takes a dependency or generated code away, or stops a machine
			case c.Name == "aws" && (i == 0 || operand == "logs"):
				terms[j].role &^= keeps // a service, and no verb
			}
		}
		if o.MayBeValue(i) && !slices.ContainsFunc(terms[first:], has(verbs|undoes)) {
			words[len(words)-1] = ""
		}
	}
	for _, arg := range c.Args[:min(len(c.Args), 4*maxWords)] {
		name, isLong := strings.CutPrefix(arg, "--")
		if !isLong || !isSubcommand(name) {
			continue
		}
		if shell.OneOf(name, "force-reset accept-data-loss") {
			name = "reset-database"
		}
		more := c.words.split(terms, name, len(words))
		flag := more[len(terms):]
		verb, last := flag[0], flag[len(flag)-1]
		if verb.role&(ends|undoes) != 0 && (len(flag) == 1 || last.text == "all") ||
			verb.role&verbs != 0 && last.role&database != 0 || verb.role&(ends|removes) != 0 && last.text == "data" {
			terms = more
			words = append(words, arg)
		}
	}
	return terms, words
}

const scriptExtensions = "sh bash ps1 cmd bat py js mjs cjs ts mts rb php exs"

func withoutExtension(name string) string {
	if dot := strings.LastIndexByte(name, '.'); dot > 0 && shell.OneOf(name[dot+1:], scriptExtensions) {
		return name[:dot]
	}
	return name
}

// isSubcommand tells words such as db:drop and ecto.drop from paths, files, addresses and sentences.
func isSubcommand(word string) bool {
	if word == "" || len(word) > maxWord || !isLetter(word[0]) || strings.HasSuffix(word, ":") {
		return false
	}
	for _, c := range []byte(word) {
		if !isLetter(c) && !isDigit(c) && strings.IndexByte("-_:.,", c) < 0 {
			return false
		}
	}
	extension := strings.TrimPrefix(path.Ext(word), ".")
	return !shell.OneOf(extension, shell.SourceExtensions+" json yaml yml toml txt log csv xml")
}

// undoesAll finds a migration tool that goes back to the empty database, and returns its verb's place or -1.
func undoesAll(terms []term, args []string) int {
	at := slices.IndexFunc(terms, func(t term) bool { return t.text == "migrate" })
	if at >= 0 && containsAny(strings.ReplaceAll(strings.Join(args, " "), "=", " ")+" ",
		"VERSION 0 ", "-version 0 ", "-destination 0 ", "-target 0 ", "migrate 0 ", "migrate first ") {
		return at
	}
	at = slices.IndexFunc(terms, has(undoes))
	if at < 0 || !slices.ContainsFunc(terms[:at], has(database)) || slices.Contains(args, "--sql") {
		return -1
	}
	if slices.ContainsFunc(terms[at:], func(t term) bool { return shell.OneOf(t.text, "all base zero") }) ||
		slices.ContainsFunc(args, func(arg string) bool {
			return shell.OneOf(arg[strings.IndexByte(arg, '=')+1:], "all --all -all 0 99 100 999 1000 9999")
		}) {
		return at
	}
	return -1
}

func (c *call) takesSQL(terms []term) bool {
	// A migration is often named after its statement.
	ofDatabase := slices.ContainsFunc(terms, has(database)) && !slices.ContainsFunc(terms, has(keeps)) &&
		!c.parsed().Has("-m --message --name")
	return ofDatabase || slices.ContainsFunc(terms, has(queries)) ||
		c.parsed().Has("--sql --psql --query -Query --query-string --statement --execute")
}

// forReal is false for a command that only explains or tries what it would do.
func forReal(c *call) bool {
	const flags = "--help -help --dry-run --dryrun --dry --preview --preview-only --pretend --simulate --noop " +
		"--what-if --whatif --dump-sql --generate-cli-skeleton"
	o := c.parsed()
	if o.Has(flags) || o.Has("-n") && shell.OneOf(c.Name, "make just restic borg rclone gsutil rsync") {
		return false
	}
	// With a value, -h names a host.
	return len(c.Args) == 0 || !shell.OneOf(c.Args[len(c.Args)-1], "-h help /?")
}

// onScratch reports whether a command works on an emulator, a test environment or temporary files.
func (c *call) onScratch() bool {
	o := shell.ParseOptions(c.Args, targetFlags+" -e --env --environment --endpoint-url "+shell.Valued(c.Command))
	endpoint, _, _, _ := splitAddress(o.Value("--endpoint-url"))
	if o.Has("--local") || isLoopback(endpoint) || shell.OneOf(o.Value("-e --env --environment"), "test testing") ||
		shell.OneOf(c.Name, "rails rake") && slices.Contains(slices.Concat(c.Env, c.Args), "RAILS_ENV=test") ||
		c.Name == "mix" && slices.Contains(c.Env, "MIX_ENV=test") {
		return true
	}
	targets := o.Values(targetFlags + " " + shell.Valued(c.Command))
	for i, operand := range o.Operands {
		if !o.MayBeValue(i) && strings.Contains(operand, "/") && withoutExtension(operand) == operand {
			targets = append(targets, operand)
		}
	}
	return len(targets) > 0 && !slices.ContainsFunc(targets, func(target string) bool { return !c.isScratch(target) })
}

// targetFlags name the data on which a command works.
const targetFlags = "--repo --repository --db --database --database-url --url --data-dir"

// isScratch takes a path, a SQLite address, or a key in a bucket.
func (c *call) isScratch(target string) bool {
	if scheme, rest, ok := strings.Cut(target, ":"); ok && shell.OneOf(scheme, "sqlite sqlite3 file") {
		target = rest
	} else if _, rest, ok := strings.Cut(target, "://"); ok {
		_, key, _ := strings.Cut(rest, "/")
		return inFolder(key, "tmp temp scratch cache")
	}
	return strings.HasSuffix(target, ":memory:") ||
		strings.HasPrefix(target, "/") && c.places.Scratch(shell.Access{Path: path.Clean(target), Written: target})
}
