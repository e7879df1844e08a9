package delivery

import (
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/room"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Of its hosts' MaxBytes, a kind's deliveries take up to a quarter for reading bodies, and another for small sends and
// reminders. Large sends have an eighth, since their turns make copies, and so their slow turns hold up no small one.
// An eighth is for knowing which sends there are, and another for the senders that are held.
const (
	// leastMaxBytes is what a smaller MaxBytes counts as, so that some bodies of any size fit.
	leastMaxBytes = 16 << 20
	// Whatever MaxBytes is, so many small turns may be under way, and so many senders held.
	leastTurns = 16 << 10
	leastHeld  = 64 << 10
	// smallSize is the most that a small send takes.
	smallSize = turnSize + 4<<10
	// turnSize is about what an item takes beside its body, once it is offered.
	turnSize = 1 << 10
	// unknownSize is what is set aside for a body that is being read.
	unknownSize = storage.MaxValue * 5 / 8
	// entrySize is about what an inbox, a line or a listed send takes.
	entrySize = 256
	// heldEntries is how many of those a held sender counts as.
	heldEntries = 3

	// The most and the least sends that are listed at once.
	longestPage  = 4096
	shortestPage = 8
)

// How full a gate may get, in quarters, by taking some for each purpose. A turn that cannot do without
// waits for all four. So what is only kept for later never stands in its way.
const (
	forReadingAhead = 2
	forKeeping      = 3
	forFresh        = 5
)

// Kind is what the queues of a kind's shards have in common. Any goroutine may call its methods.
type Kind struct {
	Runtime *core.Runtime
	Timers  *timer.Queue
	// Store is set before any Target delivers.
	Store Store
	// Outage is what its errors match while it is down.
	Outage error
	// Warn logs trouble that may last.
	Warn func(message string, args ...any)

	reads, large, small    room.Gate
	inboxes, entries, held atomic.Int64
	doubts, resolved       atomic.Uint64
}

// Init follows the setting of the exported fields. What the store has is in doubt at first.
func (k *Kind) Init() {
	start := func(fn func()) { k.Runtime.Go(role, fn) }
	for _, gate := range []*room.Gate{&k.reads, &k.large, &k.small} {
		gate.Init(0, start)
	}
	k.SetMaxBytes(0)
	k.Doubt()
}

// SetMaxBytes gives the sum of the hosts' settings.
func (k *Kind) SetMaxBytes(n int64) {
	quarter := max(n, leastMaxBytes) / 4
	k.reads.SetLimit(quarter)
	k.large.SetLimit(max(quarter/2, leastMaxBytes/4))
	k.small.SetLimit(max(quarter, leastTurns*turnSize))
}

// Bytes returns about how much memory the deliveries keep.
func (k *Kind) Bytes() int64 {
	return k.large.Used() + k.small.Used() + (k.entries.Load()+k.inboxes.Load())*entrySize
}

// Doubt notes that the store may have sends that no queue was told of. Until that is resolved, an inbox is read before
// a send that is handed over, or a request, goes on.
func (k *Kind) Doubt() { k.doubts.Add(1) }

// Doubts returns how many there have been, and whether any of them is still to be resolved.
func (k *Kind) Doubts() (count uint64, open bool) {
	count = k.doubts.Load()
	return count, k.resolved.Load() < count
}

// Resolve ends so many doubts. The caller has since caught up with the store, and has called Overflow for each shard
// that has mail there.
func (k *Kind) Resolve(doubts uint64) {
	for last := k.resolved.Load(); last < doubts && !k.resolved.CompareAndSwap(last, doubts); {
		last = k.resolved.Load()
	}
}

func (k *Kind) gateFor(size int64) *room.Gate {
	if size > smallSize {
		return &k.large
	}
	return &k.small
}

func tryTake(gate *room.Gate, bytes, quarters int64) bool {
	return gate.TryTake(bytes, gate.Limit()/4*quarters)
}

// inboxBytes is how much room one inbox may have for later.
func (k *Kind) inboxBytes() int64 { return k.large.Limit() / max(2*k.inboxes.Load(), 16) }

func (k *Kind) maxEntries() int64 { return k.reads.Limit() / 2 / entrySize }

// isCrowded reports whether inboxes must leave memory, and come round again, for others to have their turn.
func (k *Kind) isCrowded() bool { return k.entries.Load()-2*k.held.Load() > k.maxEntries() }

func (k *Kind) hasRoomForInboxes() bool { return 4*k.inboxes.Load() < k.maxEntries() }

func (k *Kind) holdsTooMany() bool { return k.held.Load() > max(k.maxEntries()/heldEntries, leastHeld) }

// page is how many sends one inbox may list at once.
func (k *Kind) page() int {
	if k.isCrowded() {
		return shortestPage
	}
	share := k.maxEntries() / max(2*k.inboxes.Load(), 1)
	return int(min(max(share, shortestPage), longestPage))
}

func sizeOf(m *storev1.Message) int64 {
	size := turnSize + len(m.GetBody())
	for _, h := range m.GetHeaders() {
		size += len(h.GetName()) + len(h.GetValue())
	}
	return int64(size)
}
