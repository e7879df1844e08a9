package storeclient_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// backlog queues ten seconds of changes, past the window, and returns the outcome of the last.
func (f fixture) backlog() (last <-chan error) {
	f.store.Always(storetest.Cost{Write: time.Millisecond}.Fault)
	for i := range 10_000 {
		last = f.submit(nil, put(strconv.Itoa(i), ""))
	}
	return last
}

func TestBookkeepingAndCatchingUpOvertakeABacklog(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		f.store.Always(storetest.Slow(time.Millisecond))
		testutil.OK(t, f.Commit(ctx, put("first", "")))
		last := f.backlog()
		time.Sleep(time.Second)
		soon := testutil.Within(t, ctx, time.Second)
		testutil.OK(t, f.CatchUp(soon))
		testutil.OK(t, f.CommitBookkeeping(soon, put("owner", "me")))
		testutil.Equal(t, f.value("owner"), "me")
		testutil.Equal(t, len(last), 0)
		testutil.OK(t, <-last)
	})
}

func TestTheLeaseIsRenewedWhileADoneIsSlow(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		contact := f.Contact()
		release := make(chan struct{})
		defer close(release)
		f.Submit(&storeclient.Change{Done: func(error) { <-release }})
		time.Sleep(time.Minute)
		testutil.OK(t, contact.Err())
	})
}

// pooled is a backend with a few connections for reads, whose listings and whose loads of maps never end.
type pooled struct {
	storage.Backend
	connections chan struct{}
}

func (p pooled) Get(ctx context.Context, keys []storage.Key) ([]storage.Record, error) {
	p.connections <- struct{}{}
	defer func() { <-p.connections }()
	if keys[0].Table == storage.MapValues {
		<-ctx.Done()
	}
	return p.Backend.Get(ctx, keys)
}

func (p pooled) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	p.connections <- struct{}{}
	defer func() { <-p.connections }()
	if r.Table == storage.MapValues {
		<-ctx.Done()
	}
	return p.Backend.Scan(ctx, r, maxBytes)
}

func TestTheLeaseIsRenewedWhileLoadsAndListingsAreSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const readers = 4
		view := storetest.New(storage.NewMemory(), storage.Traits{RetriesReads: true, Readers: readers})
		backend := pooled{view, make(chan struct{}, readers)}
		r := testutil.New(t, vertigo.WithStore(storage.AsStore(backend)))
		defer time.Sleep(time.Second) // protoactor's dead-letter throttle ends
		defer func() { testutil.OK(t, r.Close(ctx)) }()
		f := fixtureOf(t, r, view)
		contact := f.Contact()
		limit := testutil.Within(t, ctx, 10*time.Second)
		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { _, _ = f.Scan(limit, storage.Range{Partition: key("").Partition}, 1) })
			callers.Go(func() { _, _ = f.Get(limit, key("a")) })
			synctest.Wait()
		}
		callers.Wait()
		testutil.OK(t, contact.Err())
	})
}

func TestAReadWaitsOutAStoreThatIsDownIfItHasADeadline(t *testing.T) {
	run(t, shared(), func(t *testing.T, f fixture) {
		f.store.FailReads(true)
		testutil.Is(t, testutil.Err(f.Get(ctx, key("a"))), storeclient.ErrUnavailable)
		testutil.Takes(t, 50*time.Second, func() {
			testutil.Is(t, testutil.Err(f.Get(testutil.Within(t, ctx, 50*time.Second), key("a"))), context.DeadlineExceeded)
		})
		time.AfterFunc(40*time.Second, func() { f.store.FailReads(false) })
		testutil.OK(t, testutil.Err(f.GetEach(testutil.Within(t, ctx, 50*time.Second), key("a"), key("b"))))
	})
}

func TestTheQueueIsBoundedInBytesAndTheCongestionEnds(t *testing.T) {
	run(t, exclusive(), func(t *testing.T, f fixture) {
		mebibyte := []byte(strings.Repeat("x", 1<<20))
		testutil.OK(t, f.Commit(ctx, storage.Put(key("a"), mebibyte))) // which takes no time, so the window is at its widest
		resume := f.stall()
		const callers = 100
		var gate storeclient.Gate
		var committed sync.WaitGroup
		committed.Add(callers)
		submitted := testutil.List[int]{}
		for i := range callers {
			ticket := &storeclient.Ticket{Gate: &gate}
			work := func() {
				if f.Enter(ticket) {
					submitted.Add(i)
					f.Submit(&storeclient.Change{Writes: []storage.Write{storage.Put(key("a"), mebibyte)}, Done: func(error) { committed.Done() }})
					f.Leave(ticket)
				}
			}
			ticket.Resume = work
			work()
		}
		time.Sleep(time.Second)
		testutil.Equal(t, len(submitted.All()), 32)
		resume()
		committed.Wait()
		time.Sleep(time.Second)
		testutil.OK(t, f.Commit(ctx, put("b", "")))
		testutil.Equal(t, f.Congested(), false)
	})
}

func TestCallersOfAStoreThatKeepsUpAreNotHeldBack(t *testing.T) {
	for _, latency := range []time.Duration{time.Millisecond, 200 * time.Millisecond} {
		run(t, exclusive(), func(t *testing.T, f fixture) {
			f.store.Always(storetest.Cost{Commit: latency, Write: 5 * time.Microsecond}.Fault)
			const callers = 1000
			round := func() {
				var committed sync.WaitGroup
				for i := range callers {
					committed.Go(func() { testutil.OK(t, f.Commit(ctx, put(strconv.Itoa(i), ""))) })
				}
				committed.Wait()
			}
			for range 8 { // in which the window opens
				round()
			}
			before := len(f.sizes())
			round()
			groups := f.sizes()[before:]
			if len(groups) > 2 {
				t.Errorf("with commits of %v, the callers were split into groups of %v", latency, groups)
			}
		})
	}
}
