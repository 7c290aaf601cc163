package hold

import (
	"os"
	"strings"
)

// Call names work of an agent that may change files.
type Call struct {
	// ID is the host's for the call, if it gives one. Calls without are counted by their Tool.
	ID, Tool string
}

// The marks that start the lines of a log of calls. The rest of a line names a call. A line is
// appended, since that costs far less than a file for each call, and processes need no lock for it.
const (
	begins  = "+"
	oneEnds = "-"
	allEnd  = "="
	refused = "!"
)

// openCalls counts the calls in progress, by name.
type openCalls map[string]int

func (c openCalls) apply(line string) {
	mark, name := line[:1], line[1:]
	switch {
	case mark == begins:
		c[name]++
	case mark == refused && c[name] == 0 && len(c) == 1:
		clear(c) // a request for approval may lack the call's id
	case mark != allEnd && c[name] > 1:
		c[name]--
	default:
		delete(c, name)
	}
}

// Begin notes that a call has started.
func (s *Session) Begin(call Call) { s.note(begins, call) }

// End notes that a call has finished. Apply comes first, to see what the call did.
func (s *Session) End(call Call) {
	if call.ID == "" {
		s.note(oneEnds, call)
	} else {
		s.note(allEnd, call)
	}
}

// Refused notes that a call which had begun will not run.
func (s *Session) Refused(call Call) { s.note(refused, call) }

func (s *Session) note(mark string, call Call) {
	if s.record == nil {
		return
	}
	if call.ID != "" {
		call.Tool = ""
	}
	line := mark + shortHash(call.ID, call.Tool)
	s.calls.apply(line)
	_ = s.folder.add(callsDir, s.key, line+"\n") // if it fails, this process still has s.calls
}

// EndAll ends every call, for those whose end was never reported.
func (s *Session) EndAll() {
	if s.record != nil {
		clear(s.calls)
		s.folder.remove(callsDir, s.key)
	}
}

// Working reports whether this process knows of a call in progress.
func (s *Session) Working() bool { return len(s.calls) > 0 }

// working reports whether the session with this key has a call in progress.
func (f folder) working(key string) bool {
	log, _ := os.ReadFile(f.path(callsDir, key))
	calls := openCalls{}
	for line := range strings.FieldsSeq(string(log)) {
		calls.apply(line)
	}
	return len(calls) > 0
}
