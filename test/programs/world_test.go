package programs

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
)

// outcome is what an op or a run has given.
type outcome struct {
	out string
	err error
}

// String includes what the error matches.
func (o outcome) String() string {
	if o.err == nil {
		return strconv.Quote(o.out)
	}
	failure, _ := errors.AsType[*eventbus.Failure](o.err)
	return fmt.Sprintf("(%v; failure=%v timeout=%t cancelled=%t)", o.err, failure, errors.Is(o.err, eventbus.ErrTimeout), o.isCancelled())
}

func (o outcome) isCancelled() bool { return errors.Is(o.err, workflow.ErrCancelled) }

type ending struct {
	op
	outcome
	took time.Duration
}

// world is all that is outside the runtime, and so outlasts its reboots. mu guards its maps and its alarm.
type world struct {
	t *testing.T

	mu      sync.Mutex
	traces  map[string][]string // by run, the longest that any pass has seen
	returns map[string]outcome  // by run
	undos   map[string]map[int]bool
	// These are by tag.
	endings   map[int]ending
	ids       map[int]string
	tries     map[int]int // of a step, or turns of a ledger
	hasUndone map[int]bool

	countdown int // of things that are to happen before alarm is called
	alarm     func()
}

func newWorld(t *testing.T) *world {
	return &world{
		t: t, traces: map[string][]string{}, returns: map[string]outcome{}, undos: map[string]map[int]bool{},
		endings: map[int]ending{}, ids: map[int]string{}, tries: map[int]int{}, hasUndone: map[int]bool{},
	}
}

// setAlarm has fn called once n more new things have happened.
func (w *world) setAlarm(n int, fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.countdown, w.alarm = n, fn
}

// happened is called under the mutex.
func (w *world) happened() {
	w.countdown--
	if w.countdown == 0 {
		w.alarm()
	}
}

func (w *world) seen(key string, at int, event string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	trace := w.traces[key]
	switch {
	case at == len(trace):
		w.traces[key] = append(trace, event)
		w.happened()
	case trace[at] != event:
		w.t.Errorf("event %d of %s was %q, and on a replay is %q", at, key, trace[at], event)
	}
}

// tried returns the try's number. One that is not live has been cut short before it began.
func (w *world) tried(o op, id string, isLive bool) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, hasEnded := w.endings[o.Tag]
	if hasEnded && isLive {
		w.t.Errorf("step %d is run again after the function has had its result", o.Tag)
	}
	for tag, other := range w.ids {
		if (tag == o.Tag) != (other == id) {
			w.t.Errorf("step %d has the id %s, and step %d had %s", o.Tag, id, tag, other)
		}
	}
	w.ids[o.Tag] = id
	w.tries[o.Tag]++
	w.happened()
	return w.tries[o.Tag]
}

// turned returns the turn's number.
func (w *world) turned(o op) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tries[o.Tag]++
	w.happened()
	return w.tries[o.Tag]
}

func (w *world) ended(o op, result outcome, took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.endings[o.Tag] = ending{o, result, took}
}

func (w *world) returned(key string, result outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.returns[key] = result
}

func (w *world) registered(key string, o op) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.undos[key] == nil {
		w.undos[key] = map[int]bool{}
	}
	w.undos[key][o.Tag] = true
}

func (w *world) undone(o op) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasUndone[o.Tag] = true
}
