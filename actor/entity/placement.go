package entity

import (
	"cmp"
	std "context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/wirev1"
)

const (
	// hostPoll is how often a host reads the record, in case a notice of its change was lost.
	hostPoll = time.Second
	// waitPoll is how often it is read while calls wait for an owner.
	waitPoll = 100 * time.Millisecond
	// mailPoll is how often a host looks for sends that it was not told of.
	mailPoll = 3 * time.Second
	// quickRetries is how many conflicts in a row need no pause. A store that has lost commits gives them for ever.
	quickRetries = 10
	// comebackWait is how long calls wait for a kind's last host after it has vanished, as it does in a reconnect.
	comebackWait = 3 * time.Second
)

// placement keeps a kind's record of owners, and this node's shards, in line with each other. One goroutine makes
// passes over them: at once if woken, and otherwise when the timer says.
type placement struct {
	kind  *kind
	peers *peers.Peers // nil outside a cluster

	// The goroutine owns these.
	client       *storeclient.Client
	mailSearched timer.Instant
	vanished     timer.Instant // when the last host was first found to be gone, or zero
	unreached    member        // the host for which this node last stood by

	// alone says that the record has no second host. If it has, a node that is closing serves until it has handed over.
	alone atomic.Bool

	applying sync.Mutex // taken before any shard's
	revision uint64
	lease    *storeclient.Lease // under which the shards that are this node's are so; nil until the first pass

	mu      sync.Mutex       // taken after any other
	wakeup  *executor.Signal // that the goroutine waits on, or will after its pass
	timer   timer.Entry
	due     timer.Instant
	passes  uint64 // that have begun
	err     error  // of the last
	syncing executor.WaitList[uint64]
}

func (k *kind) startPlacement() {
	k.placement.kind, k.placement.peers, k.placement.wakeup = k, peers.Of(k.rt), new(executor.Signal)
	k.rt.Go(role, k.placement.run)
}

// wake asks for a pass now.
func (p *placement) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakeup.Fire()
}

// wakeIn asks for one within d.
func (p *placement) wakeIn(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if due := p.kind.rt.Now().Add(d); p.due == 0 || due < p.due {
		p.due = due
		p.kind.timers.Clear(&p.timer)
		p.kind.timers.Set(&p.timer, due, p.wakeup)
	}
}

// sync waits for a pass that begins after the call, and returns the error of that or a later one.
func (p *placement) sync(ctx std.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wakeup.Fire()
	if err := p.syncing.Wait(ctx, &p.mu, p.passes+1); err != nil {
		return err
	}
	return p.err
}

func (p *placement) run() {
	ctx := registries.Of(p.kind.rt).ctx
	for conflicts := 0; ctx.Err() == nil; {
		p.mu.Lock()
		p.kind.timers.Clear(&p.timer)
		p.wakeup, p.due, p.passes = new(executor.Signal), 0, p.passes+1
		wakeup := p.wakeup
		p.mu.Unlock()

		began := p.kind.rt.Now()
		err := p.pass(ctx, began)
		if errors.Is(err, storage.ErrConflict) { // another node wrote the record first
			_ = p.client.CatchUp(ctx) // the next pass meets any error too
			conflicts++
			if conflicts > quickRetries {
				_ = core.Sleep(ctx, waitPoll) // the loop sees its end
			}
			continue
		}
		conflicts = 0
		if err != nil && ctx.Err() == nil {
			p.kind.warn("the owners of the kind's keys could not be read or written", "error", err)
			p.wakeIn(hostPoll)
			if p.client == nil || errors.Is(err, ErrSchema) {
				p.failHeld(began, err)
			}
		}
		p.mu.Lock()
		p.err = err
		p.syncing.WakeIf(func(pass uint64) bool { return pass <= p.passes })
		p.mu.Unlock()
		_ = wakeup.Wait(ctx) // the loop sees its end
	}
}

func (p *placement) pass(ctx std.Context, began timer.Instant) error {
	k := p.kind
	if p.client == nil {
		client, err := storeclient.Of(ctx, k.rt)
		if err != nil {
			return err
		}
		p.client, k.client = client, client // before any shard is this node's
		client.LeaseChanges.Add(p.wake)
	}
	lease := p.client.Lease()
	p.applying.Lock()
	p.lease = lease
	p.applying.Unlock()

	o, version, err := p.read(ctx)
	if err != nil {
		return err
	}
	if !p.apply(o, true) {
		return storage.ErrConflict // the read lags behind a notice
	}
	want, err := p.intent(ctx, o, lease)
	if err != nil {
		return err
	}
	if next := o.after(want); next != nil {
		next.clock = p.client.Clock()
		record := next.encode()
		if err := p.client.CommitBookkeeping(ctx, storage.Put(k.recordKey(), record).If(version)); err != nil {
			return err
		}
		p.apply(next, false)
		p.announce(record, slices.Concat(o.members, next.members))
		o = next
	}
	if want.hosts || k.isHosted() || slices.Contains(o.members, want.self) {
		p.wakeIn(hostPoll)
	}
	return cmp.Or(p.serveArrivals(ctx), p.checkHosted(ctx, o, want, began), p.searchMail())
}

func (p *placement) read(ctx std.Context) (*owners, uint64, error) {
	record, err := p.client.Get(ctx, p.kind.recordKey())
	if err != nil {
		return nil, 0, err
	}
	o, err := decodeOwners(record.Value)
	return o, record.Version, err
}

