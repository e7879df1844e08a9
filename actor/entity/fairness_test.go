package entity_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// chore is what a turn of the crowd is to do.
type chore struct {
	Name   string
	Due    time.Time     // from when it has waited
	Takes  time.Duration // in a wait, on top of the millisecond for which each turn has its host
	Fails  int           // so many times
	Again  int           // how often it has itself reminded
	Fanout []string      // keys, to each of which it sends Count of Inner
	Count  int
	Inner  *chore
}

var (
	crowd   = entity.NewKind[int]("crowd")
	doChore = entity.NewMethod[chore, struct{}](crowd, "do")
)

// waits has, by name, how many chores were done and the longest that one waited.
type waits struct {
	mu      sync.Mutex
	done    map[string]int
	longest map[string]time.Duration
}

func (w *waits) do(t *entity.Turn[int], c chore) (_ struct{}, err error) {
	waited := time.Since(c.Due)
	time.Sleep(time.Millisecond)
	if t.Attempt() <= c.Fails {
		return struct{}{}, errRefusal
	}
	if c.Takes > 0 {
		err = vertigo.Sleep(t, c.Takes)
	}
	if c.Again > 0 && err == nil {
		next := c
		next.Again--
		next.Due = time.Now().Add(100 * time.Millisecond)
		err = doChore.Remind(t, "again", next.Due, next)
	}
	for i := 0; i < c.Count*len(c.Fanout) && err == nil; i++ {
		c.Inner.Due = time.Now()
		err = doChore.Send(t, c.Fanout[i%len(c.Fanout)], *c.Inner)
	}
	*t.State++
	w.mu.Lock()
	defer w.mu.Unlock()
	w.done[c.Name]++
	w.longest[c.Name] = max(w.longest[c.Name], waited)
	return struct{}{}, err
}

