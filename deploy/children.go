package deploy

import (
	std "context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
)

// startGrace is how long a closing runtime lets a Start go on, whose deployment will fail in any case.
const startGrace = time.Second

// children is the children of one life of an instance, or the deployments that have no parent.
type children struct {
	manager *Manager
	parent  *core.Context
	members container.List[*Deployment] // guarded by the manager's mutex
	link    container.Link[core.Resource]
}

type childrenKey struct{}

// childrenOf returns the children of parent, or nil if it is too late to have any. The caller holds mu.
func (m *Manager) childrenOf(parent *core.Context) *children {
	if f, ok := parent.Values().Load(childrenKey{}); ok {
		return f.(*children)
	}
	f := &children{manager: m, parent: parent}
	if !parent.Attach(&f.link, f, core.Children|core.Cancel) {
		return nil
	}
	parent.Values().Store(childrenKey{}, f)
	return f
}

// split returns the members that have started, in that order, and those that have not.
func (m *Manager) split(f *children) (started, starting []*Deployment) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for d := range f.members.All() {
		if d.listed != 0 {
			started = append(started, d)
		} else {
			starting = append(starting, d)
		}
	}
	slices.SortFunc(started, byStart)
	return started, starting
}

// OnPhase undeploys the children, in parallel. One that is still starting is cancelled, and not waited for long.
func (c *children) OnPhase(phase core.Phase, req *core.StopRequest) {
	if phase != core.Children {
		return
	}
	m := c.manager
	started, starting := m.split(c)
	m.mu.Lock()
	parent := m.byID[c.parent.Group().ID]
	m.mu.Unlock()
	parent.mu.Lock()
	reporting := parent.reporting
	parent.mu.Unlock()

	var aborted []*generation
	for _, d := range starting {
		generations, _ := d.markStopping(false)
		for _, g := range generations {
			g.abortStart()
			g.stop(nil)
		}
		aborted = append(aborted, generations...)
	}
	stopping := make([][]*generation, len(started))
	for i, d := range started {
		stopping[i] = d.beginStop(req, reporting)
	}
	var failures error
	for i, d := range started {
		awaitAll(stopping[i], req)
		failures = errors.Join(failures, d.stopError(stopping[i]))
	}
	for _, g := range aborted {
		core.WaitBriefly(&g.over)
	}
	if reporting {
		parent.mu.Lock()
		defer parent.mu.Unlock()
		parent.childErr = errors.Join(parent.childErr, failures)
	}
}

func (d *Deployment) beginStop(req *core.StopRequest, reporting bool) []*generation {
	d.mu.Lock()
	d.withAncestor = true
	d.mu.Unlock()
	generations, _ := d.markStopping(reporting)
	for _, g := range generations {
		g.stop(req)
	}
	return generations
}

func awaitAll(generations []*generation, req *core.StopRequest) {
	for _, g := range generations {
		g.await(req)
	}
}

// ownedManager keeps the runtime's callbacks out of Manager's methods.
type ownedManager Manager

// OnPhase undeploys everything, the last to have started first.
func (o *ownedManager) OnPhase(phase core.Phase, req *core.StopRequest) {
	if phase != core.Children {
		return
	}
	m := (*Manager)(o)
	started, starting := m.split(&m.top)
	grace, cancel := std.WithTimeout(req.Context, startGrace)
	defer cancel()
	for _, d := range starting {
		for _, g := range d.beginStop(req, false) {
			if g.starting.Wait(grace) != nil {
				g.abortStart()
			}
			g.await(req)
		}
	}
	for _, d := range slices.Backward(started) {
		if req.Context.Err() != nil {
			break // the rest are stopped together, to share what little time is left
		}
		awaitAll(d.beginStop(req, false), req)
	}

	m.mu.Lock()
	rest := slices.SortedFunc(maps.Values(m.byID), byStart)
	m.mu.Unlock()
	var generations []*generation
	for _, d := range rest {
		generations = append(generations, d.beginStop(req, false)...)
	}
	awaitAll(generations, req)
}
