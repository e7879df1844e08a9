package ha

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// A record keeps so many outcomes, for callers that are slow to look, each with so many bytes of its error.
const (
	keptOutcomes = 16
	maxErrorText = 2 << 10
)

// replaceCall is a call of Replace, for a holder that is the same node.
type replaceCall struct {
	id       string
	inside   bool // it is made from the deployment itself
	failure  atomic.Pointer[error]
	returned chan struct{}
}

func (g *Group) newReplaceCall(name string) (_ *replaceCall, done func()) {
	call := &replaceCall{id: rand.Text(), inside: g.encloses(name, core.Current()), returned: make(chan struct{})}
	g.callers.Store(call.id, call)
	return call, func() {
		g.callers.Delete(call.id)
		close(call.returned)
	}
}

// isStarting reports whether the caller is one of the deployment's instances, in its Start.
func (g *Group) isStarting(name string) bool {
	c := core.Current()
	if !g.encloses(name, c) || c.Group().Token == 0 { // a child has no token of its own
		return false
	}
	in, ok := c.Supervisor().(core.Observable)
	return ok && in.Status().Stage == "starting"
}

// callOf returns the call that waits for a request on this node, or nil.
func (g *Group) callOf(request *wirev1.Replacement) *replaceCall {
	if call, here := g.callers.Load(request.GetId()); here {
		return call.(*replaceCall)
	}
	return nil
}

// replace leaves a request in the record and waits for its outcome there. A request that goes with its holder,
// unanswered, is made again of the next.
func (g *Group) replace(ctx context.Context, call *replaceCall, name string, opts []deploy.Option) error {
	id := call.id
	deadline, _ := ctx.Deadline()
	return g.persist(ctx, func(ctx context.Context) (bool, error) {
		r, err := g.store.read(ctx, g.store.recordKey(name))
		if err != nil {
			return errors.Is(err, ErrNotDeployed), err
		}
		switch outcome := outcomeOf(r.FailoverRecord, id); {
		case outcome != nil && len(outcome.GetError()) == 0:
			return true, nil
		case outcome != nil && call.failure.Load() != nil:
			return true, *call.failure.Load()
		case outcome != nil:
			return true, errors.New(string(outcome.GetError()))
		case r.GetUndeployed():
			return true, ErrNotDeployed
		case r.request().GetId() == id:
			return false, errors.New("it has no outcome yet, and may still take effect")
		case r.request() != nil:
			return false, errors.New("an earlier replacement has no outcome yet")
		}
		options, err := merge(r.GetDeployment(), opts)
		if err != nil {
			return true, err
		}
		request := &wirev1.Replacement{Id: id, Holder: r.GetHolder(), Deployment: options, TimeoutNanos: int64(time.Until(deadline))}
		if _, err = g.store.write(ctx, r, func(next *wirev1.FailoverRecord) { next.Replacement = request }); err == nil {
			g.announce()
		}
		return false, err
	})
}

func outcomeOf(r *wirev1.FailoverRecord, id string) *wirev1.ReplacementOutcome {
	for _, outcome := range r.GetOutcomes() {
		if outcome.GetId() == id {
			return outcome
		}
	}
	return nil
}

// merge returns the options that deploy.Replace would arrive at.
func merge(old *wirev1.Deployment, opts []deploy.Option) (*wirev1.Deployment, error) {
	given, err := describeChecked(string(old.GetName()), opts)
	if err != nil {
		return nil, err
	}
	if given.GetKind() != wirev1.Deployment_KIND_EVENT_LOOP || len(given.GetLoopGroup()) > 0 { // one placement drops the other
		old = proto.CloneOf(old)
		old.Kind, old.LoopGroup = wirev1.Deployment_KIND_EVENT_LOOP, nil
	}
	return describeChecked(string(old.GetName()), slices.Concat(optionsOf(old), opts))
}

// replace carries out a request on the holder. The new options are stored as soon as they have the traffic.
func (l *lease) replace(running context.Context, d instance.Deployment, request *wirev1.Replacement) {
	g := l.group
	limit, cancel := context.WithTimeout(running, time.Duration(request.GetTimeoutNanos()))
	defer cancel()
	stopOld, err := d.Replace(g.rt.Root().Detached(limit), l.configure(request.GetDeployment()))
	if err == nil {
		l.adopt(request)
		if call := g.callOf(request); call != nil && call.inside { // the stop would wait for that call, or cancel it
			l.conclude(request, nil)
			select {
			case <-call.returned:
			case <-limit.Done():
			}
			if err := stopOld(); err != nil {
				g.rt.Logger.Error("a deployment did not stop cleanly", "error", err)
			}
			return
		}
		if err = stopOld(); err != nil {
			err = fmt.Errorf("it was replaced, but the old instances did not stop cleanly: %w", err)
		}
	} else if running.Err() != nil || errors.Is(err, deploy.ErrUndeployed) {
		return // the deployment is leaving this node, and the caller asks the next
	}
	l.conclude(request, err)
}

func (l *lease) adopt(request *wirev1.Replacement) {
	l.edit(func(next *wirev1.FailoverRecord) { next.Deployment = request.GetDeployment() })
}

// conclude stores a request's outcome, which lets the next be made.
func (l *lease) conclude(request *wirev1.Replacement, err error) {
	outcome := &wirev1.ReplacementOutcome{Id: request.GetId()}
	if err != nil {
		text := fmt.Sprintf("on node %s: %v", l.group.node, err)
		outcome.Error = []byte(text[:min(len(text), maxErrorText)])
		if call := l.group.callOf(request); call != nil {
			call.failure.Store(&err)
		} else {
			l.group.rt.Logger.Warn("a replacement of a failover deployment failed", "verticle", l.name, "error", err)
		}
	}
	l.edit(func(next *wirev1.FailoverRecord) {
		if next.GetReplacement().GetId() == outcome.GetId() {
			next.Replacement = nil
		}
		if outcomeOf(next, outcome.GetId()) == nil {
			next.Outcomes = append(next.Outcomes[max(0, len(next.Outcomes)+1-keptOutcomes):], outcome)
		}
	})
}
