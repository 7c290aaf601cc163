package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/wasmhooks/wasmhooks/internal/base/disk"
	"github.com/wasmhooks/wasmhooks/internal/base/wait"
)

// The processes that use an SQLite database share memory, so two machines at once would damage it.
// On a network file system each process therefore keeps a file "on,HOST,MACHINE,RANDOM" in the
// folder of locks. It both locks and renews it, since some mounts keep locks to themselves.
const (
	claimPrefix = "on,"
	claimRenew  = 5 * time.Second
	claimLife   = 30 * time.Second
)

// machine is where a process runs.
type machine struct{ host, id string }

// sharingMachine returns this machine if others may reach dir too, and else nil.
func sharingMachine(dir string) *machine {
	if !disk.Shared(dir) {
		return nil
	}
	host, _ := os.Hostname()
	return &machine{host: host, id: cmp.Or(disk.Machine(), host)}
}

type claim struct {
	lock *flock.Flock
	stop context.CancelFunc

	mu sync.Mutex
	// renewed is by the wall clock, which goes on while the machine sleeps.
	renewed time.Time
}

const elsewhereRemedy = "give each machine its own, with XDG_DATA_HOME or AGENT_HOME on a local disk; " +
	"servers can share a postgres:// URL"

var errClaimLost = errors.New("another machine took it over while this process was stopped: start this one again, or " +
	elsewhereRemedy)

// takeClaim fails if a process of another machine has a claim in dir. It makes its own first, so of
// two that start together at least one sees the other.
func takeClaim(dir string, self *machine) (*claim, error) {
	id := url.QueryEscape(self.id)
	name := claimPrefix + url.QueryEscape(self.host) + "," + id + "," + rand.Text()
	ctx, stop := context.WithCancel(context.Background())
	c := &claim{lock: flock.New(filepath.Join(dir, name)), stop: stop, renewed: time.Now().Round(0)}
	err := os.WriteFile(c.lock.Path(), []byte{0}, 0o600)
	if err == nil {
		err = c.lock.Lock()
	}
	if err == nil {
		err = c.checkOthers(id)
	}
	if err != nil {
		c.release()
		return nil, err
	}
	go func() {
		for wait.Sleep(ctx, claimRenew) {
			_ = c.renew(0) // the next write reports it
		}
	}()
	return c, nil
}

func (c *claim) checkOthers(id string) error {
	// The file server's clock sets the times of all claims.
	now, err := modified(c.lock.Path())
	if err != nil {
		return err
	}
	dir := filepath.Dir(c.lock.Path())
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		parts := strings.Split(entry.Name(), ",")
		if len(parts) != 4 || parts[2] == id {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		renewed, err := modified(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		abandoned := now.Sub(renewed) >= claimLife && removeIfUnlocked(path)
		if !abandoned {
			return fmt.Errorf("it is on a network file system and the machine %s is using it, and two at once would "+
				"damage it: end the agents there, or %s", parts[1], elsewhereRemedy)
		}
	}
	return err
}

// modified opens the file, which makes NFS ask its server and not its cache.
func modified(path string) (time.Time, error) {
	file, err := os.Open(path)
	if err != nil {
		return time.Time{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return time.Time{}, err
	}
	return info.ModTime(), nil
}

// renew does so if the claim is older than age. A nil claim needs none.
func (c *claim) renew(age time.Duration) error {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now().Round(0)
	if now.Sub(c.renewed).Abs() < age {
		return nil
	}
	file, err := os.OpenFile(c.lock.Path(), os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return errClaimLost
	} else if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte{0}, 1) // past the byte that Windows locks
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	c.renewed = now
	return nil
}

func (c *claim) release() {
	if c != nil {
		c.stop()
		_ = c.lock.Unlock()
		_ = os.Remove(c.lock.Path())
	}
}
