package confine

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A ruleset has a rule for each entry of the home folder, and making it would be half of a
// command's cost. So it is kept for as long as the paths that it was made from stay as they are.
var rulesets struct {
	sync.Mutex
	byCage map[string]*ruleset
}

const maxRulesets = 16

// stamp is what was found at a path. listed marks a folder whose entries count too.
type stamp struct {
	path          string
	listed        bool
	device, inode uint64
	changed       int64
}

func stampOf(path string, listed bool) stamp {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat) // zero stands for a missing path
	s := stamp{path: path, listed: listed, device: stat.Dev, inode: stat.Ino}
	if listed {
		s.changed = stat.Ctim.Nano()
	}
	return s
}

func (s stamp) moved() bool { return s != stampOf(s.path, s.listed) }

// isRecent reports whether another change could still get the same time.
func (s stamp) isRecent() bool {
	tick := 20 * time.Millisecond
	if s.changed%int64(time.Second) == 0 {
		tick = 2 * time.Second // of a file system that keeps whole seconds
	}
	return time.Since(time.Unix(0, s.changed)).Abs() < tick
}

// ruleset returns the Landlock ruleset of c. The garbage collector closes it.
func (c *cage) ruleset() (*ruleset, error) {
	holes := slices.DeleteFunc(slices.Clone(c.Rules), func(r rule) bool { return !c.isHole(r) })
	key, _ := json.Marshal([]any{c, holes, c.landlock, c.scopeSignals}) // it always encodes
	rulesets.Lock()
	set := rulesets.byCage[string(key)]
	rulesets.Unlock()
	if set != nil && !slices.ContainsFunc(set.stamps, stamp.moved) {
		return set, nil
	}
	set, err := newRuleset(c, holes)
	if err != nil {
		return nil, err
	}
	rulesets.Lock()
	defer rulesets.Unlock()
	if rulesets.byCage == nil || len(rulesets.byCage) >= maxRulesets {
		rulesets.byCage = map[string]*ruleset{}
	}
	if !set.recent {
		rulesets.byCage[string(key)] = set
	}
	return set, nil
}
