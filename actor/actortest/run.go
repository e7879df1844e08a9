package actortest

import (
	"context"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/petermattis/goid"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// closeTimeout outlasts the default timeout of the requests that a test may leave unanswered.
	closeTimeout = 10 * time.Minute

	longHorizon  = 366 * 24 * time.Hour
	shortHorizon = time.Minute
	busySteps    = 100_000
	endlessSteps = 2_000_000 // with no time passing
)

// run is the bubble's main goroutine. It takes the steps, and the test function has a goroutine of its
// own, so that the kit can still report and close when that is stuck.
func (k *Kit) run(t *testing.T, test func(*testing.T, *Kit)) {
	k.begin(t)
	var returned atomic.Bool
	k.testThread = k.scheduler.spawn(func() {
		defer k.announce(&returned)
		defer func() {
			if cause := recover(); cause != nil {
				t.Errorf("the test function panicked: %v\n\n%s", cause, debug.Stack())
			}
		}()
		k.locked(func() { k.testGoroutine = goid.Get() })
		test(t, k)
	})
	if !k.runUntil(&returned, true) {
		k.scheduler.kill(k.testThread)
	}

	var closed atomic.Bool
	k.scheduler.spawn(func() {
		defer k.announce(&closed)
		limit, cancel := context.WithDeadline(context.Background(), k.endDelays().Add(closeTimeout))
		defer cancel()
		k.releaseRequests(func(heldRequest) bool { return true }) // while their hosts are still there
		failedBefore := t.Failed()
		if err := k.Runtime().Close(limit); err == nil {
			k.awaitKilled()
		} else if !failedBefore && !k.expectsLeaks() {
			t.Errorf("actortest: closing the runtime: %v", err)
		}
	})
	if k.runUntil(&closed, false) {
		k.scheduler.finish()
	}
	time.Sleep(10 * time.Millisecond) // protoactor's dead-letter throttle ends
	k.end()
}

func (k *Kit) begin(t *testing.T) {
	k.t, k.trace.start, k.scheduler.wake = t, time.Now(), make(chan struct{}, 1)
	k.bubble.Store(new(ownBubble()))
	k.records = storage.NewMemory()
	k.start(nil)
}

func (k *Kit) announce(done *atomic.Bool) {
	done.Store(true)
	k.scheduler.wakeKit()
}

// wait is what has passed since the test function last ran.
type wait struct {
	since      time.Time
	steps      int
	stepsAtNow int
}

// runUntil takes steps, and lets time pass when there are none, until done. It reports false if it gave up.
func (k *Kit) runUntil(done *atomic.Bool, inTest bool) bool {
	w := wait{since: time.Now()}
	timer := time.NewTimer(longHorizon)
	defer timer.Stop()
	for {
		synctest.Wait()
		failed := k.t.Failed()
		k.mu.Lock()
		k.trace.frozen = failed
		aborted, advancing, horizon := k.aborted, k.advancing, k.horizon
		k.mu.Unlock()
		if done.Load() {
			return true
		} else if inTest && aborted {
			return false
		}

		switch th := k.scheduler.takeStep(); {
		case th == k.testThread:
			w = wait{since: time.Now()}
			continue
		case th != nil:
			w.steps++
			w.stepsAtNow++
			if w.stepsAtNow < endlessSteps {
				continue
			}
			synctest.Wait()
			k.t.Errorf("actortest: it never settles: %d steps have run with no time passing", w.stepsAtNow)
			return false
		}

		k.reportBlockedLoops()
		if horizon == 0 || !inTest {
			horizon = longHorizon
			if w.steps >= busySteps {
				horizon = shortHorizon
			}
		}
		waited := time.Since(w.since)
		if waited >= horizon && inTest && !advancing && !k.waitEndsByItself() {
			k.t.Errorf("actortest: the test has waited %v of virtual time for something that does not come\n%s",
				waited, k.describeWaits())
			return false
		} else if waited >= horizon {
			w, waited = wait{since: time.Now()}, 0
		}
		timer.Reset(horizon - waited)
		before := time.Now()
		select {
		case <-k.scheduler.wake:
		case <-timer.C:
		}
		if time.Now().After(before) {
			w.stepsAtNow = 0
		}
	}
}

func (k *Kit) end() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.seed == fixedSeed && !k.t.Skipped() { // under Explore, only some schedules may have them
		k.panics.check(k.t, "a panic")
		k.deadLetters.check(k.t, "a dead letter")
	}
	if !k.stuckExpected && !k.t.Skipped() {
		k.checkParked()
	}
	k.failed, k.skipped = k.t.Failed(), k.t.Skipped()
	if k.log.Len() > 0 && (k.failed || !k.quiet) {
		k.t.Logf("the runtime's log:\n%s", &k.log)
	}
	if k.failed && k.trace.count > 0 {
		k.t.Logf("what led up to it:\n%s", &k.trace)
	}
}
