package entity

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/shed"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/internal/store/shapes"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
)

// maxHostCalls is how many calls that have not ended a host holds at most.
const maxHostCalls = 65_536

// handOverWait bounds a stop's wait for the store to record who has its shards next, and for its last calls to leave.
// Otherwise the end of its lease frees them.
const handOverWait = 2 * time.Second

// Host makes the instance serve the kind until it ends, with the handlers and settings in opts. Turns are tasks of
// the instance, so handlers use its fields without locks, and its supervision applies. Each key belongs to one of
// the instances that host the kind, and moves to another only once its turn and commit have ended. In a cluster
// the keys are spread over the nodes that host the kind, and Host waits until this one is listed among them.
//
// On a multi-threaded worker, turns of different keys run in parallel on its pool, and may block. Each key still has
// one at a time, but handlers must guard the verticle's own fields.
//
// A stop finishes the requests that the instance has accepted, and leaves stored sends and reminders stored.
// Host refuses a durable kind in a runtime with no store, and a state, body or reply whose type would lose fields.
func (k Kind[S]) Host(ctx *context.Context, opts ...Option) error {
	h := &host{ctx: (*core.Context)(ctx), settings: settings{
		id:        k.id,
		state:     new(stateOf[S]),
		handlers:  map[string]*handler{},
		idleAfter: defaultIdleAfter,
		maxActive: defaultMaxActive,
		maxBytes:  defaultMaxBytes,
		turnLimit: defaultTurnLimit,
	}}
	return k.id.describe(h.start(opts))
}

// hostState is where a host is in its life:
//
//	standingBy → serving → leaving → gone
//	             serving → restarting → gone
//
// A replacement stands by until it takes over. A host that is leaving runs the calls that it has accepted, and one
// that is restarting accepts calls for its instance's next life. It changes under the kind's mutex.
type hostState uint32

const (
	standingBy hostState = iota
	serving
	leaving
	restarting
	gone
)

// host is one life of an instance, as it serves one kind. Its tasks may run in parallel, so they own none of its fields.
type host struct {
	settings
	kind      *kind
	ctx       *core.Context
	timers    *timer.Queue
	port      executor.Port
	link      container.Link[core.Resource]
	successor *core.Group   // whose take-over it stands, or stood, by for; guarded by the kind's mutex
	phase     atomic.Uint32 // a hostState
	overload  shed.Estimate
	gate      storeclient.Gate
	pacer     pacer
	loads     loads
	catalog   *shapes.Catalog // its kind's; nil if that is volatile
	shapes    *shapes.Entry   // its own; nil if its types have no fields

	// A call is counted in accepted before it is queued, and in finished once it has been answered or has gone to another
	// host. Not before its answer, or a stop could go on to cancel a requester whose turn has committed.
	accepted, finished atomic.Uint64
	stored, bytes      atomic.Int64 // of those in between, how many are deliveries, and the size of the others
	reads              atomic.Int64 // that are under way, which are none of those
	active             atomic.Int64 // entities
	pinned             atomic.Int64 // of those entities, the volatile ones that only wait for a reminder
	stateBytes         atomic.Int64 // of their states
	watchers           atomic.Int32 // how many must be told when finished grows

	mu        sync.Mutex                // taken after any shard's
	flushes   executor.WaitList[uint64] // by the count of finished that they wait for
	idle      container.List[*entity]   // the longest idle first
	idleTimer timer.Entry
	idleArmed bool
}

// hostKey is a kind among an instance's values, and in what a crashed life leaves to the next.
type hostKey kindID

var errHostedTwice = errors.New("the instance hosts it already; give all its handlers to one call of Host")

func (h *host) start(opts []Option) (err error) {
	id := h.id
	if h.ctx == nil {
		return core.ErrNilContext
	}
	if err = cmp.Or(checkName("a kind", id.name), option.Apply(&h.settings, opts), h.askKit()); err != nil {
		return err
	}
	if _, twice := h.ctx.Values().Load(hostKey(id)); twice { // before anything of it is stored
		return errHostedTwice
	}
	if !id.volatile {
		if err = h.state.prepare(history{h}); err != nil {
			return fmt.Errorf("%w: the state: %w", eventbus.ErrType, err)
		}
	}
	if h.kind, err = openKind(h.ctx.Public(), h.ctx.Runtime(), id); err != nil {
		return err
	}
	if !id.volatile {
		if err = h.declareShapes(); err != nil {
			return err
		}
		defer h.kind.noteJoining(h)()
		if err = h.declareProjections(); err != nil {
			return err
		}
	}
	if _, twice := h.ctx.Values().LoadOrStore(hostKey(id), true); twice { // another task's call may have come in between
		return errHostedTwice
	}
	h.timers = h.ctx.Timers()
	h.loads.init(h.maxBytes, h.kind.registry.start)
	h.ctx.OpenPort(&h.port, (*turns)(h), executor.Message|executor.Overlapping|executor.Turn)
	var crashed *host
	if instance := h.ctx.Supervisor(); instance != nil {
		crashed, _ = instance.Handover().Claim(hostKey(id)).(*host)
	}
	h.kind.join(h, crashed)
	if !h.ctx.Attach(&h.link, h, core.Crash|core.Cancel) {
		h.OnPhase(core.Cancel, nil)
		return errSenderGone
	}
	if h.kind.placement != nil { // so that no node finds the kind without a host once this returns
		if err = h.kind.placement.Sync(h.ctx.Public()); err != nil {
			h.ctx.Detach(&h.link)
			h.ctx.Values().Delete(hostKey(id))
			h.OnPhase(core.Cancel, nil)
		}
	}
	if err == nil && len(h.feeds) > 0 {
		h.awaitFeedsStored()
		h.ctx.Post(h.consumeFeeds)
	}
	return err
}

