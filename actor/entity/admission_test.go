package entity_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	otherJournals = journalsOf(entity.NewKind[journal]("ledger"))
	inASecond     = eventbus.Timeout(time.Second)
)

// runCostly runs a test on a store whose commits take that long.
func runCostly(t *testing.T, cost storetest.Cost, test func(*testing.T, *fixture)) {
	t.Helper()
	t.Parallel()
	slow := storetest.Exclusive(storage.NewMemory())
	slow.Always(cost.Fault)
	slow.DelayReads(time.Millisecond)
	runOn(t, &faultyStore{Backend: slow}, durableJournals, test)
}

// traffic makes calls at a set rate, whether or not the earlier ones have ended.
type traffic struct {
	call      func(key string) error
	made      int
	succeeded atomic.Int64
	running   sync.WaitGroup
}

// offer returns how many calls a second have succeeded meanwhile. Each call has a key of its own.
func (tr *traffic) offer(perSecond int, d time.Duration) int {
	const step = 20 * time.Millisecond
	before := tr.succeeded.Load()
	for range d / step {
		for range perSecond / int(time.Second/step) {
			tr.made++
			key := strconv.Itoa(tr.made)
			tr.running.Go(func() {
				if tr.call(key) == nil {
					tr.succeeded.Add(1)
				}
			})
		}
		time.Sleep(step)
	}
	return int(float64(tr.succeeded.Load()-before) / d.Seconds())
}

func TestAnOverloadedStoreStaysNearItsCapacity(t *testing.T) {
	const capacity = 100 // calls a second, each of which costs 10 ms
	const ms = time.Millisecond
	request := func(line string) func(*fixture, string) error {
		return func(f *fixture, key string) error { return f.try(key, line, inASecond) }
	}
	large := strings.Repeat("x", 10_000)
	for name, load := range map[string]struct {
		cost storetest.Cost
		then script
		call func(f *fixture, key string) error
	}{
		"requests":        {storetest.Cost{Write: 10 * ms}, sleeper, request("0s")},
		"a distant store": {storetest.Cost{Commit: 20 * ms, Write: 10 * ms}, sleeper, request("0s")},
		"turns that wait": {storetest.Cost{Write: 10 * ms}, sleeper, request("300ms")},
		"large states": {storetest.Cost{Commit: ms, Byte: time.Microsecond}, nil, func(f *fixture, key string) error {
			return testutil.Err(f.add.Request(f.Ctx, key, large, inASecond))
		}},
		"IDs": {storetest.Cost{Write: 5 * ms}, sleeper, func(f *fixture, key string) error {
			return f.try(key, "0s", inASecond, entity.ID(key))
		}},
		"nested requests": {storetest.Cost{Write: 5 * ms}, func(turn *journalTurn, line string) error {
			return testutil.Err(durableJournals.add.Request(turn, "inner"+turn.Key, line))
		}, request("line")},
		"sends": {storetest.Cost{Write: 10 * ms}, nil, func(f *fixture, key string) error {
			return otherJournals.add.Send(f.Ctx, key, "line", inASecond) // which has no host, so they are only stored
		}},
	} {
		for _, times := range []int{4, 10} {
			t.Run(name+"/"+strconv.Itoa(times), func(t *testing.T) {
				if times > 4 {
					short.Skip(t, "it makes thousands of calls")
				}
				runCostly(t, load.cost, func(t *testing.T, f *fixture) {
					f.serve(load.then)
					tr := &traffic{call: func(key string) error { return load.call(f, key) }}
					defer tr.running.Wait()
					tr.offer(capacity/2, time.Second)
					onset := tr.offer(times*capacity, 4*time.Second)
					steady := tr.offer(times*capacity, 3*time.Second)
					tr.offer(capacity/2, time.Second)
					after := tr.offer(capacity/2, time.Second)
					t.Logf("successes a second: %d at the onset, then %d, and %d at half the capacity", onset, steady, after)
					if steady < capacity*7/10 || after < capacity/2*9/10 {
						t.Fail()
					}
				})
			})
		}
	}
}

func TestAFloodOfOneKindStarvesNoOther(t *testing.T) {
	runCostly(t, storetest.Cost{Write: 10 * time.Millisecond}, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		f.Deploy(otherJournals.host(nil))
		flood := &traffic{call: func(key string) error { return f.try(key, "0s", inASecond) }}
		defer flood.running.Wait()
		flood.offer(400, 2*time.Second)
		var flooding sync.WaitGroup
		defer flooding.Wait()
		flooding.Go(func() { flood.offer(400, 2*time.Second) })
		soon := eventbus.Timeout(400 * time.Millisecond)
		for i := range 5 {
			testutil.OK(t, testutil.Err(otherJournals.add.Request(f.Ctx, strconv.Itoa(i), "line", soon)))
			testutil.OK(t, testutil.Err(f.read.Request(f.Ctx, "viewed", struct{}{}, eventbus.Timeout(10*time.Millisecond))))
		}
	})
}

