package resident

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/app"
	"github.com/wasmhooks/wasmhooks/internal/bridge/resident/client"
)

// ErrAbsent says that no resident process runs, or may run.
var ErrAbsent = errors.New("no resident process is running")

// HandOver has the resident process deliver the events that wait for a resolved policy's observers,
// with this process's environment. It starts one if need be, and does not wait for the deliveries.
func HandOver(policy app.Policy) error {
	dir, _ := os.Getwd()
	payload, err := json.Marshal(policy)
	if err == nil {
		request := client.Request{Kind: client.Adopt, Start: time.Now(), Dir: dir, Env: os.Environ(), Payload: payload}
		_, err = askOrStart(&request)
	}
	return err
}

// Status describes the resident process in a line.
func Status() (string, error) {
	reply, err := ask(&client.Request{Kind: client.Status})
	return reply.Stdout, err
}

// Stop ends the resident process, if there is one, and waits for that. Events that wait stay in the outbox.
func Stop() error {
	if _, err := ask(&client.Request{Kind: client.Stop}); !errors.Is(err, io.EOF) && !errors.Is(err, ErrAbsent) {
		return err
	}
	return nil
}
