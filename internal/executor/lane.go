package executor

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/timer"
)

// A lane is asleep or awake.
//
//	asleep -> awake   by the sender that finds it asleep, which then calls Driver.Wake
//	awake -> asleep   by its driver, in Sleep, and only if the inbox is empty
//
// Both moves are made under mu, together with the append or the look at the inbox, so a task is either
// seen before the lane sleeps or wakes it. An awake lane has exactly one driver. The fiber that runs it
// is its holder, which owns all its mailboxes and so sends to them without a lock.

// Driver gives a lane a goroutine: for good in an event loop, a turn at a time in a worker pool.
type Driver interface {
	// Wake is called when a sleeping lane gets work. It arranges a call of Drive.
	Wake(*Lane)
	// KeepRunning is asked after each turn whether Drive goes on. With idle set there is nothing to run,
	// and KeepRunning may put the lane to sleep and block until it is woken.
	KeepRunning(idle bool) bool
}

// LaneConfig is what the lanes of one loop or pool have in common.
type LaneConfig struct {
	// Turn is how many tasks one mailbox runs before the next has its turn.
	Turn int
	// Spare is how many queue entries a sleeping lane keeps for reuse.
	Spare int
	// OnPool is set for lanes that run on a worker pool.
	OnPool bool
	// Stepped lanes run one task for each call of Drive.
	Stepped bool
}

const (
	probed      = 1 << iota // the watchdog has looked since the running task began
	urgentInbox             // the inbox holds an urgent task
	stepping                // for good: Drive runs one task at a time
	stepTaken               // and this Drive has run it
)

// cacheLine keeps apart fields that different cores write.
type cacheLine [64]byte

// Lane runs the tasks of its mailboxes, one at a time.
type Lane struct {
	driver Driver
	config LaneConfig
	holder atomic.Int64 // goroutine id of the fiber that runs the lane, or 0
	_      cacheLine

	// The holder owns these. The watchdog reads the two atomics, and others set flags.
	flags                 atomic.Uint32
	running               atomic.Pointer[Owner]
	fiber                 *Fiber
	current               *Mailbox
	turnLeft              int
	firstReady, lastReady *Mailbox
	chunks                chunkStore
	bursts                bursts
	enqueued, ran         uint64 // tasks, ever
	spareInbox            []Task
	_                     cacheLine

	mu     sync.Mutex
	inbox  []Task
	asleep bool
	filled atomic.Bool // the inbox is not empty; written under mu
	watch  *stopwatch  // nil until somebody asks for Busy
}

// stopwatch adds up the time that a lane is awake.
type stopwatch struct {
	clock timer.Clock
	since timer.Instant
	total time.Duration
}

// Busy returns how long the lane has been awake since the first call. Until then it reads no clock.
func (l *Lane) Busy(clock timer.Clock) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.watch == nil {
		l.watch = &stopwatch{clock: clock, since: clock.Now()}
	}
	if l.asleep {
		return l.watch.total
	}
	return l.watch.total + time.Duration(clock.Now()-l.watch.since)
}

// markAwake reports whether the lane was asleep, so that the caller, who holds mu, is to wake its driver.
func (l *Lane) markAwake() bool {
	if !l.asleep {
		return false
	}
	if l.asleep = false; l.watch != nil {
		l.watch.since = l.watch.clock.Now()
	}
	return true
}

// Ran returns how many tasks the lane's finished turns have run. Only its driver calls it.
func (l *Lane) Ran() uint64 { return l.ran }

// Running returns the owner whose task is running, or nil.
func (l *Lane) Running() *Owner { return l.running.Load() }

// Config returns what NewLane was given.
func (l *Lane) Config() LaneConfig { return l.config }

// NewLane returns a sleeping lane.
func NewLane(driver Driver, config LaneConfig) *Lane {
	l := &Lane{driver: driver, config: config, asleep: true}
	if config.Stepped {
		l.flags.Store(stepping)
	}
	return l
}

// sendToInbox queues a task for a sender that does not hold the lane.
func (l *Lane) sendToInbox(t Task) {
	urgent := t.port.traits&Urgent != 0
	l.mu.Lock()
	l.inbox = append(l.inbox, t)
	if len(l.inbox) == 1 {
		l.filled.Store(true)
	}
	wake := l.markAwake()
	l.mu.Unlock()
	if wake {
		l.driver.Wake(l)
	} else if urgent {
		l.flags.Or(urgentInbox)
	}
}

// Interrupt wakes the lane if it sleeps, so that its driver is asked again whether to stay.
func (l *Lane) Interrupt() {
	l.mu.Lock()
	wake := l.markAwake()
	l.mu.Unlock()
	if wake {
		l.driver.Wake(l)
	}
}

// Sleep puts the lane to sleep and reports true, unless it has work. Only its driver calls it.
func (l *Lane) Sleep() bool {
	if l.firstReady != nil || l.current != nil {
		return false
	}
	l.running.Store(nil)
	if l.chunks.made*chunkTasks > l.config.Spare {
		l.chunks = chunkStore{}
	}
	if l.bursts.last != nil {
		if l.bursts.last, l.bursts.growing = nil, nil; l.bursts.free != nil {
			l.bursts.free.next = nil // one is enough to keep
		}
	}
	if cap(l.spareInbox) > l.config.Spare {
		l.spareInbox = nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.inbox) > 0 {
		return false
	}
	if l.asleep = true; cap(l.inbox) > l.config.Spare {
		l.inbox = nil
	}
	if w := l.watch; w != nil {
		w.total += time.Duration(w.clock.Now() - w.since)
	}
	return true
}

// Probe returns the owner whose task is running, if any, and its goroutine. It reports whether that
// same task was running at the last call. This costs a task one load, where timing it would cost a clock read.
func (l *Lane) Probe() (owner *Owner, goroutine int64, same bool) {
	owner, goroutine = l.running.Load(), l.holder.Load()
	return owner, goroutine, l.flags.Or(probed)&probed != 0 && owner != nil
}

// drainInbox moves the inbox into the mailboxes.
func (l *Lane) drainInbox() {
	l.mu.Lock()
	batch := l.inbox
	l.inbox = l.spareInbox
	l.filled.Store(false)
	l.mu.Unlock()
	for i := range batch {
		t := &batch[i]
		l.enqueue(t.port, t.body, t.meta)
	}
	clear(batch)
	l.spareInbox = batch[:0]
}

// enqueue appends a task to its mailbox and makes that ready.
func (l *Lane) enqueue(port *Port, body, meta any) {
	if port.traits&multicast != 0 {
		l.enqueueAll(port, body, meta)
		return
	}
	box := port.box
	queue := &box.queue
	if port.traits&Urgent != 0 {
		queue = &box.urgent
	}
	l.enqueued++
	t := queue.slot(&l.chunks)
	t.port, t.body, t.meta = port, body, meta
	if !box.ready {
		box.ready = true
		l.pushReady(box)
	}
}

func (l *Lane) pushReady(box *Mailbox) {
	if l.firstReady == nil {
		l.firstReady = box
	} else {
		l.lastReady.nextReady = box
	}
	l.lastReady = box
}