func TestAnIdleKeyCommitsBesideABacklogOfReminders(t *testing.T) {
	const backlog = 1000
	runCostly(t, storetest.Cost{Write: 2 * time.Millisecond}, func(t *testing.T, f *fixture) {
		due := fromNow(time.Minute)
		var reminded atomic.Int64
		f.serve(func(turn *journalTurn, line string) error {
			if line == "set" {
				return f.act.Remind(turn, "tick", due, "tick")
			}
			reminded.Add(1)
			return nil
		})
		setting := &traffic{call: func(key string) error { return f.try(key, "set") }}
		setting.offer(backlog, time.Second)
		setting.running.Wait()
		time.Sleep(time.Until(due) + 500*time.Millisecond)
		testutil.OK(t, testutil.Err(f.add.Request(f.Ctx, "idle", "line", eventbus.Timeout(300*time.Millisecond))))
		if reminded.Load() > backlog/2 {
			t.Errorf("%d reminders have had their turns, which is more than the store can have taken", reminded.Load())
		}
		time.Sleep(time.Until(due.Add(5 * time.Second))) // each has two writes
		testutil.Equal(t, reminded.Load(), backlog)
	})
}

// congest stalls the store under more than its window holds, and returns the number of turns that have begun since.
func (f *fixture) congest() (begun *atomic.Int64, resume func()) {
	begun = new(atomic.Int64)
	f.serve(func(*journalTurn, string) error {
		begun.Add(1)
		return nil
	})
	f.Deploy(otherJournals.host(nil))
	resume = f.disk.stall(nil)
	large := strings.Repeat("x", 200_000)
	for i := range 200 {
		otherJournals.add.RequestAsync(f.Ctx, strconv.Itoa(i), large, eventbus.Timeout(time.Hour))
	}
	time.Sleep(time.Second)
	return begun, resume
}

func TestCallsWaitForAStalledStoreUntilTheirOwnDeadlines(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		begun, resume := f.congest()
		patient := f.begin("patient", "a", eventbus.Timeout(time.Minute))
		testutil.Takes(t, time.Second, func() { failsWith(t, f.try("hasty", "b", inASecond), eventbus.ErrTimeout, false) })
		f.expect("hasty", "") // so its key is free
		failsWith(t, f.add.Send(f.Ctx, "hasty", "c", inASecond), eventbus.ErrTimeout, false)
		time.Sleep(40 * time.Second)
		testutil.Equal(t, begun.Load(), 0)
		resume()
		testutil.OK(t, f.outcome(patient))
		f.expect("hasty", "")
	})
}

func TestAStopFinishesTheCallsThatWaitForTheStore(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		diaries := journalsOf(entity.NewKind[journal]("diary"))
		d := f.Deploy(diaries.host(nil))
		_, resume := f.congest()
		waiting := diaries.add.RequestAsync(f.Ctx, "k", "line")
		synctest.Wait()
		time.AfterFunc(time.Second, resume)
		f.undeploy(d)
		testutil.OK(t, f.outcome(waiting))
	})
}

func TestCallsThatWaitForTheStoreEndWithTheirHost(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		diaries := journalsOf(entity.NewKind[journal]("diary"))
		d := f.Deploy(diaries.host(nil))
		_, resume := f.congest()
		defer resume()
		waiting := diaries.add.RequestAsync(f.Ctx, "k", "line", eventbus.Timeout(time.Hour))
		synctest.Wait()
		if d.Undeploy(testutil.Within(t, context.Background(), time.Second)) == nil {
			t.Error("the stop did not wait for the call")
		}
		failsWith(t, f.outcome(waiting), eventbus.ErrGone, false)
	})
}

func TestARequestWithAnIDWaitsOutAStoreThatIsDown(t *testing.T) {
	t.Parallel()
	shared := storetest.Shared(storage.NewMemory())
	runOn(t, &faultyStore{Backend: shared}, durableJournals, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		f.do("k", "0s")
		shared.FailReads(true)
		gone, leave := context.WithCancel(f.Ctx)
		time.AfterFunc(time.Second, leave)
		failsWith(t, testutil.Err(f.act.Request(gone, "k", "1ms", entity.ID("gone"))), context.Canceled, false)
		testutil.Takes(t, 0, func() { f.expect("k", "0s") }) // so its read no longer holds the key
		time.AfterFunc(40*time.Second, func() { shared.FailReads(false) })
		testutil.Equal(t, f.do("k", "2ms", entity.ID("patient"), eventbus.Timeout(50*time.Second)), 2)
	})
}

func TestCallsThatWaitForTheStoreOutliveACrashOfTheirHost(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		diaries := journalsOf(entity.NewKind[journal]("diary"))
		crash := entity.NewMethod[string, int](diaries.kind, "crash")
		panics := crash.View(func(_ *journalTurn, reason string) (int, error) { panic(reason) })
		f.Deploy(diaries.host(nil, panics), deploy.Supervise(actor.Restart(5, time.Minute)))
		_, resume := f.congest()
		first := diaries.add.RequestAsync(f.Ctx, "k", "first")
		second := diaries.add.RequestAsync(f.Ctx, "k", "second")
		synctest.Wait()
		crash.RequestAsync(f.Ctx, "other", "a crash")
		time.Sleep(time.Second)
		testutil.Equal(t, len(f.Panics.All()), 1)
		resume()
		testutil.OK(t, errors.Join(f.outcome(first), f.outcome(second)))
		testutil.Equal(t, testutil.Must(diaries.read.Request(f.Ctx, "k", struct{}{})), "first second")
	})
}
