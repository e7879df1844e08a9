package shareddata

import (
	"context"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// Lock is a named lock that a task may hold across a wait, as it may not a sync.Mutex.
type Lock struct{ handle handle }

// NewLock returns the lock of that name. A bad name or option is the error of each call.
func NewLock(name string, opts ...Option) Lock { return Lock{newHandle(name, opts)} }

// heldKey is the context key under which a lock's function has its ticket in the lock's queue.
type heldKey id

// Do waits for the lock, calls fn in the calling task, and releases the lock however fn ends. It returns fn's error
// as it is. If ctx ends first, it returns that error and does not call fn. The callers of one node are served in
// the order in which they came, and nodes take turns.
//
// fn's context ends with ctx, with the caller's instance, with the node's lease on the store, and after 5 s out of
// touch with a store that nodes share. A node that is taken for dead loses its lease and its locks, perhaps before
// it can know. So give token to whatever the lock protects, and have that refuse a lower one than it has seen: each
// grant's is higher than all before it. In a store that holds across restarts.
//
// A lock is not re-entrant. While fn runs, a call from its task or with its context fails with [ErrReentrant].
func (l Lock) Do(ctx context.Context, fn func(ctx context.Context, token uint64) error) error {
	m, inStore, err := l.handle.begin(ctx)
	if err == nil && fn == nil {
		err = errNilFunc
	}
	var p *ticket
	if err == nil {
		p, err = m.enterLock(ctx, l.handle.id)
	}
	if err != nil {
		return l.handle.explain("lock", err)
	}
	queue := lockQueue{m, l.handle.id, p}
	if inStore == nil {
		defer queue.leave()
		return l.call(ctx, p, nil, m.token.Add(1), fn)
	}

	c := inStore.newClaim(l.handle.name, queue)
	defer func() {
		queue.endReentry()
		c.finish(ctx)
	}()
	if err := c.await(ctx); err != nil {
		return l.handle.explain("lock", err)
	}
	return l.call(ctx, p, c.contact, c.token, fn)
}

// call runs fn with its context. lease is nil for a lock in memory.
func (l Lock) call(ctx context.Context, p *ticket, lease context.Context, token uint64, fn func(context.Context, uint64) error) error {
	owner, err := core.From(ctx)
	if err != nil {
		return err
	}
	rt := owner.Runtime()
	held, cancel := context.WithCancelCause(context.WithValue(ctx, heldKey(l.handle.id), p))
	defer cancel(nil)
	endWith := func(instance *core.Context) (stop func() bool) {
		if ctx == instance.Public() || instance.Reached(core.Cancel) { // a close hook outlasts its instance's context
			return func() bool { return false }
		}
		return rt.AfterDone(instance.Public(), func() { cancel(core.ErrClosed) })
	}
	defer endWith(owner)()
	if caller := core.Current(); caller != nil && caller != owner {
		defer endWith(caller)()
	}
	if lease != nil {
		defer rt.AfterDone(lease, func() { cancel(storeclient.ErrLeaseLost) })()
	}
	return fn(held, token)
}

func (m *memory) enterLock(ctx context.Context, lock id) (*ticket, error) {
	outer, _ := ctx.Value(heldKey(lock)).(*ticket)
	s := m.lock(lock.name)
	defer s.mu.Unlock()
	if outer != nil && outer == s.locks.holder(lock) && outer.goroutine != 0 {
		return nil, ErrReentrant
	}
	return s.locks.enter(ctx, lock, 0)
}

// lockQueue is a node's queue for a lock, as the caller at its head sees it.
type lockQueue struct {
	memory *memory
	lock   id
	head   *ticket
}

// endReentry lets a caller ask again while its ticket still waits for the release in the store.
func (q lockQueue) endReentry() {
	s := q.memory.lock(q.lock.name)
	defer s.mu.Unlock()
	q.head.goroutine = 0
}

func (q lockQueue) hasWaiters() bool {
	s := q.memory.lock(q.lock.name)
	defer s.mu.Unlock()
	return s.locks.byKey[q.lock].waiting > 0
}

func (q lockQueue) leave() {
	s := q.memory.lock(q.lock.name)
	defer s.mu.Unlock()
	s.locks.leave(q.lock, q.head)
}
