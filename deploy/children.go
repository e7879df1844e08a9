package deploy

import (
	std "context"
	"maps"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// startGrace is how long a closing runtime lets a Start go on, whose deployment will fail in any case.
const startGrace = time.Second

// children is the children of one life of an instance, or the deployments that have no parent.
type children struct {
	manager  *Manager
	parent   *core.Context
	members  container.List[*Deployment] // guarded by the manager's mutex, as are byName and shrinker
	byName   map[string]*namesakes
	shrinker container.Shrinker[string, *namesakes]
	link     container.Link[core.Resource]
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

func (c *children) IsCleanUp() {}

// OnPhase undeploys the children, in parallel. One that is still starting is cancelled, and not waited for long.
func (c *children) OnPhase(phase core.Phase, req *stopping.Request) {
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
	// The children divide the same time, so that depth alone costs none. One that cannot even be cancelled is left
	// behind a little later than their own steps end.
	limit := req.GraceContext
	if len(started) > 0 && req.Context.Err() == nil {
		req.Share()
		step, end := req.Part(31, 32)
		defer end()
		limit = step.Context
	}
	ending := make([][]*generation, len(started))
	for i, d := range started {
		ending[i] = d.beginStop(req, reporting)
	}
	var failures []error
	for i, d := range started {
		awaitAll(limit, ending[i], req)
		failures = append(failures, d.stopError(ending[i]))
	}
	for _, g := range aborted {
		core.WaitBriefly(&g.over)
	}
	if reporting {
		parent.mu.Lock()
		defer parent.mu.Unlock()
		parent.childErr = join(append(failures, parent.childErr)...)
	}
}

func (d *Deployment) beginStop(req *stopping.Request, reporting bool) []*generation {
	d.mu.Lock()
	d.withAncestor = true
	d.mu.Unlock()
	generations, _ := d.markStopping(reporting)
	for _, g := range generations {
		g.stop(req)
	}
	return generations
}

func awaitAll(limit std.Context, generations []*generation, req *stopping.Request) {
	for _, g := range generations {
		g.await(limit, req)
	}
}

// ownedManager keeps the runtime's callbacks out of Manager's methods.
type ownedManager Manager

// OnPhase undeploys everything, the last to have started first. That is one step of the close, and what is left
// after it is stopped together. One that is stuck does not cost the rest their order: they get another step.
func (o *ownedManager) OnPhase(phase core.Phase, req *stopping.Request) {
	if phase != core.Children {
		return
	}
	m := (*Manager)(o)
	started, starting := m.split(&m.top)
	inOrder, end := req, func() {}
	if len(started)+len(starting) > 1 {
		inOrder, end = req.Part(7, 8)
	}
	defer func() { end() }()
	grace, cancel := std.WithTimeout(inOrder.Context, startGrace)
	defer cancel()
	for _, d := range starting {
		for _, g := range d.beginStop(req, false) {
			g.abortStartAfter(grace)
			_ = g.over.Wait(inOrder.Context) // it is waited for again below
		}
	}
	for _, d := range slices.Backward(started) {
		if inOrder.Context.Err() != nil {
			break
		}
		began := time.Now()
		for _, g := range d.beginStop(req, false) {
			_ = g.over.Wait(inOrder.Context) // as above
		}
		if deadline, _ := req.Context.Deadline(); time.Since(began) > time.Until(deadline) { // this deployment used up the step
			end()
			inOrder, end = req.Part(7, 8)
		}
	}

	m.mu.Lock()
	rest := slices.SortedFunc(maps.Values(m.byID), byStart)
	m.mu.Unlock()
	var generations []*generation
	for _, d := range rest {
		generations = append(generations, d.beginStop(req, false)...)
	}
	awaitAll(req.GraceContext, generations, req)
}