func (p *placement) intent(ctx std.Context, o *owners, lease *storeclient.Lease) (*intent, error) {
	k := p.kind
	want := &intent{self: member{lease: lease.ID}, dead: map[member]bool{}}
	if p.peers != nil {
		want.self.node = p.peers.NodeID()
	}
	for _, m := range o.members {
		holds, err := p.client.Holds(ctx, m.lease)
		if err != nil {
			return nil, err
		}
		want.dead[m] = !holds
	}
	hosts := o.hosts(want.dead)
	isMember := slices.Contains(hosts, want.self)
	switch want.hosts = k.isHosted() && !want.dead[want.self]; {
	case k.rt.Closing(): // the last host keeps its shards, for the work that its runtime is finishing
		want.hosts = want.hosts && isMember && len(hosts) == 1
	case !isMember && want.hosts:
		want.hosts = p.reaches(hosts)
	}
	for i := range k.shards {
		s := &k.shards[i]
		s.mu.Lock()
		want.drained[i] = s.state() == drained && s.route.epoch == o.shards[i].epoch
		s.mu.Unlock()
	}
	return want, nil
}

// reaches reports whether this node and the hosts can call each other. Until they can it takes no shards, which is
// also what makes a second process outside any cluster stand by for the first.
func (p *placement) reaches(hosts []member) bool {
	for _, m := range hosts {
		if p.peers == nil || !p.peers.Knows(m.node) {
			if m != p.unreached {
				p.unreached = m
				p.kind.rt.Logger.Warn("the kind has a host that this node cannot reach, so it takes no keys until that one "+
					"joins its cluster or has been silent for 5 s", "kind", p.kind.name, "node", m.node)
			}
			return false
		}
	}
	return p.peers == nil || p.peers.Connected()
}

// apply brings the shards into line with the record, unless they have seen a later one. With again, it does so even if
// they have seen this one, since the lease may be another. It may be called from any goroutine but a task.
func (p *placement) apply(o *owners, again bool) (applied bool) {
	p.applying.Lock()
	defer p.applying.Unlock()
	if p.lease == nil || o.revision < p.revision || o.revision == p.revision && !again {
		return false
	}
	p.revision = o.revision
	p.alone.Store(!slices.ContainsFunc(o.hosts(nil), func(m member) bool { return m.lease != p.lease.ID }))
	p.kind.client.Observe(o.clock)
	for i := range p.kind.shards {
		p.kind.shards[i].follow(o.shards[i], p.lease)
	}
	return true
}

// announce spares the other members the wait for their next read.
func (p *placement) announce(record []byte, members []member) {
	told := map[string]bool{"": true}
	for _, m := range members {
		if p.peers != nil && !told[m.node] && m.node != p.peers.NodeID() {
			told[m.node] = true
			registries.Of(p.kind.rt).callers.Store(m.node, true)
			_ = sendToNode(p.peers, m.node, &wirev1.EntityMessage{Type: wirev1.EntityMessage_TYPE_PLACEMENT, Entity: p.kind.wireKey(""), Body: record}, nil)
		}
	}
}

// serveArrivals begins to serve the shards that this node has been given.
func (p *placement) serveArrivals(ctx std.Context) error {
	k, epochs := p.kind, map[uint16]uint64{}
	for i := range k.shards {
		s := &k.shards[i]
		s.mu.Lock()
		if s.state() == arriving {
			epochs[s.index] = s.route.epoch
		}
		s.mu.Unlock()
	}
	if len(epochs) == 0 {
		return nil
	}
	if !k.volatile {
		// Their last owners' commits come before the record's, and later reads must see them.
		if err := p.client.CatchUp(ctx); err != nil {
			return err
		}
		if err := k.countStuck(ctx, func(index uint16) bool { _, ok := epochs[index]; return ok }); err != nil {
			return err
		}
	}
	for index, epoch := range epochs {
		k.shards[index].serve(epoch)
	}
	if !k.volatile {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.beginSearch()
	}
	return nil
}

// checkHosted fails the calls that were made before the pass began, if the kind has no host anywhere.
func (p *placement) checkHosted(ctx std.Context, o *owners, want *intent, began timer.Instant) error {
	if len(o.hosts(want.dead)) > 0 || p.kind.isHosted() && !p.kind.rt.Closing() {
		p.vanished = 0
		return nil
	}
	if p.kind.remoteCalls.Count() == 0 {
		return nil
	}
	if lost := o.hosts(nil); len(lost) > 0 {
		if p.vanished == 0 || p.peers != nil && slices.ContainsFunc(lost, func(m member) bool { return p.peers.Knows(m.node) }) {
			p.vanished = max(began, 1)
		}
		if began < p.vanished.Add(comebackWait) {
			return nil
		}
	}
	if err := p.client.CatchUp(ctx); err != nil {
		return err
	}
	latest, _, err := p.read(ctx)
	if err == nil && latest.revision == o.revision {
		p.failHeld(began, errNoHost)
	}
	return err
}

func (p *placement) failHeld(madeBy timer.Instant, cause error) {
	for i := range p.kind.shards {
		p.kind.shards[i].failHeld(madeBy, cause)
	}
}

func (p *placement) searchMail() error {
	k := p.kind
	if now := k.rt.Now(); !k.volatile && now >= p.mailSearched.Add(mailPoll) && k.ownedShards() > 0 {
		p.mailSearched = now
		return k.searchIn(storage.Inboxes, (*shard).rescanInboxes)
	}
	return nil
}

// awaitRelease waits until this node has given up its shards, or hosts the kind again.
func (p *placement) awaitRelease(ctx std.Context) {
	for p.kind.ownedShards() > 0 && !p.kind.isHosted() && p.sync(ctx) == nil {
		if p.kind.ownedShards() > 0 && core.Sleep(ctx, firstAdmission) != nil {
			return
		}
	}
}
