package deploy

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"reflect"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/internal/stopping"
)

// generation is the instances that one deploy or Replace call made. It is their instance.Deployer.
type generation struct {
	deployment *Deployment
	group      core.Group
	extras     *instance.Extras
	create     func() (actor.Verticle, error)
	verticles  []actor.Verticle // until they are spawned
	starting   executor.Latch
	over       executor.Latch // open once every instance has ended and the deployment has taken note

	// The deployment's mutex guards these.
	instances []instance.Instance
	living    int
	startErr  error
	cause     error    // of the first instance that ended by failing
	stopErrs  *[]error // a pointer, since there are hardly ever any
}

func (d *Deployment) newGeneration(ctx std.Context, from source, inherited instance.Settings, configure instance.Configure) (*generation, error) {
	s, err := configure(inherited)
	if err != nil {
		return nil, err
	}
	g := &generation{deployment: d, extras: &instance.Defaults.Extras, create: from.create}
	if s.Extras != instance.Defaults.Extras {
		g.extras = new(s.Extras)
	}
	if (s.Instances > 1 || s.Policy.Directive() == instance.Restart) && ctx.Value(instance.SingleValueKey{}) != nil {
		return nil, errors.New("one verticle value cannot serve Instances or Restart: " +
			"use deploy.Verticle(k.Context(), constructor, options...)")
	}
	if g.verticles, err = from.several(d.manager.rt, s.Instances); err != nil {
		return nil, err
	}
	scheduler := d.manager.rt.Scheduler
	workers := scheduler.Workers()
	if s.Pool != "" {
		if workers, err = scheduler.Hold(s.Pool, s.PoolSize, 0); err != nil {
			return nil, err
		}
	}
	g.group = core.Group{
		ID: d.id, Name: cmp.Or(from.name, reflect.TypeOf(g.verticles[0]).String()), Count: s.Instances,
		Config: s.Config, Kind: s.Kind, LoopGroup: s.LoopGroup, Workers: workers, Token: s.Token, Serial: s.Serial, Limits: core.NoLimits,
	}
	if s.Limits != *core.NoLimits {
		g.group.Limits = new(s.Limits)
	}
	if s.Limits.Task > 0 {
		scheduler.AddTaskLimit(s.Limits.Task)
	}
	if s.LoopGroup != "" {
		scheduler.HoldLoopGroup(s.LoopGroup)
	}
	if d.parent != nil {
		g.group.SetParent(d.parent.Group())
	}
	return g, nil
}

// release gives up the pool and the loop group that newGeneration took.
func (g *generation) release() {
	g.group.Workers.Release()
	if g.group.LoopGroup != "" {
		g.deployment.manager.rt.Scheduler.ReleaseLoopGroup(g.group.LoopGroup)
	}
}

// settings returns what a replacement inherits.
func (g *generation) settings() instance.Settings {
	return instance.Settings{
		Instances: g.group.Count, Kind: g.group.Kind, LoopGroup: g.group.LoopGroup, Config: g.group.Config,
		Serial: g.group.Serial, Limits: *g.group.Limits, Extras: *g.extras,
	}
}

// spawn queues every Start. The caller holds the deployment's mutex, so a stop finds all instances or none.
func (g *generation) spawn() {
	d := g.deployment
	d.generations = append(d.generations, g)
	g.living = len(g.verticles)
	g.starting.Add(g.living)
	g.over.Add(1)
	g.instances = make([]instance.Instance, g.living)
	for i, verticle := range g.verticles {
		spec := instance.Spec{Index: i, Verticle: verticle, Policy: g.extras.Policy, Deployer: g}
		g.instances[i] = instance.New(d.manager.rt, &g.group, spec)
		g.instances[i].Spawn()
	}
	g.verticles = nil
}

// start waits for every Start and then calls commit. If either fails, it rolls the generation back.
func (g *generation) start(ctx std.Context, commit func(*generation) error) error {
	d := g.deployment
	interrupted := g.starting.Wait(ctx)
	d.mu.Lock()
	err, stopped := g.startErr, d.stopping
	d.mu.Unlock()
	switch {
	case interrupted != nil:
		err = fmt.Errorf("the Start of %q (deployment %s) was cut short: %w", g.group.Name, d.id, interrupted)
		g.abortStart()
	case err != nil && stopped:
		err = fmt.Errorf("%w: %w", ErrUndeployed, err)
	case err == nil:
		if err = commit(g); err == nil {
			return nil
		}
	}

	g.stop(nil)
	if g.over.Wait(ctx) != nil {
		// The rollback goes on by itself, and code that heeds its cancellation needs only a moment.
		core.WaitBriefly(&g.over)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return errors.Join(err, g.stopError())
}

// stopError joins the errors of the instances' Stop methods. The caller holds the deployment's mutex.
func (g *generation) stopError() error {
	if g.stopErrs == nil {
		return nil
	}
	return join(*g.stopErrs...)
}

func (g *generation) members() []instance.Instance {
	g.deployment.mu.Lock()
	defer g.deployment.mu.Unlock()
	return g.instances
}

func (g *generation) abortStart() {
	for _, in := range g.members() {
		in.AbortStart()
	}
}

// abortStartAfter cancels the Starts that have not ended when grace does.
func (g *generation) abortStartAfter(grace std.Context) {
	if g.starting.Wait(grace) != nil {
		g.abortStart()
	}
}

func (g *generation) abortStartSoon() {
	grace, cancel := std.WithTimeout(std.Background(), startGrace)
	defer cancel()
	g.abortStartAfter(grace)
}

func (g *generation) stop(req *stopping.Request) {
	for _, in := range g.members() {
		in.Stop(req)
	}
}

// await waits, until limit ends, for a generation that is stopping under req, and names what it gives up on.
func (g *generation) await(limit std.Context, req *stopping.Request) {
	if g.over.Wait(limit) == nil {
		return
	}
	for _, in := range g.members() {
		if doing := in.Doing(); doing != "" {
			req.Stuck(in.Life(), doing)
		}
	}
}

func (g *generation) Produce() (instance.Verticle, error) { return source{create: g.create}.one() }

func (g *generation) Started(err error) {
	if err != nil {
		g.deployment.mu.Lock()
		g.startErr = cmp.Or(g.startErr, err)
		g.deployment.mu.Unlock()
	}
	g.starting.Done()
}

func (g *generation) Escalate(err error) {
	parent := g.deployment.parent
	if parent == nil {
		return
	}
	parent.Enqueue(func() {
		defer parent.Supervisor().Failed(parent, err)
		if parent.PanicHandler() != nil { // the runtime's handler has heard of it from the child
			parent.Report(err)
		}
	})
}

func (g *generation) Ended(cause, stopErr error) {
	d := g.deployment
	d.mu.Lock()
	g.cause = cmp.Or(g.cause, cause)
	if stopErr != nil {
		g.stopErrs = cmp.Or(g.stopErrs, new([]error))
		*g.stopErrs = append(*g.stopErrs, stopErr)
	}
	g.living--
	last := g.living == 0
	told := d.reporting || g.startErr != nil
	d.mu.Unlock()
	if stopErr != nil && !told {
		d.manager.rt.Logger.Error("a verticle failed to stop", "error", stopErr)
	}
	if last {
		g.release()
		d.generationEnded(g)
		g.over.Done()
	}
}

// observed returns g for a collection. The caller holds the deployment's mutex.
func (g *generation) observed() core.Generation {
	instances := g.instances
	return core.Generation{Group: &g.group, Count: len(instances), Instances: func(yield func(core.Observable) bool) {
		for _, in := range instances {
			if !yield(in) {
				return
			}
		}
	}}
}
