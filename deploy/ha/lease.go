package ha

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/proto/wirev1"
)

var (
	errNoQuorum   = errors.New("the group has lost its quorum")
	errLeaseLost  = errors.New("the lease could not be renewed in time")
	errUndeployed = errors.New("it was undeployed")
)

// lease is this node's lease on one deployment. One goroutine runs the deployment and another renews,
// so that neither a slow Start nor a slow Stop lets the lease run out.
type lease struct {
	group     *Group
	name      string
	first     bool          // this is the deployment's first start, whose failure ends it
	token     uint64        // written under the group's mutex
	started   chan error    // the first Start's outcome, for Deploy
	abandoned chan struct{} // closed if Deploy has stopped waiting for that
	lost      context.Context
	lose      context.CancelCauseFunc
	renewed   atomic.Pointer[time.Time] // when the last successful write was sent

	// The renewing goroutine owns these until it ends.
	record     record
	superseded bool // the record is gone, or is no longer this node's
}

func (g *Group) acquire(ctx context.Context, r record, first bool) (*lease, error) {
	l := &lease{group: g, name: string(r.GetDeployment().GetName()), first: first, started: make(chan error), abandoned: make(chan struct{})}
	l.lost, l.lose = context.WithCancelCause(context.Background())
	g.mu.Lock()
	if g.held[r.key] != nil {
		g.mu.Unlock()
		return nil, errors.New("this node is busy with it")
	}
	g.held[r.key] = l
	g.mu.Unlock()

	l.renewed.Store(new(time.Now()))
	var err error
	l.record, err = g.store.write(ctx, r, func(next *wirev1.FailoverRecord) { next.Holder, next.LeaseNanos = g.node, int64(g.leaseTime) })
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		delete(g.held, r.key)
		l.lose(err)
		return nil, err
	}
	l.token = l.record.revision // revisions only rise
	g.spawn(l.hold)
	return l, nil
}

func (l *lease) hold() {
	g, deployment, began := l.group, l.record.GetDeployment(), time.Now()
	renewing, stopRenewing := context.WithCancel(context.Background())
	renewalOver := make(chan struct{})
	g.spawn(func() {
		defer close(renewalOver)
		l.renew(renewing)
	})
	fenced := l.fence(renewing)

	d, err := deploy.Named(context.WithValue(g.rt.Root().Detached(l.lost), instance.TokenKey{}, l.token), l.name, optionsOf(deployment)...)
	if err == nil {
		l.report(nil)
		err = l.run(fenced, d)
	} else {
		l.awaitRollback(fenced)
	}
	l.cancelInstances() // those whose stop has outlasted the wait for it
	stopRenewing()
	<-renewalOver

	reason := context.Cause(l.lost)
	var forGood bool
	switch {
	case errors.Is(reason, errUndeployed) || l.first && d == nil:
		forGood = true
	case g.rt.Closing():
		forGood = d != nil && reason == nil && !g.handOver
	case reason == nil && err == nil: // undeployed here, or by itself
		forGood = true
	default:
		g.rt.Logger.Warn("a failover deployment is not running, and will be started again", "verticle", l.name, "error", cmp.Or(reason, err))
	}
	l.giveBack(forGood)
	l.release(began, !forGood && reason == nil)
	if d == nil {
		l.report(err)
	}
}

// report gives Deploy the outcome of the first Start, or logs a failure that it no longer waits for.
func (l *lease) report(err error) {
	if !l.first {
		return
	}
	select {
	case l.started <- err:
	case <-l.abandoned:
		if err != nil {
			l.group.rt.Logger.Error("a failover deployment failed its first start, and has ended", "verticle", l.name, "error", err)
		}
	}
}

// release lets this node contend again: after a failure, not before other nodes have had the chance.
func (l *lease) release(began time.Time, failed bool) {
	g := l.group
	l.lose(nil)
	g.mu.Lock()
	defer g.mu.Unlock()
	pause := g.retries[l.record.key].pause
	if time.Since(began) > maxRetryPause {
		pause = 0
	}
	delete(g.held, l.record.key)
	if delete(g.retries, l.record.key); failed {
		pause = min(max(2*pause, 2*g.interval), maxRetryPause)
		g.retries[l.record.key] = retry{pause, time.Now().Add(pause)}
	}
}

// run waits for the deployment to end, and ends it if the lease is lost.
func (l *lease) run(fenced context.Context, d *deploy.Deployment) error {
	select {
	case <-d.Done():
		return instance.FailureOf(d) // not the error of a Stop, after which it was still meant to end
	case <-l.lost.Done():
	}
	return d.Undeploy(fenced)
}

// until returns the time left until so many intervals after the last renewal.
func (l *lease) until(intervals int) time.Duration {
	return time.Until(l.renewed.Load().Add(time.Duration(intervals) * l.group.interval))
}

func (l *lease) renew(ctx context.Context) {
	g := l.group
	expiry := time.AfterFunc(l.until(stopAfter), func() { l.lose(errLeaseLost) })
	defer expiry.Stop()
	for core.Sleep(ctx, g.interval) == nil {
		limit, cancel := g.attempt(context.Background())
		for range 2 {
			sent := time.Now()
			next, err := g.store.write(limit, l.record, func(*wirev1.FailoverRecord) {})
			if err == nil {
				l.record = next
				l.renewed.Store(&sent)
				expiry.Reset(l.until(stopAfter))
			}
			if err == nil || !l.refresh(limit) {
				break
			}
		}
		cancel()
	}
}

// refresh finds out why a write failed, and reports whether the lease is still this node's at a later
// revision: a write that timed out may have been applied, and an undeploy changes the record too.
func (l *lease) refresh(ctx context.Context) bool {
	r, err := l.group.store.read(ctx, l.record.key)
	switch {
	case !errors.Is(err, ErrNotDeployed) && (err != nil || r.revision <= l.record.revision):
		return false
	case r.GetHolder() != l.group.node:
		l.superseded = true
		l.renewed.Store(new(time.Time)) // there is no time left to drain
		l.lose(errLeaseLost)
		return false
	case r.GetUndeployed():
		l.lose(errUndeployed)
	}
	l.record = r
	return true
}

// giveBack frees the lease, or deletes the record. A deletion is tried for as long as the lease lasts,
// because the deployment would otherwise come back.
func (l *lease) giveBack(forGood bool) {
	g := l.group
	timeout := 2 * g.interval
	if forGood {
		timeout = max(timeout, l.until(cancelAfter))
	}
	limit, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	if err := g.persist(limit, func(ctx context.Context) (final bool, err error) {
		if forGood || l.record.GetUndeployed() {
			err = g.store.erase(ctx, l.record)
		} else {
			_, err = g.store.write(ctx, l.record, func(next *wirev1.FailoverRecord) { next.Holder = "" })
		}
		if err != nil && !l.refresh(ctx) && l.superseded {
			if _, gone := g.store.read(ctx, l.record.key); errors.Is(gone, ErrNotDeployed) {
				err = nil // a deletion that timed out was applied
			}
		}
		return err == nil || l.superseded, err
	}); err != nil && forGood {
		g.rt.Logger.Error("an ended failover deployment could not be deleted, and may be started again", "verticle", l.name, "error", err)
	}
}
