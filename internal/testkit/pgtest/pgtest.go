//go:build unix

// Package pgtest runs a PostgreSQL server of its own for tests, on loopback.
package pgtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
)

// Server is a running PostgreSQL. [Server.Close] ends it and removes its files.
type Server struct {
	bin, dir  string
	port      int
	user      *syscall.Credential
	databases atomic.Int64
}

// Start makes a new cluster and starts it.
func Start() (*Server, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil && found == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return nil, errors.New("initdb is not installed: install postgresql")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{bin: filepath.Dir(found[len(found)-1]), port: listener.Addr().(*net.TCPAddr).Port}
	_ = listener.Close()
	if s.dir, err = os.MkdirTemp("", "pgtest"); err != nil {
		return nil, err
	}
	if err = s.leaveRoot(); err == nil {
		err = s.run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C")
	}
	if err == nil {
		err = s.Up()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	return s, nil
}

// leaveRoot picks another user for the server, which refuses to run as root.
func (s *Server) leaveRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.user = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) run(program string, args ...string) error {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.user}
	cmd.Env = []string{"PGDATA=" + filepath.Join(s.dir, "data"), "PGHOST=127.0.0.1", fmt.Sprint("PGPORT=", s.port), "PGUSER=test"}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// Up starts the server after [Server.Crash], and waits until it answers.
func (s *Server) Up() error {
	return s.run("pg_ctl", "start", "--wait", "--log=log", "-o", "-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off")
}

// Crash stops the server without a checkpoint.
func (s *Server) Crash() error { return s.run("pg_ctl", "stop", "--wait", "--mode=immediate") }

// Database makes an empty database and returns its URL.
func (s *Server) Database() (string, error) {
	name := fmt.Sprint("test", s.databases.Add(1))
	return fmt.Sprintf("postgres://test@127.0.0.1:%d/%s?sslmode=disable", s.port, name), s.run("createdb", name)
}

// Close stops the server and removes its files.
func (s *Server) Close() error { return errors.Join(s.Crash(), os.RemoveAll(s.dir)) }
