package entity

import (
	std "context"
	"errors"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/store/records"
)

// The methods that every host has, as interceptors and errors name them. They are apart from users' methods of the same
// names. The first four are calls of opRead, and the others of opBuiltin.
const (
	getMethod     = "Get"
	watchMethod   = "Watch"
	listMethod    = "List"
	showMethod    = "Show"
	purgeMethod   = "Purge"
	replaceMethod = "Replace"
)

// builtinOnWire is their method between nodes. Only a node of release 3dac072 looks at it, and names it as it refuses the call.
const builtinOnWire = "such as Get or Purge, until its node is upgraded"

// builtinTarget returns the operation and the target of one of those methods.
func builtinTarget(kind kindID, method string) (operation, *target) {
	switch method {
	case getMethod, watchMethod, listMethod, showMethod:
		return opRead, readTarget(kind, method)
	case purgeMethod, replaceMethod:
		return opBuiltin, newTarget(kind, method)
	}
	to := newTarget(kind, method)
	to.err = errors.New("the owner's node has an older release, which lacks the operation")
	return opBuiltin, to
}

// requestBuiltin makes a call of opBuiltin, and waits for its turn.
func requestBuiltin(ctx std.Context, to *target, key string, body []byte) error {
	c := &call{op: opBuiltin, body: value{data: body, encoding: codec.Protobuf}}
	return c.request(ctx, to, key)
}

// handleBuiltin runs fn as the turn's handler would run, within the host's interceptors.
func (t *turn) handleBuiltin(h *handler, fn func(std.Context) error) error {
	h.run = func(t *turn, _ any) (any, error) {
		if err := t.begin(h); err != nil {
			return nil, err
		}
		ctx := t.enter(new(turnContext))
		return nil, t.call.intercept(ctx, t.host.interceptors, func() error { return fn(ctx) })
	}
	_, err := t.handle(h, nil)
	return err
}

// runBuiltin is run for a call of opBuiltin. Both methods may overwrite a record that is damaged.
func (d *durableState) runBuiltin(t *turn) error {
	c := t.call
	switch {
	case c.to.method == purgeMethod && len(c.body.data) > 0:
		return nil // it has waited for the last step
	case errors.Is(d.err, records.ErrNewer):
		return d.err
	case t.host.residents != nil:
		return errors.New("the entity is a workflow's run, which only that workflow may change")
	case c.to.method == purgeMethod:
		return t.handleBuiltin(new(handler), func(ctx std.Context) error { return d.beginPurge(ctx, t) })
	}
	return t.handleBuiltin(new(handler), func(ctx std.Context) error { return d.replace(ctx, t) })
}

// overwrite prepares for a state that takes the place of the last, which may be unreadable. next is nil for none.
func (d *durableState) overwrite(ctx std.Context, t *turn, next *encodedState) error {
	if d.err != nil {
		if err := t.removeLostReminders(ctx); err != nil {
			return err
		}
	}
	if len(t.host.indexes) == 0 {
		return nil
	}
	last, err := t.host.state.adopt(d.record.State)
	if err != nil && !errors.Is(err, ErrSchema) {
		return err
	}
	isLost := err != nil || d.err != nil
	if isLost {
		last = new(encodedState)
	}
	err = d.places.find(t.host, last, next)
	d.places.isLost = isLost
	return err
}
