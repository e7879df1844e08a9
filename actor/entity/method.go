package entity

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/executor"
)

// Method is one thing that a kind's entities can be asked, with a body of type Q and a reply of type R. It is a plain
// value. Its calls need a context that derives from a *vertigo.Context, from Runtime.Bind or from a [Turn], and may
// be made from any goroutine. A key is 1 to 512 bytes of any value.
type Method[S, Q, R any] struct {
	to    *target
	body  *codec.Codec[Q]
	reply *codec.Codec[R]
}

// target is a method where code is not generic. It never changes.
type target struct {
	kind    kindID
	method  string
	address string // for errors
	err     error  // why it cannot be used, or nil

	// NewMethod sets these.
	body       *codec.Type
	encodeBody func(any) (value, error)
}

func newTarget(kind kindID, method string) *target {
	return &target{kind: kind, method: method, address: kind.name + "." + method, err: cmp.Or(checkName("a kind", kind.name), checkName("a method", method))}
}

// noTarget is that of the zero Method.
var noTarget = &target{err: errors.New("the method was not made by NewMethod")}

func (t *target) fail(delivered bool, cause error) error {
	if cause == nil {
		return nil
	}
	return &eventbus.Error{Address: t.address, Delivered: delivered, Err: cause}
}

// NewMethod returns the kind's method with that name: text of 1 to 100 bytes, which stored messages refer to.
func NewMethod[Q, R, S any](kind Kind[S], name string) Method[S, Q, R] {
	m := Method[S, Q, R]{newTarget(kind.id, name), codec.For[Q](), codec.For[R]()}
	m.to.body = m.body.Type
	m.to.encodeBody = func(given any) (value, error) {
		body, _ := given.(Q) // it fails only for a nil interface
		return pack(m.body, "body", body, true)
	}
	return m
}

// Name returns the names of the kind and the method with a dot between, such as "wallet.deposit", as errors give them.
func (m Method[S, Q, R]) Name() string { return m.target().address }

func (m Method[S, Q, R]) target() *target { return cmp.Or(m.to, noTarget) }

// handler is a user's function where code is not generic.
type handler struct {
	view    bool
	body    *codec.Type
	history codec.History // of its body; nil for a volatile kind
	// run gives a turn its state, which is a *S, and returns the one that the turn ends with.
	run func(t *turn, state any) (any, error)
}

// Handle returns the option by which a host serves the method. Each call of fn is a turn: a task of the host, and
// the only one for its key until it returns, whatever it waits for. If it returns an error or panics, its changes
// to the state, its reminders and its sends are discarded. So a refusal that must be stored goes in the reply.
func (m Method[S, Q, R]) Handle(fn func(*Turn[S], Q) (R, error)) Option { return m.serve(fn, false) }

// View is Handle for a function that changes nothing. It cannot send, remind, forget or delete. What it does to
// a durable state is discarded, and fails a test under package actortest.
func (m Method[S, Q, R]) View(fn func(*Turn[S], Q) (R, error)) Option { return m.serve(fn, true) }

func (m Method[S, Q, R]) serve(fn func(*Turn[S], Q) (R, error), view bool) Option {
	to := m.target()
	return func(s *settings) error {
		_, sameState := s.state.(*stateOf[S])
		switch {
		case to.err != nil:
			return to.err
		case to.kind != s.id || !sameState:
			return fmt.Errorf("the method %q is another kind's", to.address)
		case fn == nil:
			return fmt.Errorf("the handler of %q is nil", to.method)
		case s.handlers[to.method] != nil:
			return fmt.Errorf("the method %q has two handlers", to.method)
		case !s.id.volatile && cmp.Or(m.body.Err(), m.reply.Err()) != nil:
			return fmt.Errorf("%w: the method %q: %w", eventbus.ErrType, to.method, cmp.Or(m.body.Err(), m.reply.Err()))
		}
		h := &handler{view: view, body: m.body.Type}
		h.run = func(t *turn, state any) (any, error) { return m.run(fn, h, t, state.(*S)) }
		s.handlers[to.method] = h
		return nil
	}
}

func (m Method[S, Q, R]) run(fn func(*Turn[S], Q) (R, error), h *handler, t *turn, state *S) (*S, error) {
	c := t.call
	body, err := unpackBody(m.body, &c.body, h.history)
	if err != nil && c.isStored() && errors.Is(err, eventbus.ErrType) {
		return state, fmt.Errorf("%w: %w", ErrSchema, err)
	}
	if err == nil {
		err = t.begin(h)
	}
	if err != nil {
		return state, err
	}
	given := new(struct { // as one allocation
		Turn[S]
		context turnContext
	})
	given.Context, given.Key, given.State = t.enter(&given.context), c.key, state
	var reply R
	if len(t.host.interceptors) == 0 {
		reply, err = fn(&given.Turn, body)
	} else {
		reply, err = callIntercepted(t, fn, &given.Turn, body)
	}
	if given.State == nil {
		return state, errors.New("the handler set the turn's State to nil; to remove it, call Delete")
	}
	if err == nil && (c.op == opRequest || c.id != "" || c.op == opDeliver && c.stored.replyTo != nil) {
		t.reply, err = pack(m.reply, "reply", reply, c.body.encoding != 0)
	}
	return given.State, err
}

