package scheduler

import (
	"bytes"
	"strconv"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/stats"
)

// Reading stacks stops the world. Between reports it is done at most once a second, and for a bounded share of the time.
const (
	minStackPause        = time.Second
	watchedStackFactor   = 20
	unwatchedStackFactor = 1000
	watchedFor           = 5 * time.Second // after a snapshot
)

// block is one task's time over its limit.
type block struct {
	incident stats.Incident
	since    time.Time // when the task was first seen
	seen     time.Time // and last
	stack    string
	// unconfirmed is a newer stack. It is the task's only if that is still running at the next check.
	unconfirmed string
}

// blockLog keeps one incident for each block, and keeps its length and its stack up to date.
type blockLog struct {
	// The watchdog's goroutine owns these.
	ongoing   []*block
	stacksAt  time.Time
	stackCost time.Duration

	mu        sync.Mutex
	stuck     []stats.Incident // the tasks that were over their limit at the last check
	watchedAt time.Time
}

// stuckNow is told whether the caller shows stacks.
func (l *blockLog) stuckNow(watching bool) []stats.Incident {
	l.mu.Lock()
	defer l.mu.Unlock()
	if watching {
		l.watchedAt = time.Now()
	}
	return l.stuck
}

// record is given what one check has found, and the time between checks.
func (l *blockLog) record(log *stats.IncidentLog, found []overdue, now time.Time, period time.Duration) {
	stacks, refresh := sync.OnceValue(l.readStacks), l.stacksAreDue(now)
	var ongoing []*block
	var stuck []stats.Incident
	for _, o := range found {
		if o.watch.block == nil {
			o.watch.block = &block{since: o.watch.since}
		}
		b := o.watch.block
		if b.unconfirmed != "" {
			b.stack, b.unconfirmed = b.unconfirmed, ""
		}
		if o.reportNow {
			b.stack = string(stacks()[o.goroutine])
		} else if refresh {
			b.unconfirmed = string(stacks()[o.goroutine])
		}
		id := b.incident.ID
		b.seen, b.incident = now, o.owner.NewIncident(o.Where, b.stack)
		b.incident.ID, b.incident.For = id, o.For
		if id == 0 {
			b.incident.ID = log.Begin(b.incident)
		} else {
			log.Update(b.incident)
		}
		ongoing, stuck = append(ongoing, b), append(stuck, b.incident)
	}
	for _, b := range l.ongoing {
		if !b.seen.Equal(now) { // its end is seen as late as its start was, so the two errors cancel
			b.incident.For = min(now.Sub(b.since), b.incident.For+period)
			log.Update(b.incident)
		}
	}
	l.ongoing = ongoing
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stuck = stuck
}

func (l *blockLog) stacksAreDue(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	pause := unwatchedStackFactor * l.stackCost
	if now.Sub(l.watchedAt) < watchedFor {
		pause = watchedStackFactor * l.stackCost
	}
	return now.Sub(l.stacksAt) >= max(pause, minStackPause)
}

// readStacks returns every goroutine's, by its id.
func (l *blockLog) readStacks() map[int64][]byte {
	l.stacksAt = time.Now()
	all := stats.AllStacks()
	l.stackCost = time.Since(l.stacksAt)
	stacks := map[int64][]byte{}
	for stack := range bytes.SplitSeq(all, []byte("\n\n")) {
		number, _, _ := bytes.Cut(bytes.TrimPrefix(stack, []byte("goroutine ")), []byte(" "))
		if goroutine, err := strconv.ParseInt(string(number), 10, 64); err == nil {
			stacks[goroutine] = stack
		}
	}
	return stacks
}
