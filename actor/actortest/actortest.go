// Package actortest tests verticles alone, in virtual time, and searches their schedules for races.
//
// It runs the real contexts, bus and deployments. Only two things differ: the clock is that of
// testing/synctest, and one task runs at a time, in an order that the kit chooses. While the test function
// runs, nothing else does; while it waits, everything else does. Under Explore, others may also run just
// before each of its sends. After a wait that is not Vertigo's, such as time.Sleep, call [Kit.Settle].
//
// A test fails, unless it says that it expects them, on a panic, on a dead letter, on a delivery or run that it
// leaves parked, and on anything that still runs after the kit has closed its runtime.
// It also fails if it waits for what never comes.
// A task that blocks its instance is logged, or with [Kit.FailOnBlocking] fails the test.
//
// The runtime has a store in memory, which outlasts [Kit.Reboot]. Its servers listen in memory too: see [Kit.Client].
package actortest

import (
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"
)

const (
	seedVariable = "VERTIGO_SEED"
	fixedSeed    = 0

	defaultPatience = 10 * time.Second
)

// Run runs test with a new runtime, on one fixed schedule: whatever has been ready longest runs next.
// test runs on a goroutine of its own, not as a task, and may block.
// As in any synctest bubble, it cannot call t.Run, t.Parallel or t.Deadline.
func Run(t *testing.T, test func(*testing.T, *Kit)) {
	t.Helper()
	runSchedules(t, fixedSeed, 1, test)
}

// Explore runs test on that many schedules, each with a new runtime, and stops at the first that fails.
// The failure gives a trace of the messages and a seed. With VERTIGO_SEED set to that seed in the
// environment, Explore runs that one schedule again. Otherwise test runs as under Run.
func Explore(t *testing.T, schedules int, test func(*testing.T, *Kit)) {
	t.Helper()
	if schedules < 1 {
		t.Fatalf("actortest: the number of schedules must be at least 1, not %d", schedules)
	}
	first := uint64(1)
	if text := os.Getenv(seedVariable); text != "" {
		seed, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		if err != nil {
			t.Fatalf("actortest: %s must be a whole number, not %q", seedVariable, text)
		}
		first, schedules = seed, 1
	}
	runSchedules(t, first, schedules, test)
}

// sharedSystem spares each schedule the milliseconds that an actor system takes to make.
var sharedSystem = sync.OnceValue(func() *protoactor.ActorSystem {
	return protoactor.NewActorSystem(
		protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		protoactor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
})

// runSchedules runs the bubbles on another goroutine and watches them in real time, because a bubble
// in which somebody waits for a mutex, or spins, never ends.
func runSchedules(t *testing.T, first uint64, count int, test func(*testing.T, *Kit)) {
	t.Helper()
	if test == nil {
		t.Fatal("actortest: the test function is nil")
	}
	sharedSystem() // outside any bubble

	var current atomic.Pointer[Kit]
	blocks := &blockLog{looks: map[string]int{}, logged: map[string]bool{}}
	current.Store(newKit(first, count > 1, blocks))
	passed := make(chan bool, 1)
	go func() {
		ok := false
		defer func() { passed <- ok }() // synctest.Test ends this goroutine if the test fails
		for n := 1; current.Load().inBubble(t, test); n++ {
			if ok = n == count || current.Load().skipped; ok {
				return
			}
			current.Store(newKit(first+uint64(n), true, blocks))
		}
	}()

	ok, hung := awaitOutcome(passed, &current)
	k := current.Load()
	if hung {
		t.Error(k.describeHang())
	}
	if k.seed != fixedSeed && !ok {
		t.Logf("this schedule failed; to replay it, set %s=%d", seedVariable, k.seed)
	}
	switch {
	case !ok:
		t.FailNow()
	case k.skipped:
		t.SkipNow()
	}
}

func awaitOutcome(passed <-chan bool, current *atomic.Pointer[Kit]) (ok, hung bool) {
	ticker := time.NewTicker(50 * time.Millisecond)
	defer ticker.Stop()
	var lastKit *Kit
	var lastSteps uint64
	for since := time.Now(); ; {
		select {
		case ok := <-passed:
			return ok, false
		case now := <-ticker.C:
			if k := current.Load(); k != lastKit || k.scheduler.steps.Load() != lastSteps {
				lastKit, lastSteps, since = k, k.scheduler.steps.Load(), now
			} else if now.Sub(since) > time.Duration(k.patience.Load()) {
				return false, true
			}
		}
	}
}

// inBubble runs one schedule. It reports false if goroutines were left, and does not return on other failures.
func (k *Kit) inBubble(t *testing.T, test func(*testing.T, *Kit)) (ok bool) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		if !strings.Contains(fmt.Sprint(cause), "blocked goroutines remain") {
			t.Errorf("actortest: %v", cause)
			return
		}
		if ok = k.leaksExpected && !k.failed; !ok && !k.failed {
			t.Errorf("actortest: goroutines still run after the runtime has closed; "+
				"start them with Context.Go, or call ExpectLeaks:\n\n%s", k.userStacks())
		}
	}()
	synctest.Test(t, func(t *testing.T) { k.run(t, test) })
	return true
}
