// Package placement decides which node owns each shard of a kind, and keeps that in the store.
//
// The kind's record lists the nodes that host it, and each shard's owner and next owner. Any node may write it, by
// compare-and-set, under two rules:
//
//   - The next owners divide the shards evenly among the hosts, and as few as possible change.
//   - A shard leaves its owner only by that owner's own write, once the shard has drained there, or after that owner's
//     lease has been revoked. Each commit of a turn is made under its shard's lease, so only one node can commit for a key.
//
// A hand-over is therefore two writes. A node that joins or leaves changes the next owner. The owner sees that, drains the
// shard, and writes the next owner in its place, with a new epoch. The new owner catches up with the store, and serves.
//
// In a store of format 2 the record is sealed. A node that reads only format 1 can then neither join nor hand over, so
// the lease of one that is listed is revoked.
//
// Each write is announced to the other members, only to spare them the wait for their next read.
package placement

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/timer"
)

const (
	// hostPoll is how often a host reads the record, in case a notice of its change was lost.
	hostPoll = time.Second
	// For each keepersPerPoll that a runtime has, they read one hostPoll less often, up to longestPoll of those.
	keepersPerPoll = 64
	longestPoll    = 5
	// waitPoll is how often the record is read while calls wait for an owner.
	waitPoll = 100 * time.Millisecond
	// quickRetries is how many conflicts in a row need no pause. A store that has lost commits gives them for ever.
	quickRetries = 10
)

// ErrNoHost is the cause that FailWaiting is given if no node hosts the kind.
var ErrNoHost = errors.New("no node hosts the kind")

var keepers = core.NewService(func(*core.Runtime) *atomic.Int64 { return new(atomic.Int64) })

var role = executor.NewRole("entity")

// Shards is this node's side of a kind's shards, which the Keeper drives.
// No method may call the Keeper, but for Wake, WakeSoon, Alone and Listed.
type Shards interface {
	// Hosted reports whether this node is to have shards.
	Hosted() bool
	// Follow brings them into line with the record. Those that it gives to that lease are this node's.
	// Calls never overlap, nor go back to an earlier revision.
	Follow(*records.Owners, *storeclient.Lease)
	// Drained reports whether a shard that this node has in that epoch has no call left, and will take none.
	// Wake is to be called when that becomes so.
	Drained(index uint16, epoch uint64) bool
	// Serve opens those that Follow has given to this node. It may wait.
	Serve(context.Context) error
	// Waiting reports whether any call waits for an owner, or for its answer.
	Waiting() bool
	// FailWaiting fails the calls that wait for an owner, and were made by then.
	FailWaiting(madeBy timer.Instant, cause error)
}

// Config is what a Keeper needs.
type Config struct {
	Runtime *core.Runtime
	Timers  *timer.Queue
	// Key is that of the kind's record.
	Key    storage.Key
	Shards Shards
	// Announce sends a new record to another node, which gives it to Notice. It may be lost.
	Announce func(node string, record []byte)
	// Warn logs trouble that may last.
	Warn func(message string, args ...any)
}

// Keeper keeps a kind's record, and this node's shards, in line with each other. One goroutine makes passes over
// them: at once if woken, and otherwise when the timer says. A wake-up during a pass leads to another, so none is lost.
type Keeper struct {
	config  Config
	peers   *peers.Peers  // nil outside a cluster
	running *atomic.Int64 // how many keepers its runtime has started

	// These are as of the last record that the shards have followed.
	alone, listed atomic.Bool

	// The goroutine owns these.
	vanished  timer.Instant  // when the last host was first found to be gone, or zero
	unreached records.Member // the host for which this node last stood by
	settled   *settled       // nil unless the last pass left nothing to do

	// applying is taken before any lock of the shards'. The goroutine alone writes client and lease.
	applying sync.Mutex
	client   *storeclient.Client
	lease    *storeclient.Lease // under which this node has its shards; nil until the first pass
	revision uint64             // the last that the shards have followed

	mu      sync.Mutex       // taken after any other
	wakeup  *executor.Signal // that the goroutine waits on, or will after its pass
	timer   timer.Entry
	due     timer.Instant
	asked   bool   // for the next pass, by more than the poll
	passes  uint64 // that have begun
	err     error  // of the last
	syncing executor.WaitList[uint64]
}

// New returns a Keeper that does nothing until Start.
func New(config Config) *Keeper {
	return &Keeper{config: config, peers: peers.Of(config.Runtime), running: keepers.Of(config.Runtime), wakeup: new(executor.Signal)}
}

