// Package shareddata has maps, counters and locks that verticles share by name.
//
// A [Map], a [Counter] and a [Lock] are plain values, as an address is: make them anywhere, and copy them freely.
// Each call finds the runtime through its context. The data lives in that runtime's store if it has one, and so is
// durable and common to all the nodes that use the store; otherwise, or with [Local], it lives in the runtime's
// memory. It outlives the verticle that made it. Maps, counters and locks each have their own set of names, of 1 to
// 256 bytes.
//
// Each call is linearizable, may be made from any goroutine, and suspends only the calling task.
package shareddata

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

const (
	maxKey   = 512
	maxValue = 512 << 10
	// maxWaiting is how many calls of one runtime may wait for one key, counter or lock.
	maxWaiting = 1 << 16
)

// The causes of errors that are particular to shared data. Test for them with errors.Is.
var (
	// ErrOutcomeUnknown means that a write may or may not have taken effect, because its context ended or the
	// runtime closed while it was being committed. After any other error it has not.
	ErrOutcomeUnknown = storeclient.ErrUnknown
	// ErrSchema means that a value does not fit the map's type, or that a record is damaged or of a newer release.
	ErrSchema = errors.New("the shared value cannot be read")
	// ErrReentrant means that a call was made by the function that holds the lock or the key that it needs.
	ErrReentrant = errors.New("the caller holds the lock or key already, and would wait for itself")
	// ErrBusy means that too many calls wait for one key, counter or lock, or that an update was too slow too often.
	ErrBusy = errors.New("the key, counter or lock is too busy")
)

func init() { packet.KeepIdentity(ErrOutcomeUnknown, ErrSchema, ErrReentrant, ErrBusy) }

var (
	errTooManyWaiting = fmt.Errorf("%w: %d calls are waiting for it", ErrBusy, maxWaiting)
	errNilFunc        = errors.New("the function is nil")
)

// Option is a setting of a map, a counter or a lock.
type Option func(*settings) error

type settings struct{ local bool }

// Local keeps the data in the runtime's memory even if there is a store. It is then neither durable nor seen by
// other nodes, and is much faster. It is separate from data of the same name without this option.
func Local() Option {
	return func(s *settings) error {
		s.local = true
		return nil
	}
}

// WriteOption is a setting of one write to a map. Without any, the entry never expires.
type WriteOption func(*lifetime) error

// lifetime is what a write's options say.
type lifetime struct {
	ttl  time.Duration
	keep bool
}

// TTL makes the entry expire d after the write. d must be positive.
func TTL(d time.Duration) WriteOption {
	return func(l *lifetime) error { return option.Positive("the TTL", &l.ttl, d) }
}

// KeepTTL leaves an existing entry to expire when it would have, if ever. Given with it, [TTL] is for a new entry only.
func KeepTTL() WriteOption {
	return func(l *lifetime) error {
		l.keep = true
		return nil
	}
}

func lifetimeOf(opts []WriteOption) (lifetime, error) {
	if len(opts) == 0 {
		return lifetime{}, nil // without the allocation below
	}
	l := new(lifetime)
	err := option.Apply(l, opts)
	return *l, err
}

// id tells a map, a counter or a lock from the others of its kind.
type id struct {
	name  string
	local bool
}

// handle is what maps, counters and locks have in common.
type handle struct {
	id
	err error // of its options
}

func newHandle(name string, opts []Option) handle {
	var s settings
	err := option.Apply(&s, opts)
	return handle{id{name, s.local}, err}
}

// begin checks a call, and returns the runtime's memory and, if the data lives there, its store.
func (h *handle) begin(ctx context.Context) (*memory, *stored, error) {
	if h.err != nil {
		return nil, nil, h.err
	}
	if len(h.name) == 0 || len(h.name) > storage.MaxName {
		return nil, nil, fmt.Errorf("a name must have 1 to %d bytes, not %d", storage.MaxName, len(h.name))
	}
	c, err := core.From(ctx)
	if err != nil {
		return nil, nil, err
	}
	rt := c.Runtime()
	rt.Yield()
	executor.ConsumeBudget()
	if err := c.Admits(ctx); err != nil {
		return nil, nil, err
	}
	if h.local || !storeclient.Has(rt) {
		return memories.Of(rt), nil, nil
	}
	s, err := storedOf(ctx, rt)
	return memories.Of(rt), s, err
}

// explain adds the name to an error, if there is one.
func (h *handle) explain(kind string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("shareddata: %s %.64q: %w", kind, h.name, err)
}
