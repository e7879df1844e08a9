package ha

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// persist repeats a step, which reports whether it is final, until ctx ends. Most steps wait for another node, so the
// pauses stay short.
func (g *Group) persist(ctx context.Context, step func(context.Context) (final bool, err error)) error {
	pauses := backoff.Policy{First: 25 * time.Millisecond, Longest: min(g.interval, 100*time.Millisecond), Jitter: 0.25}
	for tries := 1; ; tries++ {
		limit, cancel := g.attempt(ctx)
		final, err := step(limit)
		cancel()
		if final {
			return err
		}
		ended := core.Sleep(ctx, pauses.Pause(tries))
		if ended != nil {
			return errors.Join(ended, err)
		}
	}
}

func (g *Group) create(ctx context.Context, d *wirev1.Deployment, inside bool) error {
	key := g.store.recordKey(string(d.GetName()))
	err := g.want(string(d.GetName())) // first, since the holder may close as soon as its record has been read
	if err != nil {
		return err
	}
	var l *lease
	err = g.persist(ctx, func(ctx context.Context) (bool, error) {
		existing, err := g.store.read(ctx, key)
		switch {
		case g.rt.Closing():
			return true, core.ErrClosed
		case err == nil && existing.GetUndeployed():
			return false, errors.New("it is still being undeployed")
		case err == nil && existing.neverStarted() && !inside:
			return false, errors.New("it has yet to start on the node that was given it first")
		case err == nil && !proto.Equal(existing.GetDeployment(), d):
			return true, errors.New("the group has it already, with other options: use Replace")
		case !errors.Is(err, ErrNotDeployed):
			return err == nil, err
		}
		fresh := record{FailoverRecord: &wirev1.FailoverRecord{Deployment: d}, key: key, revision: existing.revision}
		g.mu.Lock()
		mayHold := g.mayHold
		g.mu.Unlock()
		if mayHold {
			l, err = g.acquire(ctx, fresh, true)
		} else if _, err = g.store.write(ctx, fresh, func(*wirev1.FailoverRecord) {}); err == nil {
			g.announce()
		}
		return err == nil, err
	})
	if err != nil || l == nil {
		return err
	}
	g.spawn(l.hold)
	select {
	case err := <-l.started:
		return err
	case <-ctx.Done():
		close(l.abandoned)
		return fmt.Errorf("it is still starting: %w", ctx.Err())
	}
}

func (g *Group) remove(ctx context.Context, name string, wait bool) error {
	var tried bool    // a write that timed out may have been applied
	var marked uint64 // the revision at which the record was first known to be marked
	return g.persist(ctx, func(ctx context.Context) (bool, error) {
		r, err := g.store.read(ctx, g.store.recordKey(name))
		switch {
		case errors.Is(err, ErrNotDeployed) && (tried || marked != 0):
			return true, nil
		case err != nil:
			return errors.Is(err, ErrNotDeployed), err
		case r.GetUndeployed():
			marked = cmp.Or(marked, r.revision)
		case marked != 0:
			return r.revision > marked, nil // it has been deleted, and deployed anew
		default:
			tried = true
			if r, err = g.store.write(ctx, r, func(next *wirev1.FailoverRecord) { next.Undeployed = true }); err == nil {
				marked = r.revision
				g.announce()
			}
		}
		return marked != 0 && !wait, err
	})
}

func (g *Group) holderOf(ctx context.Context, name string) (holder string, _ error) {
	err := g.persist(ctx, func(ctx context.Context) (bool, error) {
		r, err := g.store.read(ctx, g.store.recordKey(name))
		holder = r.GetHolder()
		return err == nil || errors.Is(err, ErrNotDeployed), err
	})
	return holder, err
}

// encloses reports whether c runs under this node's lease on the name.
func (g *Group) encloses(name string, c *core.Context) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	l := g.held[g.store.recordKey(name)]
	return l != nil && c != nil && l.token != 0 && Token((*vertigo.Context)(c)) == l.token
}
