// Package fanout gives one source's messages to many readers, so that a slow one holds up nobody.
package fanout

import (
	"context"
	"io"
	"sync"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

// Source starts what feeds a key. It calls deliver for each message, which goes to all the subscribers or else to one.
type Source[M any] func(deliver func(message M, toAll bool)) (io.Closer, error)

// Hub has one source for each key, for as long as that has subscribers. The zero value is ready.
type Hub[K comparable, M any] struct {
	mu    sync.Mutex // taken before any feed's
	feeds map[K]*feed[M]
}

type feed[M any] struct {
	starting executor.Latch
	source   io.Closer // this and err are written before starting is done
	err      error

	mu          sync.Mutex
	subscribers container.List[*subscriber[M]]
}

type subscriber[M any] struct {
	link    container.Link[*subscriber[M]]
	receive func(M)
}

// Subscribe has receive called for the key's messages until cancel, which must be called once. receive must neither
// wait nor call the hub. The key's first subscriber starts its source, and the others wait for that.
func (h *Hub[K, M]) Subscribe(ctx context.Context, key K, start Source[M], receive func(M)) (cancel func(), err error) {
	s := &subscriber[M]{receive: receive}
	f, first := h.join(key, s)
	if first {
		if f.source, f.err = start(f.deliver); f.err != nil {
			h.mu.Lock()
			delete(h.feeds, key) // so that the next subscriber tries again
			h.mu.Unlock()
		}
		f.starting.Done()
	} else {
		err = f.starting.Wait(ctx)
	}
	if err == nil {
		err = f.err
	}
	if err != nil {
		h.leave(key, f, s)
		return nil, err
	}
	return func() { h.leave(key, f, s) }, nil
}

func (h *Hub[K, M]) join(key K, s *subscriber[M]) (f *feed[M], first bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f = h.feeds[key]; f == nil {
		if h.feeds == nil {
			h.feeds = map[K]*feed[M]{}
		}
		f, first = new(feed[M]), true
		f.starting.Add(1)
		h.feeds[key] = f
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.subscribers.Push(&s.link, s)
	return f, first
}

// leave closes the source behind its last subscriber. It has started by then, since the first stays for that.
func (h *Hub[K, M]) leave(key K, f *feed[M], s *subscriber[M]) {
	h.mu.Lock()
	f.mu.Lock()
	f.subscribers.Remove(&s.link)
	last := f.subscribers.Empty() && h.feeds[key] == f
	f.mu.Unlock()
	if last {
		delete(h.feeds, key)
	}
	h.mu.Unlock()
	if last {
		_ = f.source.Close() // nobody is left to tell
	}
}

func (f *feed[M]) deliver(message M, toAll bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := range f.subscribers.All() {
		s.receive(message)
		if !toAll {
			f.subscribers.Remove(&s.link) // to the back of the rotation
			f.subscribers.Push(&s.link, s)
			return
		}
	}
}
