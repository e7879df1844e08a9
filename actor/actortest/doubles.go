package actortest

import (
	"context"
	"sync"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/executor"
)

// Recorder keeps the messages of a topic.
type Recorder[T any] struct {
	inbox inbox[eventbus.Event[T], T]
}

// Record consumes a topic in place of a collaborator.
func Record[T any](k *Kit, topic eventbus.Topic[T]) *Recorder[T] {
	k.t.Helper()
	r := &Recorder[T]{}
	r.inbox.kit, r.inbox.address = k, topic.Name()
	k.addConsumer("a recorder", func(ctx *vertigo.Context) (*eventbus.Consumer, error) { return topic.Consume(ctx, r.inbox.add) })
	return r
}

// Next returns the oldest message that it has not returned yet. It waits for one, and time passes meanwhile.
func (r *Recorder[T]) Next() eventbus.Event[T] {
	r.inbox.kit.t.Helper()
	return r.inbox.next()
}

// Bodies settles and returns the bodies of all the messages so far.
func (r *Recorder[T]) Bodies() []T { return r.inbox.bodies() }

// Probe keeps the messages of an address, for the test to answer, fail or leave in silence.
type Probe[Q, R any] struct {
	inbox inbox[eventbus.Message[Q, R], Q]
}

// NewProbe consumes an address in place of a collaborator.
func NewProbe[Q, R any](k *Kit, address eventbus.Address[Q, R]) *Probe[Q, R] {
	k.t.Helper()
	p := &Probe[Q, R]{}
	p.inbox.kit, p.inbox.address = k, address.Name()
	k.addConsumer("a probe", func(ctx *vertigo.Context) (*eventbus.Consumer, error) { return address.Consume(ctx, p.inbox.add) })
	return p
}

// Next returns the oldest message that it has not returned yet. It waits for one, and time passes meanwhile.
func (p *Probe[Q, R]) Next() eventbus.Message[Q, R] {
	p.inbox.kit.t.Helper()
	return p.inbox.next()
}

// Bodies settles and returns the bodies of all the messages so far.
func (p *Probe[Q, R]) Bodies() []Q { return p.inbox.bodies() }

// Stub answers an address with handler, in place of a collaborator. The handler runs as a task of a
// context of its own, and may wait but not block. Stubs, probes and recorders outlive every verticle's Stop,
// and every Reboot.
func Stub[Q, R any](k *Kit, address eventbus.Address[Q, R], handler func(context.Context, Q) (R, error)) {
	k.t.Helper()
	k.addConsumer("a stub", func(ctx *vertigo.Context) (*eventbus.Consumer, error) { return address.Handle(ctx, handler) })
}

// double is a recorder, a probe or a stub, as each new runtime needs it.
type double struct {
	name  string
	serve func(*vertigo.Context) error
}

func (k *Kit) addConsumer(name string, consume func(*vertigo.Context) (*eventbus.Consumer, error)) {
	k.t.Helper()
	k.addDouble(double{name, func(ctx *vertigo.Context) error {
		_, err := consume(ctx)
		return err
	}})
}

func (k *Kit) addDouble(d double) {
	k.t.Helper()
	k.connect(d)
	k.locked(func() { k.doubles = append(k.doubles, d) })
}

func (k *Kit) connect(d double) {
	k.t.Helper()
	ctx := k.Runtime().NewContext()
	ctx.Put(nameKey{}, d.name)
	if err := d.serve(ctx); err != nil {
		k.t.Fatalf("actortest: %v", err)
	}
}

type inbox[M interface{ Body() B }, B any] struct {
	kit     *Kit
	address string

	mu       sync.Mutex
	messages []M
	taken    int
	waiters  executor.WaitList[struct{}]
}

func (in *inbox[M, B]) add(m M) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.messages = append(in.messages, m)
	in.waiters.WakeAll()
}

func (in *inbox[M, B]) next() M {
	k := in.kit
	k.t.Helper()
	k.locked(func() { k.trace.asked[goid.Get()] = in.address })
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.taken == len(in.messages) {
		if in.waiters.Wait(k.Context(), &in.mu, struct{}{}) != nil {
			k.t.Fatalf("actortest: no further message came to %q before the runtime closed", in.address)
		}
	}
	in.taken++
	return in.messages[in.taken-1]
}

func (in *inbox[M, B]) bodies() []B {
	in.kit.settleIfTesting()
	in.mu.Lock()
	defer in.mu.Unlock()
	var bodies []B
	for _, m := range in.messages {
		bodies = append(bodies, m.Body())
	}
	return bodies
}
