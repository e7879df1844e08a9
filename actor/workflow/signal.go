package workflow

import (
	"cmp"
	std "context"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Signal is a value of type T that can be sent to a workflow's runs. It is a plain value.
type Signal[T any] struct {
	def  *definition
	name string
}

// NewSignal returns the workflow's signal with that name: text of 1 to 90 bytes.
func NewSignal[T, In, Out any](w Workflow[In, Out], name string) Signal[T] {
	return Signal[T]{w.definition(), name}
}

// check returns the reason, if any, why the signal cannot be used.
func (s Signal[T]) check() error {
	if s.def == nil {
		return errors.New("workflow: the Signal was not made by NewSignal")
	}
	return s.def.describe("", cmp.Or(s.def.err, naming.CheckName("a signal", s.name, maxName)))
}

// Send stores v for the run's next Wait, or for one that is waiting. A run that is missing or has ended gives
// [ErrNotFound], and one with 1,024 signals waiting gives eventbus.ErrFull. With an entity.ID it is safe to repeat.
//
// Given a turn, it commits with that turn. If there is no run for it then, it is a parked delivery of the workflow's kind.
func (s Signal[T]) Send(ctx std.Context, key string, v T, opts ...eventbus.SendOption) error {
	err := s.check()
	if err != nil {
		return err
	}
	return s.def.call(ctx, key, func(c *caller) error {
		value, err := encode(c.from.Runtime(), "signal", &v)
		if err == nil {
			err = value.storeShape(ctx, c.from.Runtime())
		}
		if err != nil {
			return err
		}
		return deliver(c, c.def.signal, &storev1.Mail{Signal: s.name, Value: value.value}, false, s.withOwnID(opts), checkOpen)
	})
}

// withOwnID keeps the IDs of different signals apart, which go through one method.
func (s Signal[T]) withOwnID(opts []eventbus.SendOption) []eventbus.SendOption {
	var given packet.Settings
	for _, opt := range opts {
		_ = given.Apply(packet.Option(opt)) // the call reports a bad one
	}
	if given.ID == "" {
		return opts
	}
	return append(slices.Clip(opts), entity.ID(hex.EncodeToString([]byte(records.Digest(s.name, given.ID)))))
}

var errOtherWorkflow = errors.New("workflow: the signal belongs to another workflow than this run's")

// Wait takes the run's oldest such signal, and waits for one if there is none. At the limit it gives
// eventbus.ErrTimeout. Among the run's steps it has the signal's name.
//
// A signal that cannot be read as a T parks the run, and is kept for a host that can read it. If the run is cancelled
// instead, Wait gives [ErrCancelled] once it is tried again.
func (s Signal[T]) Wait(r *Run, limit time.Duration) (T, error) {
	err := s.check()
	if err == nil && r.usable() && s.def.name != r.execution().host.def.name {
		err = errOtherWorkflow
	}
	if err != nil {
		var none T
		return none, err
	}
	return valueOf[T](r, &call{step: newStep(s.name, storev1.Step_SORT_WAIT), wait: limit})
}

// awaitCancellation is for a Wait whose signal cannot be read. It returns nil at once unless the run has been
// cancelled, since otherwise that Wait would park it again and again, and it could never end.
//
// The branch goes on at the cancellation's place in the journal, and so does the same on every replay. If the journal
// shows that other code has gone on from the Wait, the run is parked as changed.
func (r *Run) awaitCancellation(c *call) error {
	_ = r.enter() // the Run is this task's
	b, x := r.branch, r.execution()
	p := b.pass
	switch {
	case !x.isCancelled || r.inUndo:
		x.mu.Unlock()
		return nil
	case p.cancelled != nil:
		return r.refuseCancelled(c)
	}
	p.unreadable = append(p.unreadable, c)
	x.yield(b)
	return restoreError(p.cancelled)
}
