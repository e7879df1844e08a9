// Package storagetest is the conformance suite that every storage.Backend passes. It asks for no more than the
// contract does, so it holds for a server that others share, that counts TTLs in seconds, and that keeps tombstones.
package storagetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"math"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// Config describes a kind of store.
type Config struct {
	// New makes an empty store that lasts until the test ends, and returns the function that opens a backend on it.
	// The suite calls that again to reopen the store and, unless the backend is exclusive, to have two at once.
	// It closes each backend.
	New func(t *testing.T) (open func() (storage.Backend, error))
	// VirtualTime says that the store runs in a synctest bubble. The tests of TTLs otherwise take a few seconds.
	VirtualTime bool
	// OutlivesClose says that the backend goes on working after Close. Any other must then fail every call.
	OutlivesClose bool
}

// Run runs the suite. The package's TestMain should call testutil.SeedProperties.
func Run(t *testing.T, config Config) {
	for _, c := range []struct {
		name  string
		test  func(*testing.T, *subject)
		timed bool
	}{
		{name: "Empty", test: testEmpty},
		{name: "GetKeepsOrder", test: testGetKeepsOrder},
		{name: "Values", test: testValues},
		{name: "ValuesAreCopied", test: testValuesAreCopied},
		{name: "Versions", test: testVersions},
		{name: "Conditions", test: testConditions},
		{name: "ConflictAppliesNothing", test: testConflictAppliesNothing},
		{name: "LargeCommit", test: testLargeCommit},
		{name: "AnyBytes", test: testAnyBytes},
		{name: "Partitions", test: testPartitions},
		{name: "EveryTable", test: testEveryTable},
		{name: "PurgeOfAJournal", test: testPurgeOfAJournal},
		{name: "Ranges", test: testRanges},
		{name: "ScanStopsAtItsBytes", test: testScanStopsAtItsBytes},
		{name: "ScanOfManyRecords", test: testScanOfManyRecords},
		{name: "ScanWithIDIsOneInstant", test: testScanWithIDIsOneInstant},
		{name: "BackwardOverAnyBytes", test: testBackwardOverAnyBytes},
		{name: "BackwardCountsBytesFromTheLast", test: testBackwardCountsBytesFromTheLast},
		{name: "PagesOfAnIndex", test: testPagesOfAnIndex},
		{name: "TTL", test: testTTL, timed: true},
		{name: "ManyExpire", test: testManyExpire, timed: true},
		{name: "CompareAndSet", test: testCompareAndSet},
		{name: "RangeWithIDIsOneInstant", test: testRangeWithIDIsOneInstant},
		{name: "ReadsSeeReturnedCommits", test: testReadsSeeReturnedCommits},
		{name: "SecondBackend", test: testSecondBackend},
		{name: "Reopen", test: testReopen},
		{name: "AfterClose", test: testAfterClose},
		{name: "CloseDuringCalls", test: testCloseDuringCalls},
		{name: "Model", test: testModel},
	} {
		run := func(t *testing.T) {
			s := &subject{t: t, config: config, open: config.New(t)}
			c.test(t, s.another())
		}
		t.Run(c.name, func(t *testing.T) {
			if c.timed && config.VirtualTime {
				synctest.Test(t, run)
			} else {
				run(t)
			}
		})
	}
}

var ctx = context.Background()

// subject is a backend, with calls that stop the test if they fail. Only the test's goroutine may make them.
type subject struct {
	storage.Backend
	t      testutil.TB
	config Config
	open   func() (storage.Backend, error)
}

// another opens a further backend on the same store.
func (s *subject) another() *subject {
	b, err := s.open()
	testutil.OK(s.t, err)
	t := s.t.(*testing.T)
	t.Cleanup(func() { testutil.OK(t, b.Close()) })
	return &subject{b, t, s.config, s.open}
}

func (s *subject) reopen() {
	testutil.OK(s.t, s.Close())
	*s = *s.another()
	s.catchUp()
}

// peer returns a second backend if the store allows one, and else s.
func (s *subject) peer() *subject {
	if s.Traits().Exclusive {
		return s
	}
	return s.another()
}

// catchUp makes reads see what other backends have committed.
func (s *subject) catchUp() {
	if s.Traits().Lags {
		s.commit(storage.Put(storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: rand.Text()}, nil))
	}
}

func (s *subject) commit(writes ...storage.Write) uint64 {
	s.t.Helper()
	version, err := s.Commit(ctx, writes)
	testutil.OK(s.t, err)
	return version
}

// most returns n, or as many writes as a commit may have if that is fewer.
func (s *subject) most(n int) int {
	if limit := s.Traits().GroupWrites; limit > 0 {
		return min(n, limit)
	}
	return n
}

// putAll stores under each key its own description, in as many commits as that takes.
func (s *subject) putAll(keys []storage.Key) {
	s.t.Helper()
	for some := range slices.Chunk(keys, s.most(500)) {
		writes := make([]storage.Write, len(some))
		for i, key := range some {
			writes[i] = storage.Put(key, describe(key))
		}
		s.commit(writes...)
	}
}

// hasAll checks what putAll stored.
func (s *subject) hasAll(keys []storage.Key) {
	s.t.Helper()
	for i, record := range s.getAll(keys) {
		if !record.Found || !bytes.Equal(record.Value, describe(keys[i])) {
			s.t.Fatalf("under %s: found %v, with %s", describe(keys[i]), record.Found, record.Value)
		}
	}
}

func (s *subject) getAll(keys []storage.Key) []storage.Record {
	s.t.Helper()
	records, err := s.Get(ctx, keys)
	testutil.OK(s.t, err)
	if len(records) != len(keys) {
		s.t.Fatalf("got %d records for %d keys", len(records), len(keys))
	}
	return records
}

func (s *subject) get(key storage.Key) storage.Record {
	s.t.Helper()
	return s.getAll([]storage.Key{key})[0]
}

func (s *subject) has(key storage.Key, value string) {
	s.t.Helper()
	if record := s.get(key); !record.Found || string(record.Value) != value {
		s.t.Errorf("under %s: found %v, with %.50q; want %.50q", describe(key), record.Found, record.Value, value)
	}
}

func (s *subject) lacks(key storage.Key) {
	s.t.Helper()
	if record := s.get(key); record.Found || len(record.Value) > 0 || record.TTL != 0 {
		s.t.Errorf("under %s: got %+v, want no record", describe(key), record)
	}
}

// lists checks a range, through Keys and Scan, against all the keys that the store has.
func (s *subject) lists(r storage.Range, all []storage.Key) {
	s.t.Helper()
	want := slices.DeleteFunc(slices.Clone(all), func(key storage.Key) bool {
		return key.Partition != r.Partition || r.ID != "" && key.ID != r.ID ||
			key.ID < r.AfterID || key.ID == r.AfterID && key.Item <= r.AfterItem || r.BeforeID != "" && key.ID >= r.BeforeID
	})
	slices.SortFunc(want, storage.Key.Compare)
	if r.Backward {
		slices.Reverse(want)
	}
	s.scans(r, math.MaxInt, want)
	if r.Limit > 0 {
		want = want[:min(r.Limit, len(want))]
	}
	got, err := s.Keys(ctx, r)
	testutil.OK(s.t, err)
	if !slices.Equal(got, want) {
		s.t.Fatalf("in %#v:\ngot  %.2000s\nwant %.2000s", r, describe(got...), describe(want...))
	}
}
