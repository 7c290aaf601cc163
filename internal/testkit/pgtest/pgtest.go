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
	return start("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C")
}

// Standby starts a copy of s that follows it by asynchronous replication.
func (s *Server) Standby() (*Server, error) {
	return start("pg_basebackup", "--pgdata=data", fmt.Sprint("--port=", s.port), "--write-recovery-conf",
		"--checkpoint=fast", "--no-sync")
}

// start has program make a data folder, and starts a server on it.
func start(program string, args ...string) (*Server, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil && found == nil {
		found = append(found, path)
	}
	if len(found) == 0 {
		return nil, errors.New("initdb is not installed: install postgresql")
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	s := &Server{bin: filepath.Dir(found[len(found)-1]), port: port}
	s.dir, err = os.MkdirTemp("", "pgtest")
	if err != nil {
		return nil, err
	}
	err = s.leaveRoot()
	if err == nil {
		err = s.Run(program, args...)
	}
	if err == nil {
		err = s.Up()
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(s.dir))
	}
	return s, nil
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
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

// Run runs one of PostgreSQL's programs against the server, in a folder that it may write to.
func (s *Server) Run(program string, args ...string) error {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.user}
	cmd.Env = []string{
		"PGDATA=" + filepath.Join(s.dir, "data"), "PGHOST=127.0.0.1", fmt.Sprint("PGPORT=", s.port), "PGUSER=test",
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}

// Up starts the server after [Server.Crash], and waits until it answers.
func (s *Server) Up() error {
	return s.Run("pg_ctl", "start", "--wait", "--log=log", "-o",
		"-c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off")
}

// Crash stops the server without a checkpoint.
func (s *Server) Crash() error { return s.Run("pg_ctl", "stop", "--wait", "--mode=immediate") }

// Lag cuts a standby off from its primary. It goes on answering with what it has.
func (s *Server) Lag() error {
	return s.SQL("ALTER SYSTEM SET primary_conninfo = ''", "SELECT pg_reload_conf()",
		`DO $$ BEGIN WHILE EXISTS (SELECT FROM pg_stat_wal_receiver) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$`)
}

// Promote makes a standby a primary.
func (s *Server) Promote() error { return s.Run("pg_ctl", "promote", "--wait") }

// SQL runs each statement in the database postgres.
func (s *Server) SQL(statements ...string) error {
	args := []string{"--dbname=postgres", "--set=ON_ERROR_STOP=1"}
	for _, statement := range statements {
		args = append(args, "--command", statement)
	}
	return s.Run("psql", args...)
}

// Addr is the host and port in the URLs from [Server.Database].
func (s *Server) Addr() string { return fmt.Sprint("127.0.0.1:", s.port) }

// Database makes an empty database and returns its URL.
func (s *Server) Database() (string, error) {
	name := fmt.Sprint("test", s.databases.Add(1))
	return fmt.Sprintf("postgres://test@%s/%s?sslmode=disable", s.Addr(), name), s.Run("createdb", name)
}

// Close stops the server and removes its files.
func (s *Server) Close() error { return errors.Join(s.Crash(), os.RemoveAll(s.dir)) }

// PID is that of the server's main process.
func (s *Server) PID() (pid int, err error) {
	file, err := os.ReadFile(filepath.Join(s.dir, "data", "postmaster.pid"))
	if err == nil {
		_, err = fmt.Sscan(string(file), &pid)
	}
	return pid, err
}
