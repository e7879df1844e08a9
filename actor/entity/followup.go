package entity

import (
	std "context"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// followUp is a function that was given to AfterCommit, and whose turn has committed.
type followUp struct {
	host         *host
	fn           func(std.Context)
	ctx          std.Context
	address, key string
}

// followUps keeps each key's follow-ups in order on hosts whose tasks have none, also from one host to the next.
//
// A key has a queue for as long as one task is in charge of it. That task runs them until it finds the queue empty, and
// removes it under the same lock. If one waits, panics, exits or is another host's, it puts a new task in charge. So none is left waiting.
type followUps struct {
	mu     sync.Mutex // taken after any shard's
	queues map[string]*container.FIFO[followUp]
}

// add reports whether the key's queue is new, and so needs a task.
func (f *followUps) add(u followUp) (isNew bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	queue := f.queues[u.key]
	isNew = queue == nil
	if isNew {
		if f.queues == nil {
			f.queues = map[string]*container.FIFO[followUp]{}
		}
		queue = new(container.FIFO[followUp])
		f.queues[u.key] = queue
	}
	queue.Push(u)
	return isNew
}

// take is for whoever is in charge of the key's queue. It leaves in the queue a follow-up of another host than h. Once
// it reports false, nobody is in charge.
func (f *followUps) take(key string, h *host) (_ followUp, found bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	queue := f.queues[key]
	if queue.Len() > 0 && queue.Items()[0].host != h {
		return queue.Items()[0], true
	}
	if queue.Len() > 0 {
		return queue.Pop(), true
	}
	delete(f.queues, key)
	if len(f.queues) == 0 { // a map never shrinks by itself
		f.queues = nil
	}
	return followUp{}, false
}

// followUp has u run as a task, after the key's earlier ones.
func (h *host) followUp(u followUp) {
	switch {
	case !h.isParallel():
		fn, ctx := u.fn, u.ctx
		if !h.ctx.Post(func() { fn(ctx) }) {
			h.warnOfLost(u)
		}
	case h.ctx.Reached(core.Cancel):
		h.warnOfLost(u)
	case h.kind.followUps.add(u):
		h.startFollowUps(u.key)
	}
}

// startFollowUps puts a new task in charge of the key's queue.
func (h *host) startFollowUps(key string) {
	task := &followUpTask{host: h, key: key, inCharge: true}
	if h.ctx.Post(task.run) {
		return
	}
	for {
		u, found := h.kind.followUps.take(key, h)
		switch {
		case !found:
			return
		case u.host != h:
			u.host.startFollowUps(key)
			return
		}
		h.warnOfLost(u)
	}
}

func (h *host) warnOfLost(u followUp) {
	h.ctx.Logger().Warn("the host ended before a function given to AfterCommit could run", "address", u.address, "key", u.key)
}

// followUpTask is one task that runs a key's follow-ups. That task owns it.
type followUpTask struct {
	host     *host
	key      string
	inCharge bool
}

func (t *followUpTask) run() {
	f := executor.Current()
	f.Watcher = t
	defer func() {
		f.Watcher = nil
		t.handOn()
	}()
	for t.inCharge && !t.host.kind.rt.Killed.Load() {
		var u followUp
		u, t.inCharge = t.host.kind.followUps.take(t.key, t.host)
		switch {
		case !t.inCharge:
		case u.host != t.host:
			t.inCharge = false
			u.host.startFollowUps(t.key)
		default:
			u.fn(u.ctx)
		}
	}
}

// BeforeWait lets the next one begin, as it would on any other host.
func (t *followUpTask) BeforeWait() { t.handOn() }

func (t *followUpTask) handOn() {
	if t.inCharge {
		t.inCharge = false
		t.host.startFollowUps(t.key)
	}
}
