package placement

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
)

// Only the Keeper's goroutine calls what is in this file.

// comebackWait is how long calls wait for a kind's last host after it has vanished, as it does in a reconnect.
const comebackWait = 3 * time.Second

// pass reads the record, has the shards follow it, writes what this node wants changed, and serves what it has gained.
func (k *Keeper) pass(ctx context.Context, began timer.Instant) error {
	if err := k.takeLease(ctx); err != nil {
		return err
	}
	if !k.Listed() && k.config.Shards.Waiting() { // only members are told of a change
		if err := k.client.CatchUp(ctx); err != nil {
			return err
		}
	}
	record, err := k.client.Get(ctx, k.config.Key)
	if err != nil {
		return err
	}
	o, want, err := k.reconcile(ctx, record)
	if err != nil {
		return err
	}
	k.tellOlderNodes(o)
	if want.takesShards || k.config.Shards.Hosted() || slices.Contains(o.Members, want.self) {
		k.poll()
	}
	return cmp.Or(k.config.Shards.Serve(ctx), k.checkHosted(ctx, o, want, began))
}

// reconcile has the shards follow the record, and writes what this node wants changed. It returns the record as it then is.
func (k *Keeper) reconcile(ctx context.Context, record storage.Record) (*records.Owners, *intent, error) {
	last := k.settled
	if k.isStillSettled(ctx, record) {
		return last.owners, last.want, nil
	}
	k.settled = nil
	o, err := records.DecodeOwners(record.Value)
	if err != nil {
		return nil, nil, err
	}
	if !k.apply(o, true) {
		return nil, nil, storage.ErrConflict // the read lags behind a notice
	}
	want, err := k.intent(ctx, o)
	if err != nil {
		return nil, nil, err
	}
	for i, s := range o.Shards {
		want.drained[i] = k.config.Shards.Drained(uint16(i), s.Epoch)
	}
	want.now = k.client.Now()
	next := nextRecord(o, want)
	switch {
	case !k.mustSeal(o):
	case next != nil:
		next.Sealed = true
	case record.Found:
		next = o.Seal()
	}
	if next != nil {
		return next, want, k.write(ctx, o, next, record.Version)
	}
	k.settle(record, o, want)
	return o, want, nil
}

// mustSeal is true of a new record, and of one that was made by a node which did not know the store's format.
func (k *Keeper) mustSeal(o *records.Owners) bool { return !o.Sealed && k.client.Seals() }

// tellOlderNodes announces a sealed record in the form that they can read. One that has thawed would otherwise go on
// taking its old shards for its own, and serve a volatile kind's keys beside their owners. A notice gains it no shard,
// since it serves one only after reading the stored record.
func (k *Keeper) tellOlderNodes(o *records.Owners) {
	if !o.Sealed || k.peers == nil {
		return
	}
	for _, node := range k.client.OlderNodes() {
		readable := *o
		readable.Sealed = false
		k.config.Announce(node, readable.Encode())
	}
}

// takeLease opens the store if need be, and notes the lease that this node has now.
func (k *Keeper) takeLease(ctx context.Context) error {
	client := k.client
	if client == nil {
		var err error
		if client, err = storeclient.Of(ctx, k.config.Runtime); err != nil {
			return err
		}
		client.LeaseChanges.Add(k.Wake)
	}
	k.applying.Lock()
	defer k.applying.Unlock()
	k.client = client
	k.lease = client.Lease()
	return nil
}

func (k *Keeper) read(ctx context.Context) (*records.Owners, error) {
	record, err := k.client.Get(ctx, k.config.Key)
	if err != nil {
		return nil, err
	}
	return records.DecodeOwners(record.Value)
}

func (k *Keeper) write(ctx context.Context, old, next *records.Owners, version uint64) error {
	next.Clock = k.client.Clock()
	record := next.Encode()
	if err := k.client.CommitBookkeeping(ctx, storage.Put(k.config.Key, record).If(version)); err != nil {
		return err
	}
	k.apply(next, false)
	if k.peers == nil {
		return nil
	}
	told := map[string]bool{"": true, k.peers.NodeID(): true}
	for _, m := range slices.Concat(old.Members, next.Members) {
		if !told[m.Node] {
			told[m.Node] = true
			k.config.Announce(m.Node, record)
		}
	}
	return nil
}

// intent leaves out the time, and which shards have drained.
func (k *Keeper) intent(ctx context.Context, o *records.Owners) (*intent, error) {
	want := &intent{self: records.Member{Lease: k.lease.ID}, dead: map[records.Member]bool{}}
	if k.peers != nil {
		want.self.Node = k.peers.NodeID()
	}
	for _, m := range o.Members {
		holds, err := k.client.Holds(ctx, m.Lease)
		if err != nil {
			return nil, err
		}
		want.dead[m] = !holds
		if holds && o.Sealed {
			_ = k.client.EvictIfOlder(ctx, m.Lease) // LeaseChanges tell of a success, and else the next poll tries again
		}
	}
	live := hosts(o, want.dead)
	isMember := slices.Contains(live, want.self)
	want.takesShards = k.config.Shards.Hosted() && !want.dead[want.self]
	switch {
	case k.config.Runtime.Closing(): // the last host keeps its shards, for the work that its runtime is finishing
		want.takesShards = want.takesShards && isMember && len(live) == 1
	case !isMember && want.takesShards:
		want.takesShards = k.reaches(live)
	}
	return want, nil
}

// reaches reports whether this node and the hosts can call each other. Until they can it takes no shards, which is
// also what makes a second process outside any cluster stand by for the first.
func (k *Keeper) reaches(hosts []records.Member) bool {
	for _, m := range hosts {
		if k.peers != nil && k.peers.Knows(m.Node) {
			continue
		}
		if m != k.unreached {
			k.unreached = m
			k.config.Runtime.Logger.Warn("the kind has a host that this node cannot reach, so it takes no keys until that one "+
				"joins its cluster or has been silent for 5 s", "kind", k.config.Key.Name, "node", m.Node)
		}
		return false
	}
	return k.peers == nil || k.peers.Connected()
}

// checkHosted fails the calls that were made before the pass began, if the kind has no host anywhere.
func (k *Keeper) checkHosted(ctx context.Context, o *records.Owners, want *intent, began timer.Instant) error {
	shards := k.config.Shards
	if len(hosts(o, want.dead)) > 0 || shards.Hosted() && !k.config.Runtime.Closing() {
		k.vanished = 0
		return nil
	}
	if !shards.Waiting() || k.mayComeBack(hosts(o, nil), began) {
		return nil
	}
	if err := k.client.CatchUp(ctx); err != nil {
		return err
	}
	latest, err := k.read(ctx)
	if err == nil && latest.Revision == o.Revision {
		shards.FailWaiting(began, ErrNoHost)
	}
	return err
}

// mayComeBack reports whether hosts whose leases are over have been gone for only a moment.
func (k *Keeper) mayComeBack(lost []records.Member, now timer.Instant) bool {
	if len(lost) == 0 {
		return false
	}
	isKnown := func(m records.Member) bool { return k.peers != nil && k.peers.Knows(m.Node) }
	if k.vanished == 0 || slices.ContainsFunc(lost, isKnown) {
		k.vanished = max(now, 1)
	}
	return now < k.vanished.Add(comebackWait)
}
