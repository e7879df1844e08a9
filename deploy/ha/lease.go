package ha

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/proto/wirev1"
)

var (
	errNoQuorum   = errors.New("the group has lost its quorum")
	errLeaseLost  = errors.New("the lease could not be renewed in time")
	errUndeployed = errors.New("it was undeployed")
)

// lease is this node's lease on one deployment. One goroutine runs the deployment and another writes the record,
// so that neither a slow Start nor a slow Stop lets the lease run out.
type lease struct {
	group      *Group
	name       string
	first      bool          // this is the deployment's first start, whose failure ends it
	token      uint64        // written under the group's mutex
	started    chan error    // the first Start's outcome, for Deploy
	abandoned  chan struct{} // closed if Deploy has stopped waiting for that
	lost       context.Context
	lose       context.CancelCauseFunc
	superseded context.Context // ends when the record is gone, or is no longer this node's
	supersede  context.CancelFunc

	renewed   atomic.Pointer[time.Time]          // when the last successful renewal was sent
	written   atomic.Uint64                      // the revision of this node's last write to the record
	writeSent atomic.Pointer[time.Time]          // when that write was sent
	ownStop   atomic.Bool                        // the deployment began to stop before this package or the runtime asked it to
	cancelled atomic.Bool                        // this package has begun to stop the instances
	request   atomic.Pointer[wirev1.Replacement] // the latest replacement that was asked of this node
	requested signal
	due       signal // the record is to be written, or has been changed by another

	mu    sync.Mutex
	edits []edit // not yet known to be stored

	record record // the writing goroutine owns it until it ends
}

func (g *Group) acquire(ctx context.Context, r record, first bool) (*lease, error) {
	l := &lease{
		group: g, name: string(r.GetDeployment().GetName()), first: first,
		started: make(chan error), abandoned: make(chan struct{}), requested: newSignal(), due: newSignal(),
	}
	l.lost, l.lose = context.WithCancelCause(context.Background())
	l.superseded, l.supersede = context.WithCancel(context.Background())
	sent := time.Now()
	l.renewed.Store(&sent)
	g.mu.Lock()
	if g.held[r.key] != nil {
		g.mu.Unlock()
		return nil, errors.New("this node is busy with it")
	}
	g.held[r.key] = l
	g.mu.Unlock()

	var err error
	l.record, err = g.store.write(ctx, r, func(next *wirev1.FailoverRecord) {
		next.Holder, next.RenewingMember, next.LeaseNanos, next.Starting = g.node, g.node, int64(g.leaseTime), ""
		if first || r.neverStarted() {
			next.Starting = g.node
		}
		if r.GetHolder() == "" && r.request() != nil {
			next.Replacement.Holder = g.node
		} else {
			next.Replacement = nil // its caller, if it still waits, asks again
		}
	})
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		delete(g.held, r.key)
		l.lose(err)
		return nil, err
	}
	l.token = l.record.revision // revisions only rise
	l.written.Store(l.token)
	l.writeSent.Store(&sent)
	return l, nil
}

// hold runs the deployment under a lease that has just been acquired, and then gives the lease back.
func (l *lease) hold() {
	g, taken, began := l.group, l.record, time.Now()
	renewing, stopRenewing := context.WithCancel(context.Background())
	renewalOver := make(chan struct{})
	g.spawn(func() {
		defer close(renewalOver)
		l.writeWhenDue(renewing)
	})
	fenced := l.fence(renewing)

	d, err := l.start(fenced, taken)
	if err == nil {
		if taken.neverStarted() {
			l.edit(func(next *wirev1.FailoverRecord) { next.Starting = "" })
		}
		l.report(nil)
		err = l.run(fenced, d, taken.request().GetId())
	}
	l.cancelInstances() // any instance whose stop has outlasted the wait for it
	stopRenewing()
	<-renewalOver

	reason := context.Cause(l.lost)
	var forGood bool
	switch {
	case errors.Is(reason, errUndeployed) || l.first && d == nil:
		forGood = true
	case d != nil && l.ownStop.Load() && d.Failure() == nil: // undeployed here, or by itself
		forGood = true
	case g.rt.Closing():
		forGood = d != nil && reason == nil && !g.handOver && !l.isWantedElsewhere()
	default:
		g.rt.Logger.Warn("a failover deployment is not running, and will be started again", "verticle", l.name, "error", cmp.Or(reason, err))
	}
	l.giveBack(forGood)
	l.release(began, !forGood && reason == nil)
	g.announce()
	if d == nil {
		l.report(err)
	}
}

func (l *lease) isWantedElsewhere() bool {
	limit, cancel := context.WithTimeout(context.Background(), max(l.group.interval, l.until(cancelAfter)))
	defer cancel()
	return l.group.handsOn(limit, l.name)
}

// start deploys with the options of a replacement that waited for a holder, or failing that with the record's.
func (l *lease) start(fenced context.Context, taken record) (instance.Deployment, error) {
	with := func(ctx context.Context, options *wirev1.Deployment) (instance.Deployment, error) {
		d, err := instance.DeployNamed(l.group.rt.Root().Detached(ctx), l.name, l.configure(options))
		if err != nil {
			l.awaitRollback(fenced)
		}
		return d, err
	}
	if request := taken.request(); request != nil {
		limit, cancel := context.WithTimeout(l.lost, time.Duration(request.GetTimeoutNanos()))
		defer cancel()
		d, err := with(limit, request.GetDeployment())
		if err == nil {
			l.adopt(request)
		}
		l.conclude(request, err)
		if err == nil || l.lost.Err() != nil {
			return d, err
		}
	}
	return with(l.lost, taken.GetDeployment())
}

// configure gives a generation the stored options, and the lease's token.
func (l *lease) configure(options *wirev1.Deployment) instance.Configure {
	return func(inherited instance.Settings) (instance.Settings, error) {
		inherited.Token = l.token
		return instance.Apply(inherited, optionsOf(options))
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
	failures := g.retries[l.record.key].failures
	if time.Since(began) > maxRetryPause {
		failures = 0
	}
	delete(g.held, l.record.key)
	delete(g.retries, l.record.key)
	if failed {
		failures++
		pauses := backoff.Policy{First: 2 * g.interval, Longest: maxRetryPause}
		g.retries[l.record.key] = retry{failures, time.Now().Add(pauses.Pause(failures))}
	}
}

// run waits for the deployment to end, and ends it if the lease is lost. Meanwhile it has replacements carried out,
// but for the one with the id given.
func (l *lease) run(fenced context.Context, d instance.Deployment, concluded string) error {
	g := l.group
	running, stop := context.WithCancel(l.lost)
	var replacing executor.Latch // so that the record is given back with the options that ran last
	defer func() {
		stop()
		_ = replacing.Wait(fenced)
	}()
	for {
		select {
		case <-l.requested:
			if request := l.request.Load(); request.GetId() != concluded {
				concluded = request.GetId()
				replacing.Add(1)
				g.spawn(func() {
					defer replacing.Done()
					l.replace(running, d, request)
				})
			}
		case <-d.Done():
			l.noteOwnStop(true)
			return d.Failure() // not the error of a Stop, after which it was still meant to end
		case <-l.lost.Done():
			l.noteOwnStop(l.isStopping())
			l.cancelled.Store(true)
			return d.Undeploy(fenced)
		}
	}
}
