package eventbus

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"sync"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Consumer is a handler registered on an address. It ends with the instance that registered it.
// Its methods may be called from any goroutine, and from the handler itself.
type Consumer struct {
	endpoint
	handler      handler
	returnsReply bool
	maxInFlight  int
	link         container.Link[core.Resource]

	mu       sync.Mutex
	receiver *receiver // nil once it is closed or left to the next life
}

// handoverKey is what a new life's consumer must match to inherit a backlog.
type handoverKey struct {
	address  string
	types    types
	noRemote bool
	group    string
}

func (c *Consumer) register(ctx *context.Context, to target, opts []ConsumeOption) (*Consumer, error) {
	settings, err := consumeSettingsOf(opts)
	switch {
	case ctx == nil:
		err = core.ErrNilContext
	case c.handler == nil:
		err = errors.New("the handler is nil")
	}
	if err = cmp.Or(err, to.validate()); err != nil {
		return nil, to.refuse(err)
	}
	owner := (*core.Context)(ctx)
	c.endpoint, c.maxInFlight = endpoint{busService.Of(owner.Runtime()), owner, to.name}, settings.maxInFlight
	if err = c.enter(to, settings); err == nil && c.bus.rt.Cluster != nil && !settings.noRemote {
		c.bus.checkTravel(to.types)
		if err = c.bus.rt.Cluster.AwaitAnnounced(owner.Public()); err != nil {
			err = fmt.Errorf("not every node has confirmed the consumer: %w", interruption(owner, err))
			_ = c.Close() // it never fails
		}
	}
	if err != nil {
		return nil, to.refuse(err)
	}
	return c, nil
}

func (c *Consumer) enter(to target, settings consumeSettings) error {
	owner := c.owner
	// The lock keeps the owner's phases waiting until the consumer is whole.
	c.mu.Lock()
	defer c.mu.Unlock()
	if !owner.Attach(&c.link, (*ownedConsumer)(c), core.Crash|core.Cancel) {
		return errSenderGone
	}
	if c.inherit(to.types, settings) {
		return nil
	}
	r := &receiver{types: to.types, group: owner.Group(), noRemote: settings.noRemote, bus: c.bus}
	if settings.group != "" {
		r.publishGroup = new(settings.group)
	}
	owner.OpenPort(&r.port, r, executor.Message|executor.Overlapping)
	r.serve(c, settings)
	if err := c.bus.routes.join(&to.key, r); err != nil {
		owner.Detach(&c.link)
		return err
	}
	c.receiver = r
	return nil
}

// inherit takes over the receiver that the instance's last life left on this address, if there is one.
func (c *Consumer) inherit(types types, settings consumeSettings) bool {
	instance := c.owner.Supervisor()
	if instance == nil {
		return false
	}
	left, ok := instance.Handover().Claim(handoverKey{c.address, types, settings.noRemote, settings.group}).(*receiver)
	if ok {
		c.receiver = left
		c.bus.routes.setCapacity(left, settings.capacity)
		left.serve(c, settings)
		left.port.Release(c.owner.Owner())
		left.route.retryWaitingSends()
	}
	return ok
}

func (r *receiver) serve(c *Consumer, settings consumeSettings) {
	r.consumer.Store(c)
	r.capacity.Store(uint64(settings.capacity))
	r.allowed.Store(0)
	r.change(func(f *flowControl) { f.maxInFlight, f.paused, f.orphaned = settings.maxInFlight, false, false })
}

// Discard fails the backlog that no new life has claimed.
func (r *receiver) Discard(next *core.Context) {
	r.close()
	r.port.Release(next.Owner())
}

// Address returns the name that the consumer is registered on.
func (c *Consumer) Address() string { return c.address }

// Pause holds messages back, up to the consumer's capacity. It stays in the rotation until it is full.
func (c *Consumer) Pause() { c.change(func(f *flowControl) { f.paused = true }) }

// Resume hands over the messages held back, in order and ahead of newer ones.
func (c *Consumer) Resume() { c.change(func(f *flowControl) { f.paused = false }) }

func (c *Consumer) change(edit func(*flowControl)) {
	if r := c.current(); r != nil {
		r.change(edit)
	}
}

func (c *Consumer) current() *receiver {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.receiver
}

func (c *Consumer) take() *receiver {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.receiver
	c.receiver = nil
	c.owner.Detach(&c.link)
	return r
}

// Close takes the consumer out of routing at once. A handler that has begun finishes; of the messages that
// wait, requests fail with ErrGone and the rest are dead letters. Closing again does nothing.
func (c *Consumer) Close() error {
	if r := c.take(); r != nil {
		r.close()
	}
	return nil
}

// ownedConsumer keeps the runtime's callbacks out of Consumer's methods.
type ownedConsumer Consumer

func (o *ownedConsumer) OnPhase(phase core.Phase, req *stopping.Request) {
	c := (*Consumer)(o)
	r := c.current()
	if r == nil {
		return
	}
	switch phase {
	case core.Unroute:
		c.bus.routes.leave(r)
		r.change(func(f *flowControl) { f.leaving = true })
	case core.Flush, core.Finish:
		if req.Overruns(func(ctx std.Context) error { return r.flush(ctx, false) }) {
			req.Stuck(c.owner, fmt.Sprintf("the consumer of %.200q", c.address))
		}
	case core.Crash:
		if c.take() != nil {
			r.port.Hold()
			r.change(func(f *flowControl) { f.orphaned = true })
			c.owner.Supervisor().Handover().Put(handoverKey{c.address, r.types, r.noRemote, r.groupName()}, r)
		}
	case core.Cancel:
		_ = c.Close() // it never fails
	default:
	}
}
