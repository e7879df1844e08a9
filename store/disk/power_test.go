package disk_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

// script is a seeded run of commits, and what a store holds after each. Every commit also puts its number.
type script struct {
	commits [][]storage.Write
	states  []map[string]string // by the count of commits
}

const scriptKeys = 40

func newScript(commits int) script {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	s := script{states: []map[string]string{{}}}
	for n := range commits {
		writes := []storage.Write{storage.Put(key(scriptKeys), fmt.Append(nil, n+1))}
		for _, i := range random.Perm(scriptKeys)[:1+random.IntN(8)] {
			w := storage.Write{Key: key(i), Value: make([]byte, random.IntN(2500)), Delete: random.IntN(4) == 0}
			_, _ = source.Read(w.Value)
			writes = append(writes, w)
		}
		state := maps.Clone(s.states[n])
		for _, w := range writes {
			state[w.Key.ID] = string(w.Value)
			if w.Delete {
				delete(state, w.Key.ID)
			}
		}
		s.commits = append(s.commits, writes)
		s.states = append(s.states, state)
	}
	return s
}

func stateOf(s store.Store) (map[string]string, error) {
	page, err := s.Backend().Scan(ctx, storage.Range{Partition: home}, 1<<30)
	state := map[string]string{}
	for _, entry := range page.Entries {
		state[entry.Key.ID] = string(entry.Value)
	}
	return state, err
}

// reached checks that a store has exactly the first so many commits, from least to most, and returns how many.
func (sc script) reached(t *testing.T, s store.Store, least, most int) int {
	t.Helper()
	state, err := stateOf(s)
	testutil.OK(t, err)
	for n := least; n <= min(most, len(sc.commits)); n++ {
		if maps.Equal(state, sc.states[n]) {
			return n
		}
	}
	t.Fatalf("the store says that it has %q commits, and is not as after %d to %d", state[key(scriptKeys).ID], least, most)
	return 0
}

func openOn(t *testing.T, fs vfs.FS) store.Store {
	t.Helper()
	s, err := disk.OpenOn(fs)
	testutil.OK(t, err)
	return s
}

// survives checks a file system as a restart finds it, and that the store takes the next commit.
func (sc script) survives(t *testing.T, fs vfs.FS, least, most int) {
	t.Helper()
	s := openOn(t, fs)
	defer func() { testutil.OK(t, s.Close()) }()
	n := sc.reached(t, s, least, most)
	if n < len(sc.commits) {
		commit(t, s, sc.commits[n]...)
		sc.reached(t, s, n+1, n+1)
	}
}

// cut is what a power cut just before one change has left.
type cut struct {
	fs           *vfs.MemFS
	where        string
	acknowledged int
}

// cutAtEachChange returns a file system that notes, before each change, what power cuts and a kill would leave.
func cutAtEachChange(mem *vfs.MemFS, acknowledged *atomic.Int64, cuts *[]cut) vfs.FS {
	changes := 0
	return newFaultFS(mem, func(op, path string) error {
		changes++
		for i, percent := range []int{0, 50, 100} {
			if (3*changes+i)%stride() == 0 {
				where := fmt.Sprintf("change %d, %s %s, with %d%% of what was not synced", changes, op, path, percent)
				before := int(acknowledged.Load())
				*cuts = append(*cuts, cut{afterPowerCut(mem, percent, uint64(changes)), where, before})
			}
		}
		return nil
	})
}

func checkEach(t *testing.T, cuts []cut, check func(cut)) {
	where := ""
	defer func() {
		if t.Failed() {
			t.Log("the power was cut before", where)
		}
	}()
	for i, c := range cuts {
		where = c.where
		check(c)
		cuts[i].fs = nil
		if t.Failed() {
			return
		}
	}
	t.Log(len(cuts), "cuts")
}

func TestPowerCutAtEveryWrite(t *testing.T) {
	t.Parallel()
	sc := newScript(40)
	var acknowledged atomic.Int64
	var cuts []cut
	fs := cutAtEachChange(vfs.NewCrashableMem(), &acknowledged, &cuts)
	s := openOn(t, fs)
	for i, writes := range sc.commits {
		commit(t, s, writes...)
		acknowledged.Add(1)
		if i == 30 {
			testutil.OK(t, s.Close())
			s = openOn(t, fs)
		}
	}
	testutil.OK(t, s.Close())
	checkEach(t, cuts, func(c cut) { sc.survives(t, c.fs, c.acknowledged, c.acknowledged+1) })
}

func TestPowerCutDuringRecovery(t *testing.T) {
	sc := newScript(30)
	var acknowledged atomic.Int64
	acknowledged.Store(30)
	var cuts []cut
	testutil.OK(t, openOn(t, cutAtEachChange(holding(t, sc.killed(t)), &acknowledged, &cuts)).Close())
	checkEach(t, cuts, func(c cut) { sc.survives(t, c.fs, 30, 30) })
}

