package deploy

import (
	std "context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/core"
)

// startPatience is how long a closing runtime lets a Start go on, whose deployment will fail in any case.
const startPatience = time.Second

// family is the children of one life of an instance, or the deployments that have no parent.
type family struct {
	manager *Manager
	parent  *core.Context
	members core.List[*Deployment] // guarded by the manager's mutex
	link    core.Link[core.Resource]
}

type familyKey struct{}

// familyOf returns the children of parent, or nil if it is too late to have any. The caller holds mu.
func (m *Manager) familyOf(parent *core.Context) *family {
	if f, ok := parent.Values().Load(familyKey{}); ok {
		return f.(*family)
	}
	f := &family{manager: m, parent: parent}
	if !parent.Attach(&f.link, f, core.Children|core.Cancel) {
		return nil
	}
	parent.Values().Store(familyKey{}, f)
	return f
}

// split returns the members that have started, in that order, and those that have not.
func (m *Manager) split(f *family) (started, starting []*Deployment) {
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

// Wind undeploys the children, in parallel. One that is still starting is cancelled, and not waited for long.
func (f *family) Wind(phase core.Phase, order *core.Order) {
	if phase != core.Children {
		return
	}
	m := f.manager
	started, starting := m.split(f)
	m.mu.Lock()
	parent := m.byID[f.parent.Group().ID]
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
		stopping[i] = d.beginStop(order, reporting)
	}
	var failures error
	for i, d := range started {
		awaitAll(stopping[i], order)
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

func (d *Deployment) beginStop(order *core.Order, reporting bool) []*generation {
	d.mu.Lock()
	d.withAncestor = true
	d.mu.Unlock()
	generations, _ := d.markStopping(reporting)
	for _, g := range generations {
		g.stop(order)
	}
	return generations
}

func awaitAll(generations []*generation, order *core.Order) {
	for _, g := range generations {
		g.await(order)
	}
}

// ownedManager keeps the runtime's callbacks out of Manager's methods.
type ownedManager Manager

// Wind undeploys everything, the last to have started first.
func (o *ownedManager) Wind(phase core.Phase, order *core.Order) {
	if phase != core.Children {
		return
	}
	m := (*Manager)(o)
	started, starting := m.split(&m.top)
	patience, cancel := std.WithTimeout(order.Context, startPatience)
	defer cancel()
	for _, d := range starting {
		for _, g := range d.beginStop(order, false) {
			if g.starting.Wait(patience) != nil {
				g.abortStart()
			}
			g.await(order)
		}
	}
	for _, d := range slices.Backward(started) {
		if order.Context.Err() != nil {
			break // the rest are stopped together, to share what little time is left
		}
		awaitAll(d.beginStop(order, false), order)
	}

	m.mu.Lock()
	rest := slices.SortedFunc(maps.Values(m.byID), byStart)
	m.mu.Unlock()
	var generations []*generation
	for _, d := range rest {
		generations = append(generations, d.beginStop(order, false)...)
	}
	awaitAll(generations, order)
}
