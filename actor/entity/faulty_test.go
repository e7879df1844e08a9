package entity_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	errDiskBroken = errors.New("the disk is broken")
	errDiskFull   = fmt.Errorf("%w: the disk is full", storage.ErrRefused)
)

// faultyStore is a memory store that counts its calls, and stalls or fails when it is told to.
type faultyStore struct {
	storage.Backend
	reads, scans, commits atomic.Int64 // scans are the reads of ranges

	mu     sync.Mutex
	faults storeFaults
}

type storeFaults struct {
	before, after chan struct{} // a commit waits for these, around being applied
	commit        error         // which is then not applied
	lostAck       error         // returned by a commit that was applied
	read          error
	reading       chan struct{} // a read of keys waits for this
	unlisted      storage.Table // whose ranges cannot be read
	delay         time.Duration // of each commit
}

func newFaultyStore() *faultyStore { return &faultyStore{Backend: storage.NewMemory()} }

func (s *faultyStore) set(faults storeFaults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = faults
}

func (s *faultyStore) current() storeFaults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults
}

// stall holds the next commit until resume is called. It then fails with err, if that is not nil, and later ones work.
func (s *faultyStore) stall(err error) (resume func()) {
	synctest.Wait()
	gate := make(chan struct{})
	s.set(storeFaults{before: gate, commit: err})
	return func() {
		synctest.Wait()
		s.set(storeFaults{})
		close(gate)
	}
}

func passGate(ctx context.Context, gate chan struct{}) error {
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (s *faultyStore) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	s.commits.Add(1)
	faults := s.current()
	time.Sleep(faults.delay)
	if err := errors.Join(passGate(ctx, faults.before), faults.commit); err != nil {
		return 0, err
	}
	version, err := s.Backend.Commit(ctx, writes)
	return version, errors.Join(err, passGate(ctx, faults.after), faults.lostAck)
}

func (s *faultyStore) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	s.reads.Add(1)
	if s.current().read != nil {
		return nil, errDiskBroken
	}
	if err := passGate(ctx, s.current().reading); err != nil {
		return nil, err
	}
	return s.Backend.Get(ctx, keys)
}

// failsToList counts the read of a range.
func (s *faultyStore) failsToList(table storage.Table) bool {
	s.scans.Add(1)
	faults := s.current()
	return faults.read != nil || faults.unlisted == table
}

func (s *faultyStore) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	if s.failsToList(r.Table) {
		return nil, errDiskBroken
	}
	return s.Backend.Keys(ctx, r)
}

func (s *faultyStore) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	if s.failsToList(r.Table) {
		return storage.Page{}, errDiskBroken
	}
	return s.Backend.Scan(ctx, r, maxBytes)
}

func (s *faultyStore) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	if s.failsToList(table) {
		return nil, errDiskBroken
	}
	return s.Backend.Shards(ctx, table, name)
}

func (s *faultyStore) calls() int64 {
	synctest.Wait()
	return s.reads.Load() + s.scans.Load() + s.commits.Load()
}

// keysIn returns the keys of the journals' records in those tables.
func (s *faultyStore) keysIn(tables ...storage.Table) (keys []storage.Key) {
	synctest.Wait()
	for _, table := range tables {
		for _, shard := range testutil.Must(s.Backend.Shards(context.Background(), table, "journal")) {
			all := storage.Range{Partition: storage.Partition{Table: table, Name: "journal", Shard: shard}}
			keys = append(keys, testutil.Must(s.Backend.Keys(context.Background(), all))...)
		}
	}
	return keys
}

// leftOver counts the journals' records other than states and receipts.
func (s *faultyStore) leftOver() int {
	return len(s.keysIn(storage.Inboxes, storage.Due, storage.Bodies, storage.Stuck))
}

func (s *faultyStore) valueOf(key storage.Key) string {
	synctest.Wait()
	return string(testutil.Must(s.Backend.Get(context.Background(), []storage.Key{key}))[0].Value)
}

func (s *faultyStore) overwrite(key storage.Key, value string) {
	testutil.Must(s.Backend.Commit(context.Background(), []storage.Write{storage.Put(key, []byte(value))}))
}
