package core

import (
	"context"
	"slices"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Phase is a step in a stop. Phases are bits, so that several can be asked about at once.
type Phase uint32

// The phases, in the order of an orderly stop. Those marked "at once" run on any goroutine, are given no
// stop request, and must not wait.
const (
	// EndIntake stops background work and accepting, and ticks that nothing needs, at once.
	EndIntake Phase = 1 << iota
	// JoinIntake waits for what EndIntake stopped.
	JoinIntake
	// Flush waits for the messages accepted so far. For a runtime, it waits for the bus to fall quiet.
	Flush
	// Children undeploys the child deployments.
	Children
	// Unroute takes consumers out of routing, at once.
	Unroute
	// Finish waits for the messages that consumers still hold.
	Finish
	// EndTicks stops periodic timers, at once.
	EndTicks
	// Crash, at once and only after a failure, leaves what the next life may claim in the handover.
	Crash
	// Cancel ends whatever is still going on, at once.
	Cancel
	// Release runs close hooks, newest first.
	Release
	// Abandon fails, at once, whatever nobody is left to finish.
	Abandon
)

// Resource is something that a context or runtime owns.
type Resource interface {
	// OnPhase does the resource's part in a phase. It reports to req what it gave up waiting for.
	OnPhase(phase Phase, req *stopping.Request)
}

// CleanUp is a Resource whose part in a stop is user code, for which earlier steps must leave time.
type CleanUp interface {
	Resource
	IsCleanUp()
}

// Reached reports whether any of the phases has begun.
func (c *Context) Reached(phases Phase) bool { return Phase(c.reached.Load())&phases != 0 }

// Open reports whether no phase has begun.
func (c *Context) Open() bool { return c.reached.Load() == 0 }

// Attach makes r a resource of c, with link as its place, unless any of the phases has begun.
func (c *Context) Attach(link *container.Link[Resource], r Resource, unless Phase) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.Reached(unless) {
		return false
	}
	c.resources.Push(link, r)
	return true
}

// Detach undoes Attach and reports whether the resource was attached.
func (c *Context) Detach(link *container.Link[Resource]) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resources.Remove(link)
}

// Resources returns what the context owns, oldest first.
func (c *Context) Resources() []Resource {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(c.resources.All())
}

// EnterPhase takes every resource through a phase. A resource may be taken through one phase more than once.
func (c *Context) EnterPhase(phase Phase, req *stopping.Request) {
	var few [4]Resource
	c.mu.Lock()
	if phase == Cancel {
		c.scope.Cancel() // before the phase is recorded, so that Err is never behind Reached
	}
	if x := c.extras.Load(); phase == EndIntake && x != nil {
		x.intake.Cancel()
	}
	first := Phase(c.reached.Or(uint32(phase)))&phase == 0
	resources := slices.AppendSeq(few[:0], c.resources.All())
	c.mu.Unlock()

	if first && phase == EndIntake && c.extras.Load() != nil {
		c.needExtras().pending.Recheck((*pendingOwner)(c))
	}
	if phase == Release {
		slices.Reverse(resources)
	}
	for _, r := range resources {
		r.OnPhase(phase, req)
	}
}

// Cancel ends the context's waits, timers and consumers. It may be called from any goroutine, and again.
func (c *Context) Cancel() {
	if c.Reached(Cancel) {
		return
	}
	c.EnterPhase(EndIntake, nil)
	if !c.Reached(Crash) {
		c.logCancelled()
	}
	c.EnterPhase(Cancel, nil)
	if x := c.extras.Load(); x != nil {
		x.timers.Close(ErrClosed)
	}
	// A task that suspends after this one has run has seen the cancellation first, and so does not.
	c.Control(c.owner.Interrupt)
}

// Detached returns a context that derives from c but ends with limit.
func (c *Context) Detached(limit context.Context) context.Context {
	return context.WithValue(limit, Key{}, c)
}
