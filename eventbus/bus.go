package eventbus

import (
	std "context"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// Bus is a runtime's event bus. Messages go through an Address or a Topic; the Bus itself has what
// concerns them all. Its methods may be called from any goroutine.
type Bus struct {
	rt                *core.Runtime
	tracer            *telemetry.Tracer // nil without a provider, as is metrics
	metrics           *telemetry.Metrics
	routes            table
	remote            remoteSide
	inbound, outbound container.Hooks[Interceptor]
}

var busService = core.NewService(func(rt *core.Runtime) *Bus {
	b := &Bus{rt: rt, tracer: telemetry.TracerOf(rt), metrics: telemetry.MetricsOf(rt)}
	if b.metrics != nil {
		b.routes.retired.pinned = b.metrics.Names
	}
	rt.Collectors.Add(b.routes.collect)
	b.remote = remoteSide{bus: b, pending: map[uint64]pendingRequest{}, blocked: map[*route]bool{}, relayed: map[relayKey]*request{}}
	b.routes.cluster = rt.Cluster
	b.routes.stalls = &rt.Stalls
	b.routes.resize(minBuckets)
	rt.Own((*ownedBus)(b))
	return b
})

// From returns the bus of the runtime that ctx derives from. It panics if there is none.
func From(ctx std.Context) *Bus {
	owner, err := core.From(ctx)
	if err != nil {
		panic(err)
	}
	return busService.Of(owner.Runtime())
}

// DeadLetter is a message that was accepted and then could not be handled.
type DeadLetter struct {
	// Address is where the message was going, or the PID's id for a message to a PID.
	Address string
	// Body is a []byte for what came from another node and was not decoded. It is nil for a request that
	// another node refused after its requester had given up.
	Body any
	// Reply is set for a reply that came after its requester had given up.
	Reply bool
	// Reason wraps one of this package's errors, or is an interceptor's error or the panic that the message caused.
	Reason error
}

// OnDeadLetter adds a hook for dead letters. Whichever goroutine finds one waits for it, so it must be safe
// for concurrent use and must not block or wait. With no hook, dead letters are logged, one a second at most.
// So is one that a hook makes while it deals with another of the same address.
func (b *Bus) OnDeadLetter(hook func(DeadLetter)) (remove func()) {
	if hook == nil {
		panic("eventbus: the dead-letter hook is nil")
	}
	return b.rt.DeadLetters.Hooks.Add(func(letter core.DeadLetter) { hook(DeadLetter(letter)) })
}

// DeadLetters returns how many dead letters there have been.
func (b *Bus) DeadLetters() uint64 { return b.rt.DeadLetters.Log.Total() }

func (b *Bus) deadLetter(address string, body any, reason error) {
	b.routes.count(address, func(c *addressCounters) { c.dead++ })
	b.rt.DeadLetters.Add(core.DeadLetter{Address: address, Body: body, Reason: reason})
}

func (b *Bus) lateReply(address string, body any, reason error) {
	b.routes.count(address, func(c *addressCounters) { c.dead++ })
	b.rt.DeadLetters.Add(core.DeadLetter{Address: address, Body: body, Reply: true, Reason: reason})
}

func (b *Bus) countRefusal(address string) {
	b.routes.count(address, func(c *addressCounters) { c.refused++ })
}

// undeliverable refuses an accepted message to its requester, or else makes it a dead letter.
func (b *Bus) undeliverable(address string, m held, reason error) {
	if m.env != nil {
		m.env.credit.giveBack()
	}
	if r := m.env.asking(); r == nil || !r.refuse(reason) {
		b.deadLetter(address, m.body, reason)
	}
}
