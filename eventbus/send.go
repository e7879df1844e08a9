package eventbus

import (
	std "context"
	"errors"
	"fmt"
	"hash/maphash"

	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/telemetry"
)

const maxAddressLength = 4096

var hashSeed = maphash.MakeSeed()

// key is an address's name. It carries its hash, so that a send need not compute it.
type key struct {
	name string
	hash uint64
}

// target is an address or topic where code is not generic.
type target struct {
	key
	types types
}

func newTarget(name string, types types) target {
	return target{key{name, maphash.String(hashSeed, name)}, types}
}

func (t *key) validate() error {
	switch {
	case t.name == "":
		return errors.New("the address is empty")
	case len(t.name) > maxAddressLength:
		return fmt.Errorf("the address is too long: %d bytes, and the limit is %d", len(t.name), maxAddressLength)
	}
	return nil
}

func (t *key) refuse(cause error) error { return &Error{Address: t.name, Err: cause} }

// outgoing is a message on its way out of the sending call.
type outgoing struct {
	sendSettings
	from        *core.Context
	bus         *Bus
	to          key
	kind, reply bodyType // reply is nil unless it is a request
	body        any
	env         *envelope
	encoded     packet.Encoded // the body, once another node has been chosen
	span        trace.Span     // of the sending call, if there is a tracer
	mayWait     bool           // the caller is the requester
	passedOver  bool           // a consumer was, because it cannot work now
	group       string         // of which one consumer is to get a publish
	fromRemote  bool
	place       uint64 // among the route's waiting sends, if it is offered under the route's mutex

	// Only a publish can fail in part.
	delivered bool  // some consumer or node has it
	missed    error // why a copy became a dead letter, which is not counted as a refusal too
}

// open checks the sender, applies the options and runs the outbound interceptors.
func (m *outgoing) open(ctx std.Context, how Way, opts []SendOption) error {
	var err error
	c, _ := ctx.(*context.Context) // as it usually is, which saves the search
	from := (*core.Context)(c)
	if from == nil {
		if from, err = core.From(ctx); err != nil {
			return err
		}
	}
	rt := from.Runtime()
	m.from, m.bus = from, busService.Of(rt)
	if err := from.Admits(ctx); err != nil {
		return interruption(from, err)
	}
	if rt.Closing() && from.Supervisor() == nil && core.Current() == nil {
		return errSenderGone // or outside code could keep the bus from ever falling quiet
	}
	if err := m.apply(opts); err != nil {
		return err
	}
	if w := rt.Flows.Window(); w != nil && m.to.validate() == nil {
		w.Count(from.Group().Name, m.to.name, "")
	}
	if m.bus.tracer != nil || ctx != from.Public() && telemetry.InTrace(ctx) {
		m.beginTrace(ctx, how)
	}
	if chain := m.bus.outbound.List(); len(chain) > 0 {
		if err := m.to.validate(); err != nil {
			return err
		}
		m.headers, err = interceptGuarded(ctx, from, chain, Delivery{m.to.name, how, m.body, m.headers}, m.abort)
	}
	if len(m.headers) > 0 && how != Requested {
		m.env = &envelope{headers: m.headers, published: how == Published}
	}
	return err
}

// close ends the sending call. It is given the cause of a refusal, or nil.
func (m *outgoing) close(cause error) error {
	if m.span != nil {
		telemetry.End(m.span, errorType(cause), cause)
	}
	if cause == nil {
		return nil
	}
	if m.bus != nil && m.missed == nil {
		m.bus.countRefusal(m.to.name)
	}
	return &Error{Address: m.to.name, Delivered: m.delivered, Err: cause}
}

// abort counts the message as refused when runtime.Goexit ends the sending call.
func (m *outgoing) abort(cause error) {
	if m.mayWait { // it is a request that has begun, whose timeout and span end with it
		m.env.request.refuse(cause)
		return
	}
	_ = m.close(cause) // the caller is gone
}

// send goes in a straight line in the usual case: an open context, no options, interceptors or tracer, and one
// consumer, of the same body type and with room.
func (t *target) send(ctx std.Context, body any, opts []SendOption) error {
	c, _ := ctx.(*context.Context)
	if from := (*core.Context)(c); from != nil && from.Open() && len(opts) == 0 {
		if b := busService.Peek(from.Runtime()); b != nil && b.outbound.Empty() && b.tracer == nil {
			if r := b.routes.lookUp(&t.key); r != nil {
				if to := r.sole.Load(); to != nil && to.types.body == t.types.body && to.reserve() {
					if w := b.rt.Flows.Window(); w != nil {
						w.Count(from.Group().Name, t.name, "")
					}
					to.port.Send(body, nil)
					return nil
				}
			}
		}
	}
	return t.sendSlow(ctx, body, opts)
}

func (t *target) sendSlow(ctx std.Context, body any, opts []SendOption) error {
	m := outgoing{to: t.key, kind: t.types.body, body: body}
	err := m.open(ctx, Sent, opts)
	if err == nil {
		err = m.route()
	}
	return m.close(err)
}

// route gives the message to one consumer.
func (m *outgoing) route() error {
	if r := m.bus.routes.find(&m.to); r != nil {
		return r.offer(m)
	}
	if err := m.to.validate(); err != nil {
		return err
	}
	return ErrNoHandlers
}

// ask sends r. If it returns an error, r will not end in any other way.
func (t *target) ask(ctx std.Context, r *request, body any, opts []SendOption) error {
	m := outgoing{to: t.key, kind: t.types.body, reply: t.types.reply, body: body, env: &r.envelope}
	if err := m.open(ctx, Requested, opts); err != nil {
		return m.close(err)
	}
	r.replyType, r.span, r.measured = m.reply, m.span, m.span != nil || m.bus.metrics != nil
	if err := r.begin(ctx, endpoint{m.bus, m.from, t.name}, &m.sendSettings); err != nil {
		return m.close(err)
	}
	m.mayWait = true
	if to := m.bus.routes.soleReceiver(&t.key); to != nil && to.types == t.types && !to.port.WaitsForCaller() && to.reserve() {
		r.race.State.Or(queued)
		to.port.Send(body, m.env)
	} else if err := m.route(); err != nil { // r has begun, and so may have ended before it is refused
		m.bus.undeliverable(t.name, held{body, m.env}, err)
	}
	return nil
}
