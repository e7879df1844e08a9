package eventbus

import (
	std "context"
	"errors"
	"fmt"
	"hash/maphash"

	"github.com/vertigo/vertigo/internal/core"
)

const maxAddressLength = 4096

var hashSeed = maphash.MakeSeed()

// target is an address without its types. It carries its hash, so that a send need not compute it.
type target struct {
	name string
	hash uint64
}

func newTarget(name string) target { return target{name, maphash.String(hashSeed, name)} }

func (t target) validate() error {
	switch {
	case t.name == "":
		return errors.New("the address is empty")
	case len(t.name) > maxAddressLength:
		return fmt.Errorf("the address is too long: %d bytes, and the limit is %d", len(t.name), maxAddressLength)
	}
	return nil
}

func (t target) refuse(cause error) error { return &Error{Address: t.name, Err: cause} }

// outgoing is a message on its way out of the sending call.
type outgoing struct {
	sendSettings
	from        *core.Context
	bus         *Bus
	to          target
	kind, reply bodyType // reply is nil unless it is a request
	body        any
	env         *envelope
}

// open checks the sender, applies the options and runs the outbound interceptors.
func (m *outgoing) open(ctx std.Context, how Way, opts []SendOption) error {
	from, err := core.From(ctx)
	if err != nil {
		return err
	}
	if err := from.Admits(ctx); err != nil {
		return interruption(from, err)
	}
	rt := from.Runtime()
	if rt.Closing() && from.Supervisor() == nil && core.Current() == nil {
		return errSenderGone // or outside code could keep the bus from ever falling quiet
	}
	m.from, m.bus = from, busService.Of(rt)
	if err := m.apply(opts); err != nil {
		return err
	}
	if chain := m.bus.outbound.List(); len(chain) > 0 {
		if err := m.to.validate(); err != nil {
			return err
		}
		m.headers, err = interceptGuarded(ctx, from, chain, Delivery{m.to.name, how, m.body, m.headers})
	}
	if len(m.headers) > 0 && how != Requested {
		m.env = &envelope{headers: m.headers, published: how == Published}
	}
	return err
}

func (t target) send(ctx std.Context, kind bodyType, body any, opts []SendOption) error {
	m := outgoing{to: t, kind: kind, body: body}
	err := m.open(ctx, Sent, opts)
	if err == nil {
		err = m.route()
	}
	if err != nil {
		return t.refuse(err)
	}
	return nil
}

// route gives the message to one consumer.
func (m *outgoing) route() error {
	if r := m.bus.routes.find(m.to); r != nil {
		return r.offer(m)
	}
	if err := m.to.validate(); err != nil {
		return err
	}
	return ErrNoHandlers
}

func (t target) publish(ctx std.Context, kind bodyType, body any, opts []SendOption) error {
	m := outgoing{to: t, kind: kind, body: body, env: plainPublished}
	if err := m.open(ctx, Published, opts); err != nil {
		return t.refuse(err)
	}
	if r := m.bus.routes.find(t); r != nil {
		return r.broadcast(&m)
	}
	if err := t.validate(); err != nil {
		return t.refuse(err)
	}
	return nil
}

// ask sends r. If it returns an error, r will not end in any other way.
func (t target) ask(ctx std.Context, r *request, kind, reply bodyType, body any, opts []SendOption) error {
	m := outgoing{to: t, kind: kind, reply: reply, body: body, env: &r.envelope}
	if err := m.open(ctx, Requested, opts); err != nil {
		return t.refuse(err)
	}
	if err := r.begin(ctx, site{m.bus, m.from, t.name}, &m.sendSettings); err != nil {
		return t.refuse(err)
	}
	if err := m.route(); err != nil {
		r.refuse(err)
	}
	return nil
}
