// Package storetest wraps a backend for the project's own tests, to share it between runtimes and to make it fail.
package storetest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// ErrInjected is the error of a call that was made to fail.
var ErrInjected = errors.New("an injected fault")

// Fault takes the place of a commit. It may call apply, at once or later, to make that commit.
type Fault func(writes []storage.Write, apply func() error) error

// Fail applies nothing.
func Fail([]storage.Write, func() error) error { return ErrInjected }

// LoseReply applies the commit, if its conditions hold, and reports a failure.
func LoseReply(_ []storage.Write, apply func() error) error {
	_ = apply() // that is the reply which is lost
	return ErrInjected
}

// Pass is no fault.
func Pass(_ []storage.Write, apply func() error) error { return apply() }

// Slow returns a fault that only makes a commit take d.
func Slow(d time.Duration) Fault {
	return func(_ []storage.Write, apply func() error) error {
		time.Sleep(d)
		return apply()
	}
}

// Cost is how long a commit takes: once, for each write after the lease's, and for each byte of their values.
type Cost struct{ Commit, Write, Byte time.Duration }

// Fault only makes a commit take its time.
func (c Cost) Fault(writes []storage.Write, apply func() error) error {
	took := c.Commit
	for _, w := range writes[1:] {
		took += c.Write + c.Byte*time.Duration(len(w.Value))
	}
	return Slow(took)(writes, apply)
}

// Node is one runtime's view of a backend. If its traits say that it lags, it does so as far as they allow: a
// record that it has read stays as it was until the node's next commit. That of its lease does so until its next try.
type Node struct {
	storage.Backend
	traits storage.Traits

	mu        sync.Mutex
	next      []Fault
	always    Fault
	failReads bool
	readDelay time.Duration
	seen      map[storage.Key]storage.Record
	commits   [][]storage.Write
}

// Exclusive returns the only view of a backend.
func Exclusive(backend storage.Backend) *Node { return New(backend, backend.Traits()) }

// Shared returns one of several views of a backend, which lags.
func Shared(backend storage.Backend) *Node {
	return New(backend, storage.Traits{Name: "shared", Lags: true})
}

// New returns a view that has those traits.
func New(backend storage.Backend, traits storage.Traits) *Node {
	return &Node{Backend: backend, traits: traits, always: Pass, seen: map[storage.Key]storage.Record{}}
}

// Traits returns the node's own.
func (n *Node) Traits() storage.Traits { return n.traits }

// Next gives one fault to each of the next commits.
func (n *Node) Next(faults ...Fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.next = append(n.next, faults...)
}

// Always gives a fault to the commits that have none from Next.
func (n *Node) Always(fault Fault) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.always = fault
}

// FailReads says whether Get and Scan fail.
func (n *Node) FailReads(fail bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.failReads = fail
}

// DelayReads makes Get and Scan wait for d once they have read.
func (n *Node) DelayReads(d time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.readDelay = d
}

// Commits returns the writes of each commit that has been tried.
func (n *Node) Commits() [][]storage.Write {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.commits)
}

// Get is the backend's, but may lag or fail.
func (n *Node) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	n.mu.Lock()
	defer time.Sleep(n.readDelay)
	defer n.mu.Unlock()
	if n.failReads {
		return nil, ErrInjected
	}
	records, err := n.Backend.Get(ctx, keys)
	for i := range records {
		records[i] = n.lagging(keys[i], records[i])
	}
	return records, err
}

// Scan is the backend's, but may lag or fail. It leaves out a record that the node last saw to be missing.
func (n *Node) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	n.mu.Lock()
	defer time.Sleep(n.readDelay)
	defer n.mu.Unlock()
	if n.failReads {
		return storage.Page{}, ErrInjected
	}
	for {
		page, err := n.Backend.Scan(ctx, r, maxBytes)
		var visible []storage.Entry
		for _, e := range page.Entries {
			r = r.After(e.Key)
			e.Record = n.lagging(e.Key, e.Record)
			if e.Found {
				visible = append(visible, e)
			}
		}
		if err != nil || visible != nil || !page.More {
			return storage.Page{Entries: visible, More: page.More}, err
		}
	}
}

// lagging returns what the node sees of a record that it has read. The caller holds mu.
func (n *Node) lagging(key storage.Key, record storage.Record) storage.Record {
	if !n.traits.Lags {
		return record
	}
	if old, ok := n.seen[key]; ok {
		return old
	}
	n.seen[key] = record
	return record
}

// Commit is the backend's, with a fault.
func (n *Node) Commit(ctx context.Context, writes []storage.Write) (version uint64, _ error) {
	writes = slices.Clone(writes)
	n.mu.Lock()
	fault := n.always
	n.commits = append(n.commits, writes)
	if len(n.next) > 0 {
		fault, n.next = n.next[0], n.next[1:]
	}
	n.mu.Unlock()
	err := fault(writes, func() (err error) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if version, err = n.Backend.Commit(ctx, writes); err == nil {
			clear(n.seen)
		}
		delete(n.seen, writes[0].Key)
		return err
	})
	if err != nil {
		return 0, err
	}
	return version, nil
}
