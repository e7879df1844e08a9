package executor

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/timer"
)

// Driver gives a lane its slices. It also decides which goroutine calls Drive.
type Driver interface {
	// Next returns the mailbox of the next slice, or nil to end Drive. It may call Lane.Idle and block.
	// It is given the last mailbox back if that has tasks left, and must find it another slice.
	Next(unfinished *Mailbox) *Mailbox
}

// LaneConfig is how a lane runs.
type LaneConfig struct {
	// SliceSize is how many tasks one mailbox runs before the next has its slice.
	SliceSize int
	// OnPool is set for lanes that run on a worker pool.
	OnPool bool
	// Stepped lanes run one task for each call of Drive.
	Stepped bool
	// Labels has the pprof labels of the lane's tasks.
	Labels context.Context
	// Clock, unless it is nil, times a few slices for Lane.Slow.
	Clock timer.Clock
}

// The bits of Lane.flags, which are looked at before each task.
const (
	probed    = 1 << iota // the watchdog has looked since the running task began
	stepping              // for good: Drive runs one task at a time
	stepTaken             // and this Drive has run it
)

// Lane runs the slices of mailboxes, one task at a time. The fiber that runs it is its holder.
type Lane struct {
	driver Driver
	config LaneConfig

	// The holder writes these, and the watchdog reads them and sets probed.
	holder  atomic.Int64 // its goroutine id, or 0
	running atomic.Pointer[Owner]
	flags   atomic.Uint32
	retired atomic.Bool

	// The holder owns these.
	fiber                *Fiber
	current              *Mailbox
	sliceSize, sliceLeft int
	ran, sent            uint64        // tasks, ever
	timed                bool          // the current slice is being timed
	began                timer.Instant // when the timed slice began, at which time sent was sentBefore
	sentBefore           uint64
}

// Init readies the zero Lane for use.
func (l *Lane) Init(driver Driver, config LaneConfig) {
	l.driver, l.config, l.sliceSize = driver, config, config.SliceSize
	if config.Stepped {
		l.flags.Store(stepping)
	}
}

// Driver returns what Init was given.
func (l *Lane) Driver() Driver { return l.driver }

// Config returns what Init was given.
func (l *Lane) Config() *LaneConfig { return &l.config }

// Running returns the owner whose task is running, or nil.
func (l *Lane) Running() *Owner { return l.running.Load() }

// Probe returns the owner whose task is running, if any, and its goroutine. It reports whether that
// same task was running at the last call. This costs a task one load, where timing it would cost a clock read.
func (l *Lane) Probe() (owner *Owner, goroutine int64, same bool) {
	owner, goroutine = l.running.Load(), l.holder.Load()
	return owner, goroutine, l.flags.Or(probed)&probed != 0 && owner != nil
}

// Only the holder, or the driver between calls of Drive, calls the methods below.

// Idle says that no task is running. It lets go of the last one's message and owner.
func (l *Lane) Idle() {
	if l.running.Load() != nil {
		l.running.Store(nil)
	}
	if l.fiber != nil {
		l.fiber.owner, l.fiber.task = nil, Task{}
	}
}

// Retire says that the lane will run no more slices.
func (l *Lane) Retire() { l.retired.Store(true) }

// Ran returns how many tasks the lane's finished slices have run.
func (l *Lane) Ran() uint64 { return l.ran }

// MidSlice reports whether a stepped lane must be driven again to finish a slice.
func (l *Lane) MidSlice() bool { return l.current != nil }

// Slow reports whether the current slice is likely to go on for longer than it takes to wake another lane.
func (l *Lane) Slow() bool { return l.current != nil && l.current.slow }

const (
	// timeEvery is how many slices of a quick mailbox there are to one that reads the clock.
	timeEvery = 32
	// A slice is slow if it takes slowSlice, and slowSend for each task that it sends. One that does little but
	// send would only contend with a lane that ran its receivers meanwhile.
	slowSlice = 20 * time.Microsecond
	slowSend  = 250 * time.Nanosecond
)

func (l *Lane) beginSlice(box *Mailbox) {
	l.current, l.sliceLeft = box, l.sliceSize
	if box.lane.Load() != l {
		box.lane.Store(l)
	}
	if box.untimed > 0 {
		box.untimed--
	} else if clock := l.config.Clock; clock != nil {
		l.timed, l.began, l.sentBefore = true, clock.Now(), l.sent
	}
}

// endSlice returns the mailbox if it has tasks left.
func (l *Lane) endSlice() (unfinished *Mailbox) {
	box := l.current
	l.current, l.ran = nil, l.ran+uint64(l.sliceSize-l.sliceLeft)
	if l.timed {
		took := time.Duration(l.config.Clock.Now() - l.began)
		if l.timed, box.slow = false, took >= max(slowSlice, slowSend*time.Duration(l.sent-l.sentBefore)); !box.slow {
			box.untimed = timeEvery - 1
		}
	}
	if box.release() {
		return nil
	}
	return box
}
