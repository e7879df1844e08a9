package testpostgres

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/child"
)

const poolerConfig = `[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
`

// Pooler is a pgbouncer in transaction mode.
type Pooler struct {
	server *Server
	addr   string
}

// findPooler skips the test on a machine without pgbouncer, or fails it if VERTIGO_REQUIRE_PGBOUNCER is 1.
func findPooler(t testing.TB) string {
	t.Helper()
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		program, err := exec.LookPath(name)
		if err == nil {
			return program
		}
	}
	const missing = "this needs pgbouncer: install it (apt-get install pgbouncer)"
	if os.Getenv("VERTIGO_REQUIRE_PGBOUNCER") == "1" {
		t.Fatal(missing)
	}
	t.Skip(missing)
	return ""
}

// Pooler starts one that lasts until the test ends, and keeps so many sessions for each database. A server has one at a time.
func (s *Server) Pooler(t testing.TB, sessions int) *Pooler {
	t.Helper()
	program := findPooler(t)
	addrs, err := child.FreeAddresses(1)
	if err != nil {
		t.Fatal(err)
	}
	_, port, err := net.SplitHostPort(addrs[0])
	err = errors.Join(err,
		s.writeFile("users", fmt.Sprintf("%q %q\n", superuser, s.password)),
		s.writeFile("pgbouncer.ini", fmt.Sprintf(poolerConfig, s.port, port, sessions)))
	if err != nil {
		t.Fatal(err)
	}
	var log child.Log
	process, err := child.Command{
		Program:    program,
		Args:       []string{"pgbouncer.ini"},
		Dir:        s.dir,
		Attributes: s.account.attributes(),
		Farewell:   syscall.SIGQUIT,
		Stdout:     &log,
		Stderr:     &log,
	}.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	err = log.Await(process, patience, func(text string) bool { return strings.Contains(text, "process up") })
	if err != nil {
		t.Fatalf("pgbouncer: %v\n%s", err, &log)
	}
	return &Pooler{s, addrs[0]}
}

// Through turns one of the server's URLs into the pooler's.
func (p *Pooler) Through(url string) string { return strings.Replace(url, p.server.Addr(), p.addr, 1) }

// Database is the server's, through the pooler.
func (p *Pooler) Database(t testing.TB) (url string) {
	t.Helper()
	return p.Through(p.server.Database(t))
}
