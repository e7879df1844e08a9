package disk_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

// runChild passes on how a child's test ends. It skips the test if the system does not let the child start.
func runChild(t *testing.T, cmd child.Command) {
	short.Skip(t, "it starts a process")
	var log child.Log
	cmd.Stdout, cmd.Stderr = &log, &log
	p, err := cmd.Start()
	if err != nil && cmd.Attributes != nil {
		t.Skip(err)
	}
	testutil.OK(t, err)
	err = p.Stop(2 * testutil.Patience)
	output := log.String()
	if strings.Contains(output, "--- SKIP") {
		t.Skipf("%v\n%s", err, output)
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

// fillUp commits until the disk is full, and checks what must still work. It returns the store, opened anew.
func fillUp(t *testing.T, dir string, cause error) (_ store.Store, records int) {
	s := open(t, dir)
	for refusals := 0; refusals < 3; {
		n, err := grow(s, records)
		if err == nil {
			records = n
			continue
		}
		refusals++
		testutil.Is(t, err, storage.ErrRefused)
		testutil.Is(t, err, cause)
	}
	testutil.Equal(t, records > 100, true)
	testutil.Equal(t, counted(t, s), records)
	testutil.OK(t, s.Close())
	s = open(t, dir)
	testutil.Equal(t, counted(t, s), records)
	testutil.Is(t, testutil.Err(s.Backend().Commit(ctx, puts(0, 20*records))), cause)
	return s, records
}

func worksAgain(t *testing.T, dir string, s store.Store, records int) {
	for range 20 {
		records = testutil.Must(grow(s, records))
	}
	testutil.OK(t, s.Close())
	testutil.Equal(t, counted(t, open(t, dir)), records)
}

func TestFileSizeLimit(t *testing.T) {
	if childDir == "" {
		runChild(t, sameTest(t, t.TempDir()))
		return
	}
	var original syscall.Rlimit
	testutil.OK(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &original))
	limit := func(size uint64) {
		testutil.OK(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: size, Max: original.Max}))
	}
	limit(5000)
	testutil.Is(t, testutil.Err(disk.Open(childDir)), syscall.EFBIG)
	testutil.Are(t, filesIn(childDir))

	limit(100_000)
	s, records := fillUp(t, childDir, syscall.EFBIG)
	testutil.OK(t, s.Close())
	limit(0) // not even an overwrite works, as on a full file system that copies on write
	s = open(t, childDir)
	testutil.Is(t, testutil.Err(grow(s, records)), storage.ErrRefused)
	testutil.Equal(t, counted(t, s), records)
	limit(original.Cur)
	worksAgain(t, childDir, s, records)
}

func TestFullFileSystem(t *testing.T) {
	if childDir == "" {
		cmd := sameTest(t, t.TempDir())
		cmd.Attributes = &syscall.SysProcAttr{ // the mount is the child's own, and goes with it
			Cloneflags: syscall.CLONE_NEWUSER, Unshareflags: syscall.CLONE_NEWNS,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		runChild(t, cmd)
		return
	}
	if err := syscall.Mount("tmpfs", childDir, "tmpfs", 0, "size=2m"); err != nil {
		t.Skipf("a tmpfs cannot be mounted: %v", err)
	}
	dir, other := filepath.Join(childDir, "data"), filepath.Join(childDir, "other")
	testutil.OK(t, os.WriteFile(other, make([]byte, 1400<<10), 0o600))
	s, records := fillUp(t, dir, syscall.ENOSPC)
	backup := backUp(t, s)
	testutil.Equal(t, counted(t, restored(t, backup)), records)
	testutil.Is(t, disk.Restore(filepath.Join(childDir, "copy"), bytes.NewReader(backup)), syscall.ENOSPC)
	testutil.Are(t, filesIn(childDir), "data", "other")
	testutil.OK(t, os.Remove(other))
	worksAgain(t, dir, s, records)
}
