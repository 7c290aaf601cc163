package app

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wasmhooks/wasmhooks/abi"
	"github.com/wasmhooks/wasmhooks/engine"
	"github.com/wasmhooks/wasmhooks/internal/base/jsonl"
)

// maxHold is how long an answer may wait in the buffer behind a slow event.
const maxHold = 10 * time.Millisecond

// Eval answers each line of input with one line of output, until input ends or output fails.
// It runs every matching hook, and queues and records nothing.
func (a *App) Eval(ctx context.Context, input io.Reader, output io.Writer) error {
	widenPipe(input, 2*jsonl.ReadSize)
	run := &evaluation{app: a, ctx: ctx, input: input, out: bufio.NewWriterSize(output, 64<<10)}
	run.hold = time.AfterFunc(maxHold, func() { _ = run.flush() })
	defer run.hold.Stop()
	encoder := json.NewEncoder(run)
	encoder.SetEscapeHTML(false)
	var failed error
	err := jsonl.LendLines(run, func(line []byte, whole bool) {
		if failed == nil {
			failed = encoder.Encode(run.judge(line, whole))
		}
	})
	run.use(nil)
	if flushErr := run.flush(); flushErr != nil {
		return fmt.Errorf("cannot write the outcomes: %w", flushErr)
	}
	return errors.Join(err, failed)
}

// evaluation stands between Eval and its streams. It works a buffer at a time: it flushes before
// it waits for input, and looks for changed files when input has come.
type evaluation struct {
	app     *App
	ctx     context.Context
	input   io.Reader
	started bool
	current *generation

	mu   sync.Mutex
	out  *bufio.Writer
	hold *time.Timer
}

func (e *evaluation) judge(line []byte, whole bool) *abi.Outcome {
	if !whole {
		err := fmt.Errorf("the line is over the limit of %d MiB: send a smaller event", jsonl.MaxLine>>20)
		return new(engine.Refusal(err))
	}
	if e.current == nil {
		current, err := e.app.acquire(e.ctx)
		if err != nil {
			return new(engine.Refusal(err))
		}
		e.use(current)
	}
	return new(e.current.engine.Outcome(e.ctx, line))
}

func (e *evaluation) use(next *generation) {
	if e.current != nil {
		e.current.Release()
	}
	e.current = next
}

func (e *evaluation) Read(p []byte) (int, error) {
	e.use(nil)
	if err := e.flush(); err != nil {
		return 0, err
	}
	n, err := e.input.Read(p)
	if !e.started && n > 0 {
		e.started = true
		if p[0] >= 0xfe && err == nil { // UTF-16's byte-order mark, as from PowerShell
			whole := io.MultiReader(bytes.NewReader(bytes.Clone(p[:n])), e.input)
			e.input = transform.NewReader(whole, unicode.BOMOverride(transform.Nop))
			return e.input.Read(p)
		}
	}
	return n, err
}

func (e *evaluation) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.out.Buffered() == 0 {
		e.hold.Reset(maxHold)
	}
	return e.out.Write(p)
}

func (e *evaluation) flush() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.out.Flush()
}
