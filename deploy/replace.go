package deploy

import (
	std "context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/instance"
)

// Replace changes a deployment's verticle while it runs. It starts the new instances, moves the traffic to
// them in one step for each address, and drains and stops the old ones as Undeploy does. The id stays,
// and so does any option not given again. It calls construct as [Verticle] does.
//
// Until every new Start has succeeded the old instances keep their traffic, and if one fails they carry on.
// Replacements of one deployment take turns. Called from the deployment itself, Replace does not wait for the drain.
func Replace[V actor.Verticle](ctx std.Context, d *Deployment, construct func() V, opts ...Option) error {
	switch {
	case ctx == nil:
		return core.ErrNilContext
	case d == nil:
		return errors.New("deploy: the deployment to replace is nil")
	}
	old, err := d.startSuccessor(ctx, sourceOf(construct), applying(opts))
	if err != nil {
		return fmt.Errorf("deploy: replacing %s: %w", d.id, err)
	}
	if err := d.stopGenerations(ctx, []*generation{old}, d.manager.encloses(d, core.Current())); err != nil {
		return fmt.Errorf("deploy: %s was replaced, but the old instances did not stop cleanly: %w", d.id, err)
	}
	return nil
}

// startSuccessor starts a new generation, gives it the traffic and returns the one that had it.
func (d *Deployment) startSuccessor(ctx std.Context, from source, configure instance.Configure) (*generation, error) {
	old, replacing, err := d.beginReplacing(ctx)
	if err != nil {
		return nil, err
	}
	defer replacing.Done()
	g, err := d.newGeneration(ctx, from, old.settings(), configure)
	if err != nil {
		return nil, err
	}
	g.group.Lasting = old.group.Lasting
	g.group.StandBy(&old.group)
	if err := d.unlessStopping(g.spawn); err != nil {
		g.release()
		return nil, err
	}
	return old, g.start(ctx, func(*generation) error {
		if err := d.unlessStopping(func() { d.current = g }); err != nil {
			return err
		}
		g.group.TakeOver()
		return nil
	})
}

// beginReplacing waits for other replacements, and returns the current generation and the latch that ends this one.
func (d *Deployment) beginReplacing(ctx std.Context) (*generation, *executor.Latch, error) {
	for ctx.Err() == nil {
		d.mu.Lock()
		if d.replacing == nil {
			d.replacing = new(executor.Latch)
		}
		current, replacing, free := d.current, d.replacing, d.replacing.Count() == 0
		if free {
			replacing.Add(1)
		}
		d.mu.Unlock()
		if free {
			return current, replacing, nil
		}
		if err := replacing.Wait(ctx); err != nil {
			return nil, nil, err
		}
	}
	return nil, nil, ctx.Err()
}

func (d *Deployment) unlessStopping(change func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopping || d.ended || d.manager.rt.Closing() {
		return ErrUndeployed
	}
	change()
	return nil
}
