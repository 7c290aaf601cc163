package server

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/wasmhooks/wasmhooks/config"
	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
)

const (
	// maxJSON bounds an entry, a secret or a ceiling.
	maxJSON = 64 << 10
	// bodyCopies is about how often a body is in memory at once, outside any guest.
	bodyCopies = 4
)

// body reads the whole body. A large one is charged to the tenant as it arrives, so neither a
// claimed length nor a slow sender takes memory that is not counted.
func (r *request) body(limit int64) ([]byte, error) {
	tooLarge := func() error {
		return refuse(http.StatusRequestEntityTooLarge,
			"the body is over this request's limit of %s", config.Size(limit))
	}
	if r.ContentLength > limit {
		return nil, tooLarge()
	}
	size := int64(4 << 10)
	if r.ContentLength >= 0 {
		size = min(r.ContentLength, maxJSON) + 1
	}
	data := make([]byte, 0, size)
	for {
		n, err := r.Body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case int64(len(data)) > limit:
			return nil, tooLarge()
		case errors.Is(err, io.EOF):
			// The token may have been revoked while the sender held the body back.
			_, err := r.server.authenticate(r.Request, maxStale)
			return data, err
		case err != nil:
			return nil, badRequest("the body did not arrive whole within %s: send it again", bodyTime)
		case len(data) < cap(data):
			continue
		}
		size = min(4*size, limit+1)
		if r.ContentLength >= 0 {
			size = min(size, r.ContentLength+1)
		}
		if r.tenant != nil {
			if err := r.makeRoom(size); err != nil {
				return nil, err
			}
		}
		data = append(make([]byte, 0, size), data...)
	}
}

// makeRoom charges the tenant for a body that grows to size bytes.
func (r *request) makeRoom(size int64) error {
	more := bodyCopies*size - r.held
	if err := r.tenant.pace(r.ctx, time.Duration(more/bodyCopies)*byteWork); err != nil {
		return err
	}
	if err := r.tenant.share.Hold(more); err != nil {
		return err
	}
	r.held += more
	return nil
}

func (r *request) releaseBody() {
	if r.held > 0 {
		_ = r.tenant.share.Hold(-r.held) // giving back never fails
	}
}

// text reads a small body that a person may have saved in a file.
func (r *request) text() ([]byte, error) {
	body, err := r.body(maxJSON)
	if err != nil {
		return nil, err
	}
	body, err = textfile.Decode(body)
	return body, invalid(err)
}

// decode reads a small JSON object, for which an empty body will do.
func (r *request) decode(into any) error {
	body, err := r.text()
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	return invalid(config.DecodeJSON(body, into))
}
