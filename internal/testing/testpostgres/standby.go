package testpostgres

import (
	"fmt"
	"os"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/child"
)

// Standby starts a copy of the server that follows it until the test ends. It is synchronous once the primary's
// synchronous_standby_names is '*'.
func (s *Server) Standby(t testing.TB) *Server {
	t.Helper()
	standby := &Server{bin: s.bin, account: s.account, settings: s.settings, password: s.password}
	var err error
	standby.dir, err = os.MkdirTemp("", "vertigo-standby-")
	if err != nil {
		t.Fatal(err)
	}
	standby.closeAfter(t)
	err = standby.copyFrom(s)
	if err == nil {
		err = standby.startOnFreePort()
	}
	if err != nil {
		t.Fatal(err)
	}
	return standby
}

func (s *Server) copyFrom(primary *Server) error {
	err := s.account.own(s.dir)
	if err != nil {
		return err
	}
	return s.runTool("pg_basebackup", "--dbname="+primary.url("postgres"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
}

// runTool runs one of PostgreSQL's programs on the server's directory, to its end.
func (s *Server) runTool(program string, args ...string) error {
	var output child.Log
	tool := s.command(program, args...)
	tool.Stdout = &output
	tool.Stderr = &output
	p, err := tool.Start()
	if err == nil {
		err = p.Stop(5 * patience)
	}
	if err != nil {
		return fmt.Errorf("%s in %s: %w\n%s", program, s.dir, err, &output)
	}
	return nil
}

// Replace is a failover: it crashes the primary, and promotes this standby at the primary's address.
func (s *Server) Replace(primary *Server) error {
	err := primary.Crash()
	if err != nil {
		return err
	}
	s.port = primary.port
	err = s.Restart()
	if err != nil {
		return err
	}
	return s.runTool("pg_ctl", "promote", "--wait")
}
