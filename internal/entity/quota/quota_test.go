package quota_test

import (
	"context"
	"encoding/binary"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/quota"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var hot = records.At("wallet", "hot")

// inbox is a Limiter with a store in which only the hot key has sends, numbered from head to tail.
type inbox struct {
	quota.Limiter
	pageTime            time.Duration
	head, tail, parked  atomic.Int64
	pages, othersCounts atomic.Int64
	down                atomic.Bool
}

func run(t *testing.T, stored int64, pageTime time.Duration, test func(*testing.T, *inbox)) {
	t.Helper()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		in := &inbox{pageTime: pageTime}
		in.Init((*core.Context)(r.Ctx).Runtime())
		in.tail.Store(stored)
		test(t, in)
		time.Sleep(time.Minute) // for the last count
	})
}

func (in *inbox) Keys(_ context.Context, r storage.Range) (keys []storage.Key, _ error) {
	if r.ID != hot.Key {
		in.othersCounts.Add(1)
		return nil, nil
	}
	in.pages.Add(1)
	time.Sleep(in.pageTime)
	if in.down.Load() {
		return nil, io.EOF
	}
	if r.Table == storage.Stuck {
		for i := range in.parked.Load() {
			keys = append(keys, hot.Stuck(true, strconv.Itoa(int(i))), hot.Stuck(false, strconv.Itoa(int(i))))
		}
		return keys, nil
	}
	next := in.head.Load()
	if r.AfterItem != "" {
		next = max(next, int64(binary.BigEndian.Uint64([]byte(r.AfterItem)))+1)
	}
	keys = make([]storage.Key, max(min(in.tail.Load()-next, int64(r.Limit)), 0))
	last := len(keys) - 1
	if last >= 0 { // a count goes on from it, and looks at no other
		keys[last] = hot.Inbox(string(binary.BigEndian.AppendUint64(nil, uint64(next)+uint64(last))))
	}
	return keys, nil
}

func (in *inbox) send(fromDelivery bool) bool {
	taken := testutil.Must(in.Take(context.Background(), in, hot, fromDelivery))
	if taken {
		in.tail.Add(1)
	}
	return taken
}

// fill sends until it is refused, and checks that the inbox is then at the limit or a little over.
func (in *inbox) fill(t *testing.T, fromDelivery bool, limit int64) {
	t.Helper()
	most := limit + quota.MaxInbox/7
	size := func() int64 { return in.tail.Load() - in.head.Load() + in.parked.Load() }
	for size() <= most && in.send(fromDelivery) {
		continue
	}
	if size() < limit || size() > most {
		t.Fatalf("the inbox has %d sends, for a limit of %d", size(), limit)
	}
}

func TestAFullInboxTakesMoreOnlyFromASenderThatEmptiesOne(t *testing.T) {
	run(t, 0, time.Millisecond, func(t *testing.T, in *inbox) {
		in.fill(t, false, quota.MaxInbox)
		in.fill(t, true, 2*quota.MaxInbox)
		in.head.Store(in.tail.Load())
		time.Sleep(2 * time.Second)
		in.fill(t, false, quota.MaxInbox)
	})
}

func TestParkedSendsCountAndFailingOnesOnlyOnce(t *testing.T) {
	for parked, want := range map[int64]bool{200: true, 600: false} {
		run(t, quota.MaxInbox-600, 0, func(t *testing.T, in *inbox) {
			in.parked.Store(parked)
			for range 300 {
				in.send(false)
				synctest.Wait()
			}
			testutil.Equal(t, in.send(false), want)
		})
	}
}

func TestSendersToALongInboxDoNotWaitAndCountingIsASmallShare(t *testing.T) {
	for _, stored := range []int64{32_000, 2 * quota.MaxInbox} {
		run(t, stored, 20*time.Millisecond, func(t *testing.T, in *inbox) {
			var waits atomic.Int64
			var senders sync.WaitGroup
			for range 30 {
				senders.Go(func() {
					for range 1000 {
						began := time.Now()
						in.send(false)
						waits.Add(min(int64(time.Since(began)), 1))
						time.Sleep(100 * time.Millisecond)
					}
				})
			}
			senders.Wait()
			testutil.Equal(t, waits.Load() > 0, stored > quota.MaxInbox)
			counting := time.Duration(in.pages.Load()) * in.pageTime
			if counting > 10*time.Second {
				t.Errorf("counting took %v of 100 s", counting)
			}
		})
	}
}

func TestAKeyThatDrainsAsFastAsItFillsIsNeverRefused(t *testing.T) {
	for _, stored := range []int64{0, quota.MaxInbox - 10} {
		run(t, stored, 5*time.Millisecond, func(t *testing.T, in *inbox) {
			for i := range 2 * quota.MaxInbox {
				if !in.send(false) {
					t.Fatalf("send %d was refused, with %d stored", i, stored)
				}
				in.head.Add(1)
				if i%100 == 0 {
					time.Sleep(5 * time.Millisecond)
				}
			}
		})
	}
}

func TestAFullInboxIsFoundAmongManyKeysAndNotForgotten(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes millions of sends")
	}
	run(t, quota.MaxInbox, 0, func(t *testing.T, in *inbox) {
		for i := range 20_000 { // more than have estimates
			busy := records.At("wallet", strconv.Itoa(i))
			for range 257 {
				testutil.Must(in.Take(t.Context(), in, busy, false))
			}
			synctest.Wait()
			in.send(false)
		}
		testutil.Equal(t, in.othersCounts.Load() >= 2*19_000, true)
		testutil.Equal(t, in.tail.Load() < quota.MaxInbox+2100, true)
	})
}

func TestOnlyASenderThatNeedsACountGetsItsError(t *testing.T) {
	run(t, 0, time.Second, func(t *testing.T, in *inbox) {
		in.down.Store(true)
		for range quota.MaxInbox/8 + 256 {
			testutil.Equal(t, in.send(false), true)
		}
		brief, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		testutil.Is(t, testutil.Err(in.Take(brief, in, hot, false)), context.DeadlineExceeded)
		testutil.Is(t, testutil.Err(in.Take(t.Context(), in, hot, false)), io.EOF)
		testutil.Equal(t, in.pages.Load(), 1)
		in.down.Store(false)
		testutil.Equal(t, in.send(false), true)
	})
}

func BenchmarkTake(b *testing.B) {
	for _, count := range []int{1, 100_000} {
		b.Run("keys="+strconv.Itoa(count), func(b *testing.B) {
			in := new(inbox)
			in.Init((*core.Context)(testutil.New(b).Ctx).Runtime())
			keys := make([]records.Location, count)
			for i := range keys {
				keys[i] = records.At("wallet", strconv.Itoa(i))
			}
			for i := 0; b.Loop(); i++ {
				testutil.Must(in.Take(context.Background(), in, keys[i%count], false))
			}
		})
	}
}
