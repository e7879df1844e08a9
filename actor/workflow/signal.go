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

// Send stores v for the run's next Wait, or for one that is waiting. A run that is missing or has ended gives
// [ErrNotFound], and one with 1,024 signals waiting gives eventbus.ErrFull. With an entity.ID it is safe to repeat.
//
// Given a turn, it commits with that turn. If there is no run for it then, it is a parked delivery of the workflow's kind.
func (s Signal[T]) Send(ctx std.Context, key string, v T, opts ...eventbus.SendOption) error {
	return cmp.Or(s.def, undefined).call(ctx, key, func(c *caller) error {
		value, err := encode(c.from.Runtime(), "signal", &v)
		err = cmp.Or(checkName("signal", s.name), err)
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

var errOtherWorkflow = errors.New("workflow: the signal is not one of this run's workflow")

// Wait takes the run's oldest such signal, and waits for one if there is none. At the limit it gives
// eventbus.ErrTimeout. Among the run's steps it has the signal's name.
func (s Signal[T]) Wait(r *Run, limit time.Duration) (none T, _ error) {
	if r.usable() && (s.def == nil || s.def.name != r.execution().host.def.name) {
		return none, errOtherWorkflow
	}
	return valueOf[T](r, &call{step: newStep(s.name, storev1.Step_SORT_WAIT), wait: limit})
}
