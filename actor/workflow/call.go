package workflow

import (
	"fmt"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Call has an entity take a turn exactly once, however long that has no host, and returns its reply. An
// *eventbus.Failure discards the turn and is returned. After any other error the turn is tried again, as that of any
// send is. The kind must be durable.
func Call[S, Q, R any](r *Run, name string, m entity.Method[S, Q, R], key string, body Q) (R, error) {
	var none R
	c, err := toEntity(name, storev1.Step_SORT_CALL, m, key, body)
	if err != nil {
		return none, err
	}
	c.misfit = codec.For[R]().Err()
	return valueOf[R](r, c)
}

// Send has an entity take a turn exactly once, and returns once that is stored. The kind must be durable.
func Send[S, Q, R any](r *Run, name string, m entity.Method[S, Q, R], key string, body Q) error {
	c, err := toEntity(name, storev1.Step_SORT_SEND, m, key, body)
	if err == nil {
		_, err = r.await(c)
	}
	return err
}

func toEntity[S, Q, R any](name string, sort storev1.Step_Sort, m entity.Method[S, Q, R], key string, body Q) (*call, error) {
	address, volatile, err := resident.Describe(m)
	if volatile {
		err = fmt.Errorf("%q is a method of a volatile kind, and a workflow can call only durable ones", address)
	}
	if err == nil {
		body, err = copyOf(&body) // it is sent later, and another branch may run first
	}
	if err != nil {
		return nil, fmt.Errorf("workflow: step %.*q: %w", maxStepName, name, err)
	}
	c := &call{step: newStep(name, sort)}
	c.setTarget(address, key)
	c.send = func(t *runTurn, id string, to *storev1.ReplyTo) error {
		if sort == storev1.Step_SORT_SEND {
			to = nil
		}
		inner := resident.TurnOf(t)
		inner.LinkNextSend(id, to)
		defer inner.LinkNextSend("", nil)
		return m.Send(t, key, body)
	}
	return c, nil
}

// Child starts a run of a workflow exactly once, and returns its result. If the key has a run of another starter's, it
// gives entity.ErrIDReused. A cancellation of this run cancels the child, and waits for it.
func Child[In, Out any](r *Run, name string, w Workflow[In, Out], key string, in In) (Out, error) {
	var none Out
	d := w.definition()
	err := d.describe(key, d.check(key))
	switch {
	case err != nil:
		return none, err
	case !r.usable():
		return none, errMisplaced
	}
	start, input, err := encodeStart(r.execution().host.rt, &in)
	if err != nil {
		return none, d.describe(key, err)
	}
	c := &call{step: newStep(name, storev1.Step_SORT_CHILD), misfit: codec.For[Out]().Err()}
	c.setTarget(d.name, key)
	c.send = func(t *runTurn, _ string, to *storev1.ReplyTo) error {
		storeShape(t, input)
		return d.start.Send(t, key, &storev1.RunStart{Input: start.GetInput(), Identity: start.GetIdentity(), Parent: to})
	}
	c.sendCancel = func(t *runTurn, to *storev1.ReplyTo) error {
		cancel := cancellation("its parent was cancelled")
		cancel.Token = to.GetToken()
		return d.cancel.Send(t, key, cancel)
	}
	return valueOf[Out](r, c)
}
