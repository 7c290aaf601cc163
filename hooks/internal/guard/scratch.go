package guard

import (
	"slices"
	"strings"

	"github.com/wasmhooks/wasmhooks/internal/rule/shell"
)

const (
	// tempMakers give code a temporary file or folder.
	tempMakers = "tempfile mkdtemp mkdtempSync mkstemp TemporaryDirectory NamedTemporaryFile"
	// databaseOpeners are called with a database's path or address.
	databaseOpeners = "connect createConnection create_engine create_async_engine Database DatabaseSync " +
		"SqliteDatabase Sequelize PersistentClient MongoClient"
	// maxScratchVariables keeps the scan linear.
	maxScratchVariables = 32
)

// scratchUse tells, a statement at a time, whether what a script destroys is in a database of its own making.
type scratchUse struct {
	// variables were set from something temporary.
	variables []string
	// opensScratch and opensOther say which databases the script opens.
	opensScratch, opensOther bool
	// losesScratch is for a destructive statement that names something temporary, and losesOther for any other.
	losesScratch, losesOther bool

	now statementFacts
}

type statementFacts struct {
	// assigned is the first variable that it sets.
	assigned string
	// temporary says that it names something temporary, and namesDatabase that it has a database's file name.
	temporary, namesDatabase bool
	opens, loses             bool
}

func (u *scratchUse) noteWord(word, previous, after string) {
	now := &u.now
	sign := strings.TrimLeft(after[:min(len(after), 8)], " ")
	isSet := previous == "as" || strings.HasPrefix(sign, "=") && strings.IndexAny(sign[1:], "=>") != 0
	switch {
	case isSet && now.assigned == "":
		now.assigned = word
	case shell.OneOf(word, tempMakers) || slices.Contains(u.variables, word):
		now.temporary = true
	case strings.HasPrefix(after, "(") && shell.OneOf(word, databaseOpeners):
		now.opens = true
	}
}

func (u *scratchUse) noteString(text string, isScratchDatabase bool) {
	inserted := func(variable string) bool { return strings.Contains(text, "{"+variable) }
	now := &u.now
	now.temporary = now.temporary || isScratchDatabase || slices.ContainsFunc(u.variables, inserted)
	now.namesDatabase = now.namesDatabase || isScratchDatabase || strings.HasPrefix(text, "sqlite:")
}

// endStatement does nothing if the code so far has more arguments to come.
func (u *scratchUse) endStatement(code string) {
	tail := strings.TrimRight(code[max(0, len(code)-8):], " \r")
	if tail != "" && strings.Contains("([,", tail[len(tail)-1:]) {
		return
	}
	now := u.now
	u.now = statementFacts{}
	u.variables = slices.DeleteFunc(u.variables, func(variable string) bool { return variable == now.assigned })
	if !now.temporary {
		u.opensOther = u.opensOther || now.opens
		u.losesOther = u.losesOther || now.loses
		return
	}
	u.opensScratch = u.opensScratch || now.opens || now.namesDatabase
	u.losesScratch = u.losesScratch || now.loses
	if now.assigned != "" && len(u.variables) < maxScratchVariables {
		u.variables = append(u.variables, now.assigned)
	}
}

// losesRealData ends the script. A statement that names no database is taken to mean the only one opened.
func (u *scratchUse) losesRealData() bool {
	u.endStatement("")
	return u.losesOther && u.opensOther || (u.losesOther || u.losesScratch) && !u.opensScratch
}
