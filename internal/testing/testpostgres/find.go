package testpostgres

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/short"
)

// ErrNotInstalled says how to get a server.
var ErrNotInstalled = errors.New("this needs PostgreSQL on Unix: install it (apt-get install postgresql), " +
	"or set VERTIGO_POSTGRES_BIN to the directory that has initdb and postgres")

// findPrograms returns the directory that the environment names, else Debian's newest, else the one on the PATH.
func findPrograms() (string, error) {
	if runtime.GOOS == "windows" {
		return "", ErrNotInstalled
	}
	if dir := os.Getenv("VERTIGO_POSTGRES_BIN"); dir != "" {
		if _, err := exec.LookPath(filepath.Join(dir, "initdb")); err != nil {
			return "", fmt.Errorf("%w: %w", ErrNotInstalled, err)
		}
		return filepath.Abs(dir)
	}
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		newest := slices.MaxFunc(found, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
		return filepath.Dir(newest), nil
	}
	found, err := exec.LookPath("initdb")
	if err != nil {
		return "", ErrNotInstalled
	}
	return filepath.Dir(found), nil
}

// Require skips the test on a machine without PostgreSQL, or fails it if VERTIGO_REQUIRE_POSTGRES is 1.
// A short run skips it in any case.
func Require(t testing.TB) {
	t.Helper()
	short.Skip(t, "it starts PostgreSQL")
	switch _, err := findPrograms(); {
	case err == nil:
	case os.Getenv("VERTIGO_REQUIRE_POSTGRES") == "1":
		t.Fatal(err)
	default:
		t.Skip(err)
	}
}

// New calls Require, and starts a server that lasts until the test ends.
func New(t testing.TB, settings ...string) *Server {
	t.Helper()
	Require(t)
	s, err := Start(settings...)
	if err != nil {
		t.Fatal(err)
	}
	s.closeAfter(t)
	return s
}

func (s *Server) closeAfter(t testing.TB) {
	t.Cleanup(func() {
		err := s.Close()
		if err != nil {
			t.Error(err)
		}
	})
}

// Database is NewDatabase for a test.
func (s *Server) Database(t testing.TB) (url string) {
	t.Helper()
	url, err := s.NewDatabase(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return url
}
