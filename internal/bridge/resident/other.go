//go:build !linux && !darwin

package resident

import (
	"context"
	"errors"
	"io"

	"github.com/wasmhooks/wasmhooks/internal/bridge/resident/client"
)

func ask(*client.Request) (client.Reply, error)        { return client.Reply{}, ErrAbsent }
func askOrStart(*client.Request) (client.Reply, error) { return client.Reply{}, ErrAbsent }

// Serve is the resident process, which this system does not have.
func Serve(context.Context, Parser, io.Writer) error {
	return errors.New("the resident process runs only on Linux and macOS")
}
