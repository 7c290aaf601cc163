//go:build linux || darwin

package early

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/bridge/resident/client"
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != "hook" || !client.Enabled() {
		return
	}
	for _, arg := range os.Args {
		if arg == "-h" || arg == "--help" {
			return
		}
	}
	socket, err := client.Locate()
	if err != nil {
		return
	}
	// Connecting first lets the resident process wake while we read.
	conn, err := socket.Dial()
	if err != nil {
		return
	}
	if !attempt.read() {
		conn.Close()
		return
	}
	dir, _ := syscall.Getwd()
	reply, err := conn.Ask(&client.Request{
		Kind: client.Hook, Start: attempt.Start, Dir: dir, Args: os.Args[2:], Env: os.Environ(), Payload: attempt.Input,
	})
	if err != nil {
		attempt.Asked = true
		return
	}
	os.Exit(reply.Print())
}

// Input that is larger or slower is left to main, which knows the limit and the deadline.
const (
	maxInput = 4 << 20
	maxPause = 200 * time.Millisecond
)

func (a *Attempt) read() (complete bool) {
	a.Input = make([]byte, 0, 2048)
	for len(a.Input) < maxInput {
		stdin := syscall.FdSet{}
		stdin.Bits[0] = 1
		if err := awaitInput(&stdin, syscall.NsecToTimeval(int64(maxPause))); errors.Is(err, syscall.EINTR) {
			continue
		} else if err != nil || stdin.Bits[0] == 0 {
			return false
		}
		if len(a.Input) == cap(a.Input) {
			a.Input = append(make([]byte, 0, 4*len(a.Input)), a.Input...)
		}
		n, err := os.Stdin.Read(a.Input[len(a.Input):cap(a.Input)])
		a.Input = a.Input[:len(a.Input)+n]
		if err != nil {
			a.Complete = errors.Is(err, io.EOF)
			break
		}
	}
	return a.Complete
}
