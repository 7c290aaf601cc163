package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/base/textfile"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

// certificatePoll is how often the files are read. Their contents count and not their times, so it
// makes no difference whether they are rewritten, renamed or behind a link that moves.
const certificatePoll = 250 * time.Millisecond

// certificate is the last good pair in two PEM files.
type certificate struct {
	certFile, keyFile string
	pair              atomic.Pointer[tls.Certificate]
	// loaded is what pair was made from.
	loaded pemPair
}

type pemPair struct{ cert, key string }

func loadCertificate(certFile, keyFile string) (*certificate, error) {
	c := &certificate{certFile: certFile, keyFile: keyFile}
	files, err := c.read()
	if err == nil {
		err = c.use(files)
	}
	return c, err
}

func (c *certificate) read() (pemPair, error) {
	cert, certErr := readText(c.certFile)
	key, keyErr := readText(c.keyFile)
	return pemPair{cert, key}, cmp.Or(certErr, keyErr)
}

func readText(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err == nil {
		data, err = textfile.Decode(data)
	}
	return string(data), err
}

func (c *certificate) use(files pemPair) error {
	pair, err := tls.X509KeyPair([]byte(files.cert), []byte(files.key))
	if err != nil {
		return err
	}
	// The parser skips a block that has no end, which would leave a chain without its issuer.
	rest := []byte(files.cert)
	for block := new(pem.Block); block != nil; {
		block, rest = pem.Decode(rest)
	}
	rest = bytes.TrimSpace(rest)
	if bytes.HasPrefix(rest, []byte("-")) || bytes.Contains(rest, []byte("-----BEGIN")) {
		return fmt.Errorf("%s ends in the middle of a certificate", c.certFile)
	}
	if old := c.pair.Load(); old != nil && validNow(old.Leaf) && !validNow(pair.Leaf) {
		return errors.New("the new one has expired, or is not valid yet")
	}
	c.pair.Store(&pair)
	c.loaded = files
	return nil
}

func validNow(leaf *x509.Certificate) bool {
	return time.Now().After(leaf.NotBefore) && time.Now().Before(leaf.NotAfter)
}

// follow takes up changed files once they have stayed the same for a poll, until ctx ends. It reports
// each fault once.
func (c *certificate) follow(ctx context.Context, log *slog.Logger, fault func()) {
	previous, reported := c.loaded, ""
	for wait.Sleep(ctx, certificatePoll) {
		files, err := c.read()
		settled := files == previous
		previous = files
		if !settled || files == c.loaded {
			reported = ""
			continue
		}
		if err == nil {
			err = c.use(files)
		}
		switch {
		case err == nil:
			log.Info("loaded a new certificate", "file", c.certFile, "expires", c.pair.Load().Leaf.NotAfter)
		case err.Error() != reported:
			reported = err.Error()
			fault()
			log.Error("the certificate stays as it was", "file", c.certFile, "error", err)
		}
	}
}