// keysOfShard returns keys that all compete for one shard's turns.
func keysOfShard(prefix string, n int) (keys []string) {
	for i := 0; len(keys) < n; i++ {
		if key := prefix + strconv.Itoa(i); records.ShardOf(key) == 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// A host that can do a thousand turns a second gets hot keys, slow turns, failing senders and reminders at once, for
// far more than it can do or hold. All of it is done in the end, and idle keys are served on time meanwhile.
func TestNoKeyWaitsForAnothersWork(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) { mixWork(t, f, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func mixWork(t *testing.T, f *fixture, dice *rand.Rand) {
	w := &waits{done: map[string]int{}, longest: map[string]time.Duration{}}
	f.Deploy(func(ctx *vertigo.Context) error {
		return crowd.Host(ctx, doChore.Handle(w.do), entity.MaxBytes(int64(1+dice.IntN(32))<<20))
	})
	f.disk.set(storeFaults{delay: time.Duration(1+dice.IntN(4)) * time.Millisecond})
	want := map[string]int{}
	spread := func(from string, keys []string, count int, inner chore) {
		want[inner.Name] += len(keys) * count * (inner.Again + 1)
		want["spread"]++
		testutil.OK(t, doChore.Send(f.Ctx, from, chore{Name: "spread", Due: time.Now(), Fanout: keys, Count: count, Inner: &inner}))
	}
	senders := keysOfShard("sender", 100+dice.IntN(100))
	for _, sender := range senders {
		spread(sender, []string{"beset"}, 1, chore{Name: "failing", Fails: 8})
	}
	spread("a", keysOfShard("slow", 40+dice.IntN(40)), 1, chore{Name: "slow", Takes: 20 * time.Second, Again: 1})
	spread("b", keysOfShard("ticking", 300+dice.IntN(100)), 1, chore{Name: "ticking", Again: 8})
	spread("c", keysOfShard("hot", 20+dice.IntN(20)), 150, chore{Name: "hot"})

	time.Sleep(2 * time.Second)
	for _, key := range keysOfShard("idle", 20) {
		time.Sleep(time.Duration(150+dice.IntN(100)) * time.Millisecond)
		testutil.OK(t, doChore.Send(f.Ctx, key, chore{Name: "idle", Due: time.Now(), Again: 1}))
		testutil.OK(t, doChore.Send(f.Ctx, "beset", chore{Name: "healthy", Due: time.Now()}))
		want["idle"] += 2
		want["healthy"]++
	}
	time.Sleep(10 * time.Minute)

	w.mu.Lock()
	defer w.mu.Unlock()
	testutil.Equal(t, fmt.Sprint(w.done), fmt.Sprint(want))
	for name, bound := range map[string]time.Duration{"idle": 100 * time.Millisecond, "healthy": 200 * time.Millisecond, "ticking": 2 * time.Second} {
		if w.longest[name] > bound {
			t.Errorf("a chore of the sort %q waited for %v", name, w.longest[name])
		}
	}
}

func TestLargeStatesAreLoadedAFewAtATime(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var mu sync.Mutex
		var running, most int
		count := func(n int) {
			mu.Lock()
			defer mu.Unlock()
			running += n
			most = max(most, running)
		}
		d := f.serve(nil)
		for key := range 30 {
			testutil.Must(f.add.Request(f.Ctx, strconv.Itoa(key), strings.Repeat("x", 400<<10)))
		}
		f.undeploy(d)
		f.serve(func(turn *journalTurn, line string) error {
			count(1)
			defer count(-1)
			return sleeper(turn, line)
		}, entity.MaxBytes(8<<20))
		var calls sync.WaitGroup
		for key := range 30 {
			calls.Go(func() { testutil.Is(t, f.try(strconv.Itoa(key), "1s"), nil) })
		}
		calls.Wait()
		testutil.Equal(t, most, 10)
	})
}

// damagedInbox fails each read of a record that has a word in it, as the disk store does for a wrong checksum.
type damagedInbox struct{ storage.Backend }

func (s damagedInbox) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	found, err := s.Backend.Get(ctx, keys)
	for i, record := range found {
		if keys[i].Table == storage.Inboxes && strings.Contains(string(record.Value), "flipped") {
			return nil, storage.ErrDamaged
		}
	}
	return found, err
}

func TestADamagedSendIsParkedAndListed(t *testing.T) {
	t.Parallel()
	runOn(t, &faultyStore{Backend: damagedInbox{storage.NewMemory()}}, durableJournals, func(t *testing.T, f *fixture) {
		for _, line := range []string{"before", "flipped", "after"} {
			testutil.OK(t, f.add.Send(f.Ctx, "a", line))
		}
		f.serve(nil)
		f.expect("a", "before after")
		stuck := f.onlyStuck()
		testutil.Equal(t, stuck.Parked, true)
		testutil.Says(t, stuck.Err, "damaged")
		testutil.OK(t, stuck.Drop(f.Ctx))
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

// Turns that have all the room for large values must hold up no small one, nor a large one that they wait for.
func TestLargeSlowTurnsHoldUpNothingSmallAndDoNotDeadlock(t *testing.T) {
	t.Parallel()
	for _, large := range []string{"send", "state", "reminder"} {
		t.Run(large, func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) { fillRoom(t, f, large) })
		})
	}
}

func fillRoom(t *testing.T, f *fixture, large string) {
	const keys = 14
	padding := strings.Repeat(" ", 400<<10)
	later := entity.NewMethod[string, struct{}](f.kind, "later")
	d := f.serve(func(turn *journalTurn, _ string) error {
		switch large {
		case "reminder":
			return later.Remind(turn, "it", fromNow(time.Minute), padding)
		case "state":
			turn.State.Lines = []string{padding}
			return later.Send(turn, turn.Key, "")
		}
		return later.Send(turn, turn.Key, padding)
	})
	testutil.Must(f.add.Request(f.Ctx, "child", padding))
	for key := range keys {
		f.do(strconv.Itoa(key), "")
	}
	f.undeploy(d)
	time.Sleep(time.Minute)

	var counts struct{ running, most, done atomic.Int64 }
	f.serve(nil, entity.MaxBytes(1<<20), later.Handle(func(turn *journalTurn, _ string) (struct{}, error) {
		counts.most.Store(max(counts.most.Load(), counts.running.Add(1)))
		defer counts.running.Add(-1)
		defer counts.done.Add(1)
		return struct{}{}, errors.Join(vertigo.Sleep(turn, 10*time.Second), testutil.Err(f.read.Request(turn, "child", struct{}{})))
	}))
	time.Sleep(5 * time.Second)
	testutil.Takes(t, 0, func() {
		testutil.OK(t, f.add.Send(f.Ctx, "small", "x"))
		testutil.Equal(t, f.linesFor(f.Ctx, "small"), "x")
	})
	f.read.RequestAsync(f.Ctx, "child", struct{}{}) // which waits for room, ahead of the turns' requests
	time.Sleep(20 * time.Second)
	testutil.Equal(t, len(f.stuck()), 0)
	testutil.Are(t, []int64{counts.done.Load(), counts.most.Load()}, keys, 10)
}

func TestASendThatATurnWaitsForNeedsNoRoom(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		const keys = 14
		padding := strings.Repeat(" ", 400<<10)
		for key := range keys {
			testutil.OK(t, f.act.Send(f.Ctx, strconv.Itoa(key), "first"))
			testutil.OK(t, f.act.Send(f.Ctx, strconv.Itoa(key), padding))
		}
		var asked atomic.Int64
		f.serve(func(turn *journalTurn, line string) error {
			child := "child of " + turn.Key
			if line == "first" {
				return errors.Join(f.add.Send(turn, child, padding[:200<<10]), f.add.Send(turn, child, padding[:200<<10]))
			}
			lines, err := f.add.Request(turn, child, "")
			asked.Add(int64(lines))
			return err
		}, entity.MaxBytes(1<<20))
		synctest.Wait()
		testutil.Equal(t, asked.Load(), 3*keys)
	})
}
