package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/internal/base/dirs"
)

// lastAnswer is what one entry has answered, for another that gets the same payload.
type lastAnswer struct {
	Entry    string       `json:"entry"`
	Time     time.Time    `json:"time"`
	Decision abi.Decision `json:"decision"`
	Reason   string       `json:"reason"`
	Hints    hints        `json:"hints,omitzero"`
}

// answerLife is how long after one entry's answer a host may call the next.
const answerLife = 10 * time.Second

// ruleOnce is for the hosts that run two entries, such as their own and Claude Code's or a managed one,
// in turn or at once. The second repeats the decision of the first. Whether both will be called cannot
// be known, so neither stands back for the other, and whatever goes wrong here has both judge.
func (x *exchange) ruleOnce(ctx context.Context) (ruling, error) {
	if x.Machine == nil || x.Machine.Config == nil || !x.mayHaveTwoEntries() {
		return x.rule(ctx)
	}
	mine := lastAnswer{Entry: digest(x.entryName())}
	path, unlock, err := x.lockAnswer(ctx, x.question())
	if err != nil {
		return x.rule(ctx)
	}
	defer unlock()
	var first lastAnswer
	stored, _ := os.ReadFile(path)
	_ = json.Unmarshal(stored, &first)
	if first.Entry != mine.Entry && time.Since(first.Time).Abs() < answerLife {
		// An answer is used up, so that of the entries that get a call, at least one judges it.
		if err := os.Remove(path); err == nil {
			return ruling{decision: first.Decision, reason: first.Reason, hints: first.Hints}, nil
		}
	}
	v, err := x.rule(ctx)
	// A tool's input and result are not left on the disk. An allowance passes each entry once, so each uses it.
	if err == nil && ctx.Err() == nil && v.input == nil && v.output == nil && !v.lifted {
		mine.Time, mine.Decision, mine.Reason, mine.Hints = time.Now(), v.decision, v.reason, v.hints
		_ = os.WriteFile(path, encode(mine), 0o600)
		removeOldAnswers(filepath.Dir(path))
	}
	return v, err
}

// question is the same for two entries only if the same hooks would judge the same call.
func (x *exchange) question() string {
	m := x.Machine
	server := cmp.Or(m.Entry.Server, x.getenv(serverVariable))
	policy := fmt.Sprintln(m.Config.Digest(), server, m.Entry.TrustProject, m.Entry.NoSandbox, x.firedByGoal(m))
	return digest(fmt.Sprintln(x.host.name, m.ProjectDir) + policy + string(x.payload))
}

// lockAnswer waits for an entry that is judging the same question, and returns the file for the answer.
func (x *exchange) lockAnswer(ctx context.Context, question string) (path string, unlock func(), err error) {
	folders, err := dirs.Find(x.getenv)
	if err != nil {
		return "", nil, err
	}
	folder := filepath.Join(folders.Data, "answers")
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return "", nil, err
	}
	path = filepath.Join(folder, question)
	lock := flock.New(path + lockSuffix)
	_, err = lock.TryLockContext(ctx, 2*time.Millisecond)
	return path, func() { _, _ = lock.Close(), os.Remove(lock.Path()) }, err
}

const lockSuffix = ".lock"

// removeOldAnswers clears away those that no second entry came for.
func removeOldAnswers(folder string) {
	files, _ := os.ReadDir(folder) // the next answer tries again
	for _, file := range files {
		info, err := file.Info()
		if err == nil && filepath.Ext(file.Name()) != lockSuffix && time.Since(info.ModTime()).Abs() > answerLife {
			_ = os.Remove(filepath.Join(folder, file.Name()))
		}
	}
}
