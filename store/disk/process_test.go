package disk_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/disk"
)

const childDirVariable = "VERTIGO_DISK_TEST_DIR"

// childDir is empty unless this process is a test's child.
var childDir = os.Getenv(childDirVariable)

// sameTest runs the same test in another process, with childDir set.
func sameTest(t *testing.T, dir string) child.Command {
	cmd := child.Test(t.Name(), "-test.v", "-test.timeout="+testutil.Patience.String())
	cmd.Env = []string{childDirVariable + "=" + dir}
	return cmd
}

// startChild starts sameTest, and returns the lines that it prints after "ready".
func startChild(t *testing.T, dir string) (*child.Process, *bufio.Scanner) {
	cmd := sameTest(t, dir)
	cmd.Stdout = child.Pipe
	p := cmd.StartFor(t)
	lines := bufio.NewScanner(p.Output())
	for lines.Scan() {
		if lines.Text() == "ready" {
			return p, lines
		}
	}
	t.Fatalf("the child ended with %v", p.Stop(testutil.Patience))
	return nil, nil
}

func TestSecondProcessIsRefused(t *testing.T) {
	if childDir != "" {
		open(t, childDir)
		fmt.Println("ready")
		testutil.Must(io.ReadAll(os.Stdin))
		return
	}
	dir := t.TempDir()
	p, _ := startChild(t, dir)
	testutil.Says(t, testutil.Err(disk.Open(dir)), "in use")
	testutil.OK(t, p.Signal(os.Kill))
	<-p.Exited()
	open(t, dir)
}

// killAfter kills a child a little after so many lines, and returns the last number that it printed. The pause
// is not a wait for anything: it varies the point of the kill.
func killAfter(t *testing.T, dir string, lines int, pause time.Duration) (last int) {
	p, output := startChild(t, dir)
	for i := 1; output.Scan(); i++ {
		n, err := strconv.Atoi(output.Text())
		if err != nil {
			t.Errorf("the child says: %s", output.Text())
		}
		last = n
		if i == lines {
			time.Sleep(pause)
			testutil.OK(t, p.Signal(os.Kill))
		}
	}
	testutil.Equal(t, p.ExitCode() != 0, true)
	return last
}

func TestKillLosesNoCommitAndTearsNone(t *testing.T) {
	if childDir != "" {
		s := open(t, childDir)
		n := counted(t, s)
		for fmt.Println("ready"); ; fmt.Println(n) {
			n = testutil.Must(grow(s, n))
		}
	}
	dir := t.TempDir()
	for round := range 20 {
		acknowledged := killAfter(t, dir, 1+round%5, time.Duration(round)*70*time.Microsecond)
		s := open(t, dir)
		if n := counted(t, s); n != acknowledged && n != acknowledged+10 {
			t.Errorf("there are %d records, and %d were acknowledged", n, acknowledged)
		}
		testutil.OK(t, s.Close())
	}
}

// The child creates one store after another, so nearly every kill falls within a creation.
func TestKillDuringCreationLeavesAStoreThatOpens(t *testing.T) {
	nth := func(parent string, n int) string { return filepath.Join(parent, strconv.Itoa(n), "data") }
	if childDir != "" {
		fmt.Println("ready")
		for n := 0; ; n++ {
			fmt.Println(n)
			testutil.OK(t, open(t, nth(childDir, n)).Close())
		}
	}
	for round := range 20 {
		parent := t.TempDir()
		dir := nth(parent, killAfter(t, parent, 2, time.Duration(round)*100*time.Microsecond))
		s := open(t, dir)
		commit(t, s, puts(0, 1)...)
		holds(t, s, 1)
		testutil.Are(t, filesIn(dir), "store.data", "store.db")
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestKilledRestoreIsNotTakenForAnEmptyStore(t *testing.T) {
	if childDir != "" {
		testutil.OK(t, disk.Restore(childDir, readerFunc(func(p []byte) (int, error) {
			fmt.Println("ready")
			return os.Stdin.Read(p)
		})))
		return
	}
	dir := t.TempDir()
	p, _ := startChild(t, dir)
	testutil.OK(t, p.Signal(os.Kill))
	<-p.Exited()
	testutil.Says(t, testutil.Err(disk.Open(dir)), "restore was interrupted")

	source := open(t, t.TempDir())
	commit(t, source, puts(0, 3)...)
	testutil.OK(t, disk.Restore(dir, bytes.NewReader(backUp(t, source))))
	holds(t, open(t, dir), 3)
}
