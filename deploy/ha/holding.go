package ha

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/proto/wirev1"
)

var (
	errNoQuorum   = errors.New("the group has lost its quorum")
	errLeaseLost  = errors.New("the lease could not be renewed in time")
	errUndeployed = errors.New("it was undeployed")
)

// holding is this node's lease on one deployment. One goroutine runs the deployment and another renews,
// so that neither a slow Start nor a slow Stop lets the lease run out.
type holding struct {
	group   *Group
	name    string
	first   bool          // this is the deployment's first start, whose failure ends it
	token   uint64        // written under the group's mutex
	started chan error    // the first Start's outcome, for Deploy
	unheard chan struct{} // closed if Deploy has stopped waiting for that
	lost    context.Context
	lose    context.CancelCauseFunc
	renewed atomic.Pointer[time.Time] // when the last successful write was sent

	// The renewing goroutine owns these until it ends.
	record     record
	superseded bool // the record is gone, or is no longer this node's
}

func (g *Group) acquire(ctx context.Context, r record, first bool) (*holding, error) {
	h := &holding{group: g, name: string(r.GetDeployment().GetName()), first: first, started: make(chan error), unheard: make(chan struct{})}
	h.lost, h.lose = context.WithCancelCause(context.Background())
	g.mu.Lock()
	if g.held[r.key] != nil {
		g.mu.Unlock()
		return nil, errors.New("this node is busy with it")
	}
	g.held[r.key] = h
	g.mu.Unlock()

	h.renewed.Store(new(time.Now()))
	var err error
	h.record, err = g.store.write(ctx, r, func(next *wirev1.FailoverRecord) { next.Holder, next.LeaseNanos = g.node, int64(g.lease) })
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		delete(g.held, r.key)
		h.lose(err)
		return nil, err
	}
	h.token = h.record.revision // revisions only rise
	g.spawn(h.hold)
	return h, nil
}

func (h *holding) hold() {
	g, deployment, began := h.group, h.record.GetDeployment(), time.Now()
	renewing, stopRenewing := context.WithCancel(context.Background())
	renewalOver := make(chan struct{})
	g.spawn(func() {
		defer close(renewalOver)
		h.renew(renewing)
	})
	fenced := h.fence(renewing)

	d, err := deploy.Named(context.WithValue(g.rt.Root().Detached(h.lost), core.TokenKey{}, h.token), h.name, optionsOf(deployment)...)
	if err == nil {
		h.report(nil)
		err = h.run(fenced, d)
	} else {
		h.awaitRollback(fenced)
	}
	h.cancelInstances() // those whose stop has outlasted the wait for it
	stopRenewing()
	<-renewalOver

	reason := context.Cause(h.lost)
	var forGood bool
	switch {
	case errors.Is(reason, errUndeployed) || h.first && d == nil:
		forGood = true
	case g.rt.Closing():
		forGood = d != nil && reason == nil && !g.handOver
	case reason == nil && err == nil: // undeployed here, or by itself
		forGood = true
	default:
		g.rt.Logger.Warn("a failover deployment is not running, and will be started again", "verticle", h.name, "error", cmp.Or(reason, err))
	}
	h.giveBack(forGood)
	h.release(began, !forGood && reason == nil)
	if d == nil {
		h.report(err)
	}
}

// report gives Deploy the outcome of the first Start, or logs a failure that it no longer waits for.
func (h *holding) report(err error) {
	if !h.first {
		return
	}
	select {
	case h.started <- err:
	case <-h.unheard:
		if err != nil {
			h.group.rt.Logger.Error("a failover deployment failed its first start, and has ended", "verticle", h.name, "error", err)
		}
	}
}

// release lets this node contend again: after a failure, not before other nodes have had the chance.
func (h *holding) release(began time.Time, failed bool) {
	g := h.group
	h.lose(nil)
	g.mu.Lock()
	defer g.mu.Unlock()
	pause := g.retries[h.record.key].pause
	if time.Since(began) > maxRetryPause {
		pause = 0
	}
	delete(g.held, h.record.key)
	if delete(g.retries, h.record.key); failed {
		pause = min(max(2*pause, 2*g.beat), maxRetryPause)
		g.retries[h.record.key] = retry{pause, time.Now().Add(pause)}
	}
}

// run waits for the deployment to end, and ends it if the lease is lost.
func (h *holding) run(fenced context.Context, d *deploy.Deployment) error {
	select {
	case <-d.Done():
		return core.FailureOf(d) // not the error of a Stop, after which it was still meant to end
	case <-h.lost.Done():
	}
	return d.Undeploy(fenced)
}

// until returns the time left until so many beats after the last renewal.
func (h *holding) until(beats int) time.Duration {
	return time.Until(h.renewed.Load().Add(time.Duration(beats) * h.group.beat))
}

func (h *holding) renew(ctx context.Context) {
	g := h.group
	expiry := time.AfterFunc(h.until(stopAfter), func() { h.lose(errLeaseLost) })
	defer expiry.Stop()
	for core.Sleep(ctx, g.beat) == nil {
		limit, cancel := g.attempt(context.Background())
		for range 2 {
			sent := time.Now()
			next, err := g.store.write(limit, h.record, func(*wirev1.FailoverRecord) {})
			if err == nil {
				h.record = next
				h.renewed.Store(&sent)
				expiry.Reset(h.until(stopAfter))
			}
			if err == nil || !h.refresh(limit) {
				break
			}
		}
		cancel()
	}
}

// refresh finds out why a write failed, and reports whether the lease is still this node's at a later
// revision: a write that timed out may have been applied, and an undeploy changes the record too.
func (h *holding) refresh(ctx context.Context) bool {
	r, err := h.group.store.read(ctx, h.record.key)
	switch {
	case !errors.Is(err, ErrNotDeployed) && (err != nil || r.revision <= h.record.revision):
		return false
	case r.GetHolder() != h.group.node:
		h.superseded = true
		h.renewed.Store(new(time.Time)) // there is no time left to drain
		h.lose(errLeaseLost)
		return false
	case r.GetUndeployed():
		h.lose(errUndeployed)
	}
	h.record = r
	return true
}

// giveBack frees the lease, or deletes the record. A deletion is tried for as long as the lease lasts,
// because the deployment would otherwise come back.
func (h *holding) giveBack(forGood bool) {
	g := h.group
	patience := 2 * g.beat
	if forGood {
		patience = max(patience, h.until(cancelAfter))
	}
	limit, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := g.persist(limit, func(ctx context.Context) (final bool, err error) {
		if forGood || h.record.GetUndeployed() {
			err = g.store.erase(ctx, h.record)
		} else {
			_, err = g.store.write(ctx, h.record, func(next *wirev1.FailoverRecord) { next.Holder = "" })
		}
		if err != nil && !h.refresh(ctx) && h.superseded {
			if _, gone := g.store.read(ctx, h.record.key); errors.Is(gone, ErrNotDeployed) {
				err = nil // a deletion that timed out was applied
			}
		}
		return err == nil || h.superseded, err
	}); err != nil && forGood {
		g.rt.Logger.Error("an ended failover deployment could not be deleted, and may be started again", "verticle", h.name, "error", err)
	}
}