// Start makes passes until ctx ends.
func (k *Keeper) Start(ctx context.Context) {
	k.running.Add(1)
	k.config.Runtime.Go(role, func() { k.run(ctx) })
}

// Alone reports whether the record has no other host. If it has, a node that is closing serves until it has handed over.
func (k *Keeper) Alone() bool { return k.alone.Load() }

// Listed reports whether the record has this node among its members, which may be given shards until they have left.
func (k *Keeper) Listed() bool { return k.listed.Load() }

// Wake asks for a pass now.
func (k *Keeper) Wake() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.asked = true
	k.wakeup.Fire()
}

// WakeSoon asks for a pass on behalf of calls that wait for an owner.
func (k *Keeper) WakeSoon() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.asked = true
	k.wakeBy(k.config.Runtime.Now().Add(waitPoll))
}

// poll asks for a pass at the next beat. A runtime's keepers all have the same, so that their reads go together.
func (k *Keeper) poll() {
	beat := timer.Instant(hostPoll) * timer.Instant(min(1+k.running.Load()/keepersPerPoll, longestPoll))
	k.mu.Lock()
	defer k.mu.Unlock()
	k.wakeBy((k.config.Runtime.Now()/beat + 1) * beat)
}

// wakeBy sets the timer, unless it is set for earlier. The caller holds mu.
func (k *Keeper) wakeBy(due timer.Instant) {
	if k.due == 0 || due < k.due {
		k.due = due
		k.config.Timers.Clear(&k.timer)
		k.config.Timers.Set(&k.timer, due, k.wakeup)
	}
}

// Sync waits for a pass that begins after the call, and returns the error of that pass or of a later one.
func (k *Keeper) Sync(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.asked = true
	k.wakeup.Fire()
	if err := k.syncing.Wait(ctx, &k.mu, k.passes+1); err != nil {
		return err
	}
	return k.err
}

// Notice takes a record that another node has announced. It may be called from any goroutine but a task.
func (k *Keeper) Notice(record []byte) {
	if o, err := records.DecodeOwners(record); err == nil { // else the next pass reads it
		k.apply(o, false)
	}
}

func (k *Keeper) run(ctx context.Context) {
	for conflicts := 0; ctx.Err() == nil; {
		wakeup, asked := k.beginPass()
		if asked {
			k.settled = nil
		}
		began := k.config.Runtime.Now()
		err := k.pass(ctx, began)
		if errors.Is(err, storage.ErrConflict) && k.client != nil { // another node wrote the record first
			_ = k.client.CatchUp(ctx) // the next pass meets any error too
			conflicts++
			if conflicts > quickRetries {
				_ = core.Sleep(ctx, waitPoll) // the loop sees the end of ctx
			}
			continue
		}
		conflicts = 0
		if err != nil && ctx.Err() == nil {
			k.passFailed(began, err)
		}
		k.endPass(err)
		_ = wakeup.Wait(ctx) // the loop sees the end of ctx
	}
}

// beginPass returns the signal that asks for the next, and whether more than the poll has asked for this one.
func (k *Keeper) beginPass() (_ *executor.Signal, asked bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.config.Timers.Clear(&k.timer)
	k.due = 0
	k.passes++
	k.wakeup = new(executor.Signal)
	asked = k.asked
	k.asked = false
	return k.wakeup, asked
}

func (k *Keeper) passFailed(began timer.Instant, err error) {
	k.config.Warn("the owners of the kind's keys could not be read or written", "error", err)
	k.poll()
	if k.client == nil || errors.Is(err, records.ErrSchema) { // which no wait will mend
		k.config.Shards.FailWaiting(began, err)
	}
}

func (k *Keeper) endPass(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.err = err
	k.syncing.WakeIf(func(pass uint64) bool { return pass <= k.passes })
}

// apply has the shards follow the record, unless they have seen a later one. With again, it does so even if they have
// seen this one, since the lease may be another.
func (k *Keeper) apply(o *records.Owners, again bool) (applied bool) {
	k.applying.Lock()
	defer k.applying.Unlock()
	if k.lease == nil || o.Revision < k.revision || o.Revision == k.revision && !again {
		return false
	}
	k.revision = o.Revision
	k.alone.Store(!slices.ContainsFunc(hosts(o, nil), func(m records.Member) bool { return m.Lease != k.lease.ID }))
	k.listed.Store(slices.ContainsFunc(o.Members, func(m records.Member) bool { return m.Lease == k.lease.ID }))
	k.client.Observe(o.Clock)
	k.config.Shards.Follow(o, k.lease)
	return true
}