func (h *host) is(state hostState) bool { return hostState(h.phase.Load()) == state }

func (h *host) set(state hostState) { h.phase.Store(uint32(state)) }

func (h *host) isParallel() bool { return h.ctx.Group().Kind == core.MultiThreadedWorker }

// runs reports whether the host begins turns.
func (h *host) runs() bool { return h.is(serving) || h.is(leaving) }

// delivers reports whether it also begins those of stored sends and reminders.
func (h *host) delivers() bool { return h != nil && h.is(serving) && !h.ctx.Reached(core.EndIntake) }

func (h *host) backlog() int {
	finished := h.finished.Load() // first, so that the difference is never negative
	return int(h.accepted.Load() - finished)
}

// hasRoom returns the reason, if any, why the host cannot accept a call that was not stored.
func (h *host) hasRoom(activates bool) error {
	switch calls := h.backlog() - int(h.stored.Load()); {
	case calls >= maxHostCalls || h.bytes.Load() > h.maxBytes:
		return fmt.Errorf("%w: the host has %d calls, or its MaxBytes of %d, queued", eventbus.ErrFull, maxHostCalls, h.maxBytes)
	case activates && calls+int(h.pinned.Load()) >= h.maxActive && h.active.Load() >= int64(h.maxActive) && h.longestIdle() == nil:
		return fmt.Errorf("%w: the host has its MaxActive of %d entities, and none is idle", eventbus.ErrFull, h.maxActive)
	}
	return nil
}

// count makes c the host's. The caller holds the mutex of its shard, as does that of uncount.
func (h *host) count(c *call) {
	c.host = h
	h.accepted.Add(1)
	h.countLoad(c, 1)
}

func (h *host) uncount(c *call) {
	h.countLoad(c, -1)
	h.countFinished()
}

// countFinished needs no shard's mutex.
func (h *host) countFinished() {
	finished := h.finished.Add(1)
	if h.watchers.Load() > 0 {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.flushes.WakeIf(func(awaited uint64) bool { return finished >= awaited })
	}
}

func (h *host) countLoad(c *call, sign int64) {
	if c.isStored() {
		h.stored.Add(sign)
	} else if size := int64(len(c.body.data)); size > 0 {
		h.bytes.Add(sign * size)
	}
}

// flush waits until as many calls have ended as have been accepted so far.
func (h *host) flush(ctx std.Context) error {
	h.watchers.Add(1) // before finished is read, so that whoever raises that later wakes us
	defer h.watchers.Add(-1)
	h.mu.Lock()
	defer h.mu.Unlock()
	if accepted := h.accepted.Load(); h.finished.Load() < accepted {
		return h.flushes.Wait(ctx, &h.mu, accepted)
	}
	return nil
}

// awaitIdle waits until none of the hosts that can run turns has a call.
func awaitIdle(ctx std.Context, hosts []*host) error {
	for {
		busy := slices.IndexFunc(hosts, func(h *host) bool { return h.runs() && h.backlog() > 0 })
		if busy < 0 {
			return nil
		}
		if err := cmp.Or(ctx.Err(), hosts[busy].flush(ctx)); err != nil {
			return err
		}
	}
}

// finish waits for the host's calls. With no host left to serve, its shards are still needed by the turns of
// the others that are leaving, so it waits for those too.
func (h *host) finish(ctx std.Context) error {
	hosts := []*host{h}
	if !slices.ContainsFunc(h.kind.allHosts(), func(other *host) bool { return other.is(serving) }) {
		hosts = slices.DeleteFunc(registries.Of(h.kind.rt).allHosts(), func(other *host) bool { return !other.stopsWith(h) })
	}
	return awaitIdle(ctx, hosts)
}

func (h *host) stopsWith(other *host) bool {
	return h.kind == other.kind || h.ctx.Group() == other.ctx.Group()
}

// OnPhase does the host's part in its instance's stop or crash.
func (h *host) OnPhase(phase core.Phase, req *stopping.Request) {
	move := func(to hostState, from ...hostState) (moved bool) {
		h.kind.change(func() {
			if moved = slices.ContainsFunc(from, h.is); moved {
				h.set(to)
			}
		})
		h.recallWaiting()
		return moved
	}
	wait := h.flush
	switch phase {
	case core.EndIntake:
		h.dismissResidents()
	case core.JoinIntake:
		if h.residents != nil && req.Overruns(h.residents.present.Wait) {
			req.Stuck(h.ctx, "a run of "+h.id.name)
		}
	case core.Unroute:
		move(leaving, serving, standingBy)
	case core.Finish:
		wait = h.finish
		fallthrough
	case core.Flush:
		if h.runs() && req.Overruns(wait) {
			req.Stuck(h.ctx, (*turns)(h).String())
		}
		if phase == core.Finish && h.kind.placement != nil {
			limit, cancel := std.WithTimeout(req.Context, handOverWait)
			defer cancel()
			h.kind.awaitRelease(limit)
		}
	case core.Crash:
		if move(restarting, serving) {
			h.ctx.Supervisor().Handover().Put(hostKey(h.kind.kindID), h)
		}
	case core.Cancel:
		move(gone, serving, standingBy, leaving)
	default:
	}
}

// Discard ends a host whose instance has not hosted the kind again after its crash.
func (h *host) Discard(*core.Context) { h.kind.change(func() { h.set(gone) }) }
