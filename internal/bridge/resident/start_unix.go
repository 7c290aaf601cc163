//go:build linux || darwin

package resident

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wasmhooks/wasmhooks/internal/bridge/resident/client"
	"github.com/wasmhooks/wasmhooks/internal/rule/rootonly"
)

// A client waits maxStart for a new resident process to listen, and can then answer for itself. One that
// hands over events cannot, and its environment would end with it.
const maxStart, maxStartToAdopt = 3 * time.Second, 20 * time.Second

// ask sends a request to the resident process. Without one, the error is [ErrAbsent].
func ask(request *client.Request) (client.Reply, error) {
	socket, err := client.Locate()
	if err != nil {
		return client.Reply{}, err
	}
	conn, err := socket.Dial()
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) {
		return client.Reply{}, ErrAbsent
	} else if err != nil {
		return client.Reply{}, err
	}
	return conn.Ask(request)
}

func askOrStart(request *client.Request) (client.Reply, error) {
	if !client.Enabled() {
		return client.Reply{}, ErrAbsent
	}
	reply, err := ask(request)
	if !errors.Is(err, ErrAbsent) {
		return reply, err
	}
	limit := maxStart
	if request.Kind == client.Adopt {
		limit = maxStartToAdopt
	}
	if err := start(limit); err != nil {
		return reply, err
	}
	return ask(request)
}

// start runs agent resident, cut loose from this process, and returns when some resident process listens.
func start(limit time.Duration) error {
	socket, err := client.Locate()
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(socket.Dir, 0o700); err != nil {
		return err
	}
	log, err := os.OpenFile(filepath.Join(socket.Dir, logName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	dir, _ := os.Getwd()
	cmd := exec.Command(self, "resident")
	cmd.Dir, cmd.Env, cmd.Stderr = "/", ownEnviron(anchored(os.Environ(), dir)), log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	listening, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	keepDescriptors()
	if err := cmd.Start(); err != nil {
		return err
	}
	defer func() { _ = cmd.Process.Release() }()
	defer time.AfterFunc(limit, func() { _ = listening.Close() }).Stop()
	defer func() { _ = listening.Close() }()
	_, err = io.ReadFull(listening, make([]byte, 1))
	return err
}

// ownEnviron keeps what the process needs for itself, so that no first caller's secrets stay in it.
func ownEnviron(env []string) []string {
	return slices.DeleteFunc(env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		switch strings.ToUpper(name) {
		case "HOME", "AGENT_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", idleVariable, "TMPDIR", "TZ",
			"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", rootonly.TestVariable:
			return false
		}
		return true
	})
}

// keepDescriptors stops a pipe that the host leaked to us from living on in the resident
// process, where it would keep its reader waiting.
func keepDescriptors() {
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}
