// Package testpostgres runs a real PostgreSQL server on loopback, for tests and for the programs under test/.
package testpostgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vertigo/vertigo/internal/testing/child"
)

const (
	superuser = "vertigo"
	patience  = time.Minute
)

// Server is a server and its files. Stop, Crash, Restart and Close are for one goroutine at a time.
type Server struct {
	bin, dir  string
	account   *account
	settings  []string
	password  string
	port      int
	databases atomic.Int64

	process *child.Process // nil while it is stopped
}

// Start makes a server in a temporary directory and returns once it takes connections. It fsyncs, as one in
// production does. Each setting is "name=value". The error is ErrNotInstalled if the machine has no PostgreSQL.
func Start(settings ...string) (*Server, error) {
	bin, err := findPrograms()
	if err != nil {
		return nil, err
	}
	s := &Server{bin: bin, settings: settings, password: rand.Text()}
	if s.account, err = serverAccount(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "vertigo-postgres-"); err != nil {
		return nil, err
	}
	if err = s.initialize(); err == nil {
		err = s.startOnFreePort()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Server) command(program string, args ...string) child.Command {
	return child.Command{
		Program:    filepath.Join(s.bin, program),
		Args:       append([]string{"-D", s.path("data")}, args...),
		Dir:        s.dir,
		Attributes: s.account.attributes(),
		Farewell:   syscall.SIGQUIT,
	}
}

// writeFile makes a file in the server's directory, for its account to read.
func (s *Server) writeFile(name, text string) error {
	return errors.Join(os.WriteFile(s.path(name), []byte(text), 0o600), s.account.own(s.path(name)))
}

func (s *Server) initialize() error {
	err := errors.Join(s.writeFile("password", s.password), s.account.own(s.dir))
	if err != nil {
		return err
	}
	return s.runTool("initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256",
		"--username="+superuser, "--pwfile="+s.path("password"))
}

// startOnFreePort picks from below the ports of outgoing connections, so that none takes it during a restart.
func (s *Server) startOnFreePort() (err error) {
	for range 10 {
		s.port = 15000 + mathrand.IntN(15000)
		if err = s.start(); err == nil || !strings.Contains(err.Error(), "could not bind") {
			break
		}
	}
	return err
}

func (s *Server) start() error {
	args := []string{"-h", "127.0.0.1", "-p", strconv.Itoa(s.port), "-c", "unix_socket_directories="}
	for _, setting := range s.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.Create(s.path("log"))
	if err != nil {
		return err
	}
	cmd := s.command("postgres", args...)
	cmd.Stdout, cmd.Stderr = log, log
	s.process, err = cmd.Start()
	err = errors.Join(err, log.Close()) // the server has its own
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		select {
		case <-s.process.Exited():
			s.process = nil
			return fmt.Errorf("postgres ended as it started:\n%s", s.Log())
		case <-time.After(10 * time.Millisecond):
			if s.isReady() {
				return nil
			}
		}
	}
	return errors.Join(fmt.Errorf("postgres was not ready after %v:\n%s", patience, s.Log()), s.Crash())
}

// isReady reads the server's lock file, as pg_ctl does. Its first line is the process, and its eighth the state.
func (s *Server) isReady() bool {
	data, _ := os.ReadFile(s.path("data/postmaster.pid")) // there is none at first
	lines := strings.Split(string(data), "\n")
	return len(lines) >= 8 && lines[0] == strconv.Itoa(s.process.PID()) && strings.TrimSpace(lines[7]) == "ready"
}

// Addr returns the host and port, which a restart keeps.
func (s *Server) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)) }

// Log returns what the server has logged since it last started.
func (s *Server) Log() string {
	data, err := os.ReadFile(s.path("log"))
	if err != nil {
		return err.Error()
	}
	return string(data)
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", superuser, s.password, s.Addr(), database)
}

// NewDatabase creates an empty database and returns a superuser's URL for it, which already has a query.
func (s *Server) NewDatabase(ctx context.Context) (url string, err error) {
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return "", err
	}
	name := "test" + strconv.FormatInt(s.databases.Add(1), 10)
	_, err = conn.Exec(ctx, "CREATE DATABASE "+name)
	return s.url(name), errors.Join(err, conn.Close(ctx))
}

// Stop ends the connections and shuts the server down cleanly. It does nothing to one that is not running.
func (s *Server) Stop() error { return s.end(syscall.SIGINT) }

// Crash makes all the server's processes exit at once. What they had not written is lost, and the next start
// recovers from the write-ahead log.
func (s *Server) Crash() error { return s.end(syscall.SIGQUIT) }

func (s *Server) end(signal os.Signal) error {
	if s.process == nil {
		return nil
	}
	if err := s.process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	select {
	case <-s.process.Exited():
		s.process = nil
		return nil
	case <-time.After(patience):
		return fmt.Errorf("postgres has not ended after %v:\n%s", patience, s.Log())
	}
}

// Restart stops the server if it is running, starts it, and returns once it takes connections.
func (s *Server) Restart() error {
	if err := s.Stop(); err != nil {
		return err
	}
	return s.start()
}

// Close ends the server and removes its files.
func (s *Server) Close() error { return errors.Join(s.Crash(), os.RemoveAll(s.dir)) }
