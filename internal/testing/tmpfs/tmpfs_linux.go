package tmpfs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const (
	dirVariable = "VERTIGO_TMPFS_DIR"
	limit       = 5 * testutil.Patience
)

// Run runs a top-level test again in a child process, and there calls test with a directory that holds size bytes.
// The mount is the child's own, and goes with it. Run skips the test where mounting is not allowed.
func Run(t *testing.T, size int, test func(dir string)) {
	dir := os.Getenv(dirVariable)
	if dir == "" {
		runChild(t)
		return
	}
	err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size))
	if err != nil {
		t.Skipf("a tmpfs cannot be mounted: %v", err)
	}
	test(dir)
}

func runChild(t *testing.T) {
	short.Skip(t, "it starts a process")
	var log child.Log
	cmd := child.Test(t.Name(), "-test.v", "-test.timeout="+limit.String())
	cmd.Env = []string{dirVariable + "=" + t.TempDir()}
	cmd.Stdout = &log
	cmd.Stderr = &log
	cmd.Attributes = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	p, err := cmd.Start()
	if err != nil {
		t.Skip(err)
	}
	err = p.Stop(2 * limit)
	if err != nil {
		t.Fatalf("%v\n%s", err, log.String())
	}
	if strings.Contains(log.String(), "--- SKIP") {
		t.Skip(log.String())
	}
}

// Fill takes all the room in dir but spare bytes, until free is called.
func Fill(t *testing.T, dir string, spare int64) (free func()) {
	path := filepath.Join(dir, "filler")
	file := testutil.Must(os.Create(path))
	var size int64
	var err error
	for block := make([]byte, 64<<10); err == nil; {
		var n int
		n, err = file.Write(block)
		size += int64(n)
	}
	testutil.Is(t, err, syscall.ENOSPC)
	testutil.OK(t, errors.Join(file.Truncate(max(size-spare, 0)), file.Close()))
	return func() { testutil.OK(t, os.Remove(path)) }
}
