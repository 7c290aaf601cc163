// Package early answers "agent hook" through the resident process while the binary initialises,
// and exits. Initialising the other packages would take longer than the whole answer.
//
// Go initialises next whichever package is first by name among those whose imports are done.
// This one imports nothing that os does not, so it runs right after os, and before unicode, on
// which strings, fmt and every heavy package wait. A test holds that order.
package early

import (
	"os"
	"time"
)

// Attempt is what was done before main, when that gave no answer.
type Attempt struct {
	Start time.Time
	// Env is the environment as the host gave it.
	Env []string
	// Input is what has been read from stdin, and Complete says that it is everything.
	Input    []byte
	Complete bool
	// Asked says that the resident process got the request and did not answer it.
	Asked bool
}

var attempt = Attempt{Start: time.Now(), Env: os.Environ()}

// Attempted returns how far this process came.
func Attempted() Attempt { return attempt }
