package deploy

import (
	std "context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/google/uuid"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Deployment is the running instances of one verticle. Its methods may be called from any goroutine.
type Deployment struct {
	manager   *Manager
	id        string
	parent    *core.Context // nil at the top of the tree
	siblings  *children
	link      container.Link[*Deployment] // guarded by the manager's mutex, as is listed
	listed    uint64                      // its place in the order of deployment, or zero before it has started
	admitted  uint64                      // orders those that have not
	namesakes *namesakes
	ordinal   int // its place among those

	mu           sync.Mutex
	current      *generation
	generations  []*generation // those that have not ended
	stopping     bool
	withAncestor bool // it is stopping under the stop request of its parent or the runtime
	reporting    bool // a caller waits to be given the errors of Stop
	replacing    *executor.Latch
	ended        bool
	announced    bool // err is set and the watchers are told
	childErr     error
	err          error
	done         chan struct{}
	watchers     container.List[*watcher]
}

func newDeployment(caller *core.Context) *Deployment {
	d := &Deployment{manager: managerService.Of(caller.Runtime()), id: uuid.NewString()}
	if caller.Supervisor() != nil {
		d.parent = caller
	}
	return d
}

// ID returns the deployment's id, a random UUID. It stays the same across Replace.
func (d *Deployment) ID() string { return d.id }

// Name returns the name that was deployed, or else the verticle's type or start function.
func (d *Deployment) Name() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.current.group.Name
}

// Done returns a channel that is closed once every instance has ended and its close hooks have run.
func (d *Deployment) Done() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.done == nil {
		d.done = make(chan struct{})
		if d.announced {
			close(d.done)
		}
	}
	return d.done
}

// Err says why the deployment ended: the failure that stopped an instance, or the error of a Stop.
// It is nil while the deployment runs, and after a clean stop.
func (d *Deployment) Err() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

// Undeploy drains and stops the instances and their children, and returns the errors of their Stop methods.
// When ctx ends, or after 30 s if it has no deadline, the rest is cancelled and the error names what was stuck.
//
// In a task it suspends only that task. Called from the deployment itself or a descendant, it begins the
// stop and returns. A later call waits for the first, within its own deadline, and returns ErrUndeployed.
func (d *Deployment) Undeploy(ctx std.Context) error {
	if ctx == nil {
		return core.ErrNilContext
	}
	inside := d.manager.encloses(d, core.Current())
	generations, first := d.markStopping(!inside)
	if !first {
		return errors.Join(fmt.Errorf("%w: %s", ErrUndeployed, d.id), d.awaitStop(ctx, generations, inside))
	}
	if err := d.stopGenerations(ctx, generations, inside); err != nil || inside {
		return err
	}
	return d.stopError(generations)
}

// awaitStop waits for a stop that has begun. It holds the stop to the deadline of ctx too, unless it is part
// of an ancestor's stop, which is not the caller's to cut short.
func (d *Deployment) awaitStop(ctx std.Context, generations []*generation, inside bool) error {
	d.mu.Lock()
	withAncestor := d.withAncestor
	d.mu.Unlock()
	switch {
	case inside:
		return nil
	case !withAncestor:
		return d.stopGenerations(ctx, generations, false)
	}
	limit, cancel := std.WithTimeout(ctx, stopping.Timeout)
	defer cancel()
	for _, g := range generations {
		if err := g.over.Wait(limit); err != nil {
			return fmt.Errorf("it is still stopping: %w", err)
		}
	}
	return nil
}

// markStopping returns the generations to stop, and whether the caller is the first to ask. In a closing runtime it
// cuts short the Start of a replacement, as the close does any other Start.
func (d *Deployment) markStopping(reporting bool) (_ []*generation, first bool) {
	d.mu.Lock()
	first = !d.stopping && !d.ended
	d.stopping, d.reporting = true, d.reporting || first && reporting
	generations, current := slices.Clone(d.generations), d.current
	d.mu.Unlock()
	for _, g := range generations {
		if first && d.manager.rt.Closing() && g != current && g.starting.Count() > 0 {
			d.manager.rt.Go(core.Lifecycle, g.abortStartSoon)
		}
	}
	return generations, first
}

func (d *Deployment) stopError(generations []*generation) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.childErr
	for _, g := range generations {
		err = join(err, g.stopError())
	}
	return err
}

// stopGenerations stops generations within the deadline of ctx. From inside them it does not wait.
func (d *Deployment) stopGenerations(ctx std.Context, generations []*generation, inside bool) error {
	req := stopping.NewRequest(ctx)
	for _, g := range generations {
		g.stop(req)
	}
	var (
		finished executor.Signal
		stuck    error
	)
	// On a goroutine, so that the stop is seen through even if the calling task is cancelled.
	d.manager.rt.Go(core.Lifecycle, func() {
		defer finished.Fire()
		defer req.Release()
		for _, g := range generations {
			g.await(req.GraceContext, req)
		}
		if stuck = req.Err(); stuck != nil && inside {
			d.manager.rt.Logger.Error("a deployment did not stop cleanly", "error", stuck)
		}
	})
	if inside {
		return nil
	}
	defer req.ExpireWith(ctx)()
	if err := finished.Wait(std.Background()); err != nil {
		return fmt.Errorf("deploy: deployment %s is still stopping: %w", d.id, err)
	}
	if stuck != nil {
		return errors.Join(stuck, d.stopError(generations))
	}
	return nil
}

func (d *Deployment) generationEnded(g *generation) {
	d.mu.Lock()
	d.generations = slices.DeleteFunc(d.generations, func(other *generation) bool { return other == g })
	g.instances = nil
	d.ended = len(d.generations) == 0
	last := d.ended
	d.mu.Unlock()
	if !last {
		return
	}
	d.manager.forget(d) // first, so that whoever sees Done no longer finds it listed

	d.mu.Lock()
	defer d.mu.Unlock()
	d.err = join(d.current.cause, d.childErr, d.current.stopError())
	d.announced = true
	if d.done != nil {
		close(d.done)
	}
	for w := range d.watchers.All() {
		d.watchers.Remove(&w.link)
		w.tell(d.err)
	}
}