// killed returns the files of a store whose process was killed after the whole script.
func (sc script) killed(t *testing.T) map[string]string {
	fs := newFaultFS(vfs.NewCrashableMem(), func(_, _ string) error { return nil })
	s := openOn(t, fs)
	defer func() { testutil.OK(t, s.Close()) }()
	for _, writes := range sc.commits {
		commit(t, s, writes...)
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return contents(fs.MemFS, "/")
}

func TestPowerCutDuringARestore(t *testing.T) {
	sc := newScript(30)
	source := openOn(t, holding(t, sc.killed(t)))
	backup := backUp(t, source)
	testutil.OK(t, source.Close())
	var cuts []cut
	mem := vfs.NewCrashableMem()
	testutil.OK(t, disk.RestoreOn(cutAtEachChange(mem, new(atomic.Int64), &cuts), bytes.NewReader(backup)))
	sc.survives(t, afterPowerCut(mem, 0, 0), 30, 30)
	checkEach(t, cuts, func(c cut) {
		files := contents(c.fs, "/")
		_, isDone := files["/store.db"]
		if !isDone && len(files) > 0 {
			testutil.Says(t, testutil.Err(disk.OpenOn(c.fs)), "restore was interrupted")
		}
		if !isDone {
			testutil.OK(t, disk.RestoreOn(c.fs, bytes.NewReader(backup)))
		}
		sc.survives(t, c.fs, 30, 30)
	})
}

// Each run has one change fail, alone or with all that follow until the test has seen a call fail.
func TestFailureAtEveryWrite(t *testing.T) {
	t.Parallel()
	sc := newScript(20)
	for _, lasting := range []bool{false, true} {
		at := 1
		for sc.runFailing(t, at, lasting) && !t.Failed() {
			at += stride()
		}
		t.Log(at, "changes")
		testutil.Equal(t, at > 100, true)
	}
}

// runFailing reports whether the run had so many changes.
func (sc script) runFailing(t *testing.T, at int, lasting bool) (failed bool) {
	var mended atomic.Bool
	changes := 0
	mem := vfs.NewCrashableMem()
	where := ""
	fs := newFaultFS(mem, func(op, path string) error {
		changes++
		if changes == at {
			where = op + " " + path
		}
		if changes == at || lasting && changes > at && !mended.Load() {
			return syscall.EIO
		}
		return nil
	})
	defer func() {
		if t.Failed() {
			t.Logf("change %d failed (%s); lasting: %v", at, where, lasting)
		}
	}()
	s, err := disk.OpenOn(fs)
	if err != nil {
		testutil.Is(t, err, syscall.EIO)
		mended.Store(true)
		s = openOn(t, fs)
	}
	for n := 0; n < len(sc.commits); {
		_, err := s.Backend().Commit(ctx, sc.commits[n])
		if err == nil {
			n++
			sc.reached(t, s, n, n)
			continue
		}
		testutil.Is(t, err, syscall.EIO)
		most := n + 1
		if errors.Is(err, storage.ErrRefused) {
			most = n
			sc.reached(t, s, n, n) // while the disk still fails
		}
		sc.survives(t, afterPowerCut(mem, 50, uint64(at)), n, most)
		if mended.Swap(true) {
			t.Fatalf("a commit failed after the disk was mended: %v", err)
		}
		n = sc.reached(t, s, n, most)
		sc.survives(t, afterPowerCut(mem, 0, 0), n, n) // what has been read is durable
	}
	sc.survives(t, afterPowerCut(mem, 0, 0), len(sc.commits), len(sc.commits))
	testutil.OK(t, s.Close())
	sc.survives(t, mem, len(sc.commits), len(sc.commits))
	return changes >= at
}

func TestACommitIsOneSyncAndIsNotReadBeforeIt(t *testing.T) { synctest.Test(t, testACommitIsOneSync) }

func testACommitIsOneSync(t *testing.T) {
	sc := newScript(2)
	var watching atomic.Bool
	var syncs atomic.Int64
	syncing := make(chan struct{})
	goOn := make(chan struct{})
	s := openOn(t, newFaultFS(vfs.NewMem(), func(op, path string) error {
		if op == "sync" && watching.Load() && syncs.Add(1) == 1 && strings.HasSuffix(path, ".log") {
			close(syncing)
			<-goOn
		}
		return nil
	}))
	commit(t, s, sc.commits[0]...)
	synctest.Wait() // for Pebble to remove the files that it has no more use for
	watching.Store(true)
	done := make(chan error)
	go func() { done <- testutil.Err(s.Backend().Commit(ctx, sc.commits[1][:1])) }()
	testutil.Receive(t, syncing)
	for range 100 {
		sc.reached(t, s, 1, 1)
	}
	close(goOn)
	testutil.OK(t, testutil.Receive(t, done))
	testutil.Equal(t, syncs.Load(), 1)
	testutil.Equal(t, string(testutil.Must(get(s, key(scriptKeys))).Value), "2")
	testutil.OK(t, s.Close())
}