// callIntercepted is apart from run so that, with no interceptor, the body and the reply stay on the stack.
func callIntercepted[S, Q, R any](t *turn, fn func(*Turn[S], Q) (R, error), given *Turn[S], body Q) (none R, _ error) {
	var reply R
	err := t.call.intercept(given, t.host.interceptors, func() (err error) {
		reply, err = fn(given, body)
		return err
	})
	if err != nil {
		return none, err
	}
	return reply, nil
}

// Request has the entity take a turn, and waits for the reply, until the timeout or the end of ctx. In a task it
// suspends only that task. Requests from one sender to one key begin in order. The reply, or the handler's error,
// comes once all that the turn could see is durable.
//
// A turn that has begun goes on even if its requester gives up. The error's Delivered is then true, and to try
// again is safe only with an [ID]. Made in a turn, a request first waits as [Turn.Sync] does, and is not undone
// with that turn.
func (m Method[S, Q, R]) Request(ctx std.Context, key string, body Q, opts ...eventbus.SendOption) (R, error) {
	c := spareCalls.Get().(*call)
	if err := m.ask(ctx, c, key, body, opts); err != nil {
		executor.ConsumeBudget()
		return *new(R), err
	}
	if c.await(ctx) {
		defer c.recycle()
	}
	return m.replyTo(c)
}

// RequestAsync is Request without the wait for the reply. The future belongs to the context that ctx derives from.
// A turn's context ends with the turn, so a turn awaits what it has asked for.
func (m Method[S, Q, R]) RequestAsync(ctx std.Context, key string, body Q, opts ...eventbus.SendOption) *future.Future[R] {
	owner := context.FromContext(ctx)
	promise := future.NewPromise[R](owner)
	c := &call{op: opRequest}
	if err := m.fill(ctx, c, key, body, opts); err != nil { // first, since a closed owner runs no Then
		promise.Fail(c.to.fail(false, err))
		return promise.Future()
	}
	c.async = &async{then: func() {
		if reply, err := m.replyTo(c); err != nil {
			promise.Fail(err)
		} else {
			promise.Complete(reply)
		}
	}}
	result := promise.Future()
	if !m.target().kind.volatile { // the reply's unmarshaller is users' code, which would hold up the store's notifier
		ended, decode, decoded := future.NewPromise[struct{}](owner), c.async.then, result
		result = future.Then(ended.Future(), func(struct{}) *future.Future[R] { decode(); return decoded })
		c.async.then = func() { ended.Complete(struct{}{}) }
	}
	if err := c.ask(ctx); err != nil {
		c.err = c.to.fail(false, err)
		c.async.then()
	}
	return result
}

// ask makes the request c. If it returns an error, c will not end in any other way.
func (m Method[S, Q, R]) ask(ctx std.Context, c *call, key string, body Q, opts []eventbus.SendOption) error {
	err := m.fill(ctx, c, key, body, opts)
	if err == nil {
		err = c.ask(ctx)
	}
	return c.to.fail(false, err)
}

func (m Method[S, Q, R]) fill(ctx std.Context, c *call, key string, body Q, opts []eventbus.SendOption) error {
	err := c.open(ctx, m.target(), key, opts)
	if err == nil {
		// Repeats of an ID may come from any node, and their bodies must compare equal.
		travels := c.id != "" && c.from.Runtime().Cluster != nil && m.body.Err() == nil && m.reply.Err() == nil
		c.body, err = pack(m.body, "body", body, !c.to.kind.volatile || travels)
	}
	if err == nil && c.from.Runtime().TestScheduler != nil {
		err = c.from.Runtime().TestScheduler.EntityCall([...]string{opRequest: "requests", opSend: "sends"}[c.op], c.traceName(), c.body.traceBody())
	}
	return err
}

func (m Method[S, Q, R]) replyTo(c *call) (R, error) {
	if c.err != nil {
		return *new(R), c.err
	}
	reply, err := unpackReply(m.reply, &c.reply)
	return reply, c.to.fail(true, err)
}

// Send has the entity take a turn later, exactly once, even if the process dies first or the kind has no host yet.
// Sends from one sender to one key take effect in order. Given a turn, or a context derived from one, the send is
// committed with that turn or not at all. From anywhere else it returns once it is stored.
//
// If the receiver's turn fails it is tried again, with pauses that grow to a minute, and holds up only its sender's
// later sends to that key. If it panics, returns an [*eventbus.Failure], wrapped or not, or thrice runs out of
// time, the send is parked and those go on. [Kind.Stuck] lists both. An entity with about 65,536 sends in its inbox refuses more with eventbus.ErrFull.
//
// A send to a volatile kind is only queued, once its turn has committed if it has one.
func (m Method[S, Q, R]) Send(ctx std.Context, key string, body Q, opts ...eventbus.SendOption) error {
	c := &call{op: opSend}
	if err := m.fill(ctx, c, key, body, opts); err != nil {
		return c.to.fail(false, err)
	}
	return c.send(ctx)
}

// Remind has the entity of t take a turn of this method at or after a time, exactly once, even if the process
// has been restarted. It replaces the entity's reminder of that name, which is 1 to 200 bytes. An entity may have
// 1,000 reminders. One is removed as its turn begins, so that the turn can set it again. If that turn fails it is
// tried again, or parked, as a send is.
func (m Method[S, Q, R]) Remind(t *Turn[S], name string, at time.Time, body Q) error {
	to := m.target()
	if to.err != nil {
		return to.fail(false, to.err)
	}
	packed, err := pack(m.body, "body", body, !to.kind.volatile)
	if err == nil {
		err = t.inner().remind(to, name, timing{at: at}, packed)
	}
	return to.fail(false, err)
}
