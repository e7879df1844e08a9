package cluster_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var blobs = eventbus.NewTopic[*wrapperspb.BytesValue]("blobs")

func lostNothing(t *testing.T, nodes ...node) {
	t.Helper()
	for _, n := range nodes {
		stats := n.link.Stats()
		testutil.Are(t, []uint64{uint64(n.Dead.Len()), stats.Undelivered, stats.MissedFrames}, 0, 0, 0)
	}
}

// countBlobs returns a channel that is closed once so many have been handled.
func countBlobs(n node, count int) <-chan struct{} {
	all := make(chan struct{})
	testutil.Must(blobs.Consume(n.Ctx, func(eventbus.Event[*wrapperspb.BytesValue]) {
		count--
		if count == 0 {
			close(all)
		}
	}))
	return all
}

func sendBlobs(t *testing.T, n node, count, size int) {
	blob := wrapperspb.Bytes(make([]byte, size))
	for range count {
		testutil.Is(t, blobs.SendWait(n.Ctx, blob), nil)
	}
}

func TestSendersWaitForASlowRemoteConsumer(t *testing.T) {
	for _, senders := range []int{1, 3} { // each has credit for all of its room
		url := startBroker(t).URL()
		slow := join(t, url)
		nodes := []node{slow}
		const count = 50_000
		each, left, all := count/senders, count/senders*senders, make(chan struct{})
		next := make([]int, senders)
		testutil.Must(numbers.Consume(slow.Ctx, func(e eventbus.Event[int]) {
			from := e.Body() / count
			testutil.Equal(t, e.Body()%count, next[from])
			next[from]++
			if left%500 == 0 {
				testutil.Is(t, vertigo.Sleep(slow.Ctx, time.Millisecond), nil)
			}
			left--
			if left == 0 {
				close(all)
			}
		}, eventbus.Capacity(1000), eventbus.MaxInFlight(1)))
		var sending sync.WaitGroup
		for from := range senders {
			n := join(t, url)
			nodes = append(nodes, n)
			sending.Go(func() {
				for i := range each {
					testutil.Is(t, numbers.SendWait(n.Ctx, from*count+i), nil)
				}
			})
		}
		sending.Wait()
		testutil.Receive(t, all)
		lostNothing(t, nodes...)
	}
}

func TestSendPassesOverARemoteConsumerWithNoCredit(t *testing.T) {
	url := startBroker(t).URL()
	a, b, c := join(t, url), join(t, url), join(t, url)
	held := make(chan int, 10)
	paused := testutil.Must(numbers.Consume(b.Ctx, func(e eventbus.Event[int]) { held <- e.Body() }, eventbus.Capacity(10)))
	paused.Pause()
	for i := range 10 {
		testutil.OK(t, numbers.Send(a.Ctx, i))
	}
	testutil.Is(t, numbers.Send(a.Ctx, -1), eventbus.ErrFull)
	testutil.Is(t, numbers.SendWait(a.Ctx, -1, eventbus.Timeout(time.Millisecond)), eventbus.ErrFull)
	got := collect(c)
	for i := range 100 {
		testutil.OK(t, numbers.Send(a.Ctx, i))
	}
	testutil.Are(t, take(got, 100), testutil.Count(100)...)
	paused.Resume()
	testutil.Are(t, take(held, 10), testutil.Count(10)...)
	lostNothing(t, a, b, c)
}

func TestAFloodOfLargeMessagesArrivesAndFailsNoRequest(t *testing.T) {
	a, b := pair(t)
	const count = 40_000 // 640 MB: NATS drops a client that is 64 MB behind
	all := countBlobs(b, count)
	testutil.Must(double.Handle(b.Ctx, func(_ context.Context, n int) (int, error) { return 2 * n, nil }))
	var sending sync.WaitGroup
	sending.Go(func() { sendBlobs(t, a, count, 16<<10) })
	for i := range 50 {
		testutil.Equal(t, testutil.Must(double.Request(a.Ctx, i)), 2*i)
	}
	sending.Wait()
	testutil.Receive(t, all)
	lostNothing(t, a, b)
}

func TestManyLargeRepliesAreAllPaced(t *testing.T) {
	a, b := pair(t)
	fetch, blob := eventbus.NewAddress[int, *wrapperspb.BytesValue]("fetch"), wrapperspb.Bytes(make([]byte, 380<<10))
	testutil.Must(fetch.Handle(b.Ctx, func(context.Context, int) (*wrapperspb.BytesValue, error) { return blob, nil }))
	var replies []*future.Future[*wrapperspb.BytesValue]
	for i := range 500 {
		replies = append(replies, fetch.RequestAsync(a.Ctx, i, eventbus.Timeout(2*time.Minute)))
	}
	for _, reply := range replies {
		testutil.Equal(t, len(testutil.Must(reply.Await(a.Ctx)).GetValue()), 380<<10)
	}
	lostNothing(t, a, b)
}

func TestABurstCrossesASlowLinkAndDelaysNoOtherNode(t *testing.T) {
	t.Parallel()
	url, paced := startBroker(t).URL(), new(pacedDialer)
	a, slow, quick := join(t, url), join(t, url, cluster.NATS(nats.SetCustomDialer(paced))), join(t, url)
	all := countBlobs(slow, 1600)
	testutil.Must(double.Handle(quick.Ctx, func(_ context.Context, n int) (int, error) { return 2 * n, nil }))
	paced.perByte.Store(400) // 20 Mbit/s
	sendBlobs(t, a, 1600, 10<<10)
	testutil.Must(double.Request(a.Ctx, 1))
	testutil.Equal(t, slow.link.Stats().Received < 1600, true)
	<-all
	lostNothing(t, a, slow)
}

func TestAnAccountsOwnMaxPayloadIsKept(t *testing.T) {
	url := testbroker.Configured(t, account("jetstream: enabled\nlimits { max_payload: 32768 }", "")).URL()
	a, b := join(t, url), join(t, url)
	all := countBlobs(b, 20_000)
	testutil.Is(t, blobs.Send(a.Ctx, wrapperspb.Bytes(make([]byte, 40<<10))), eventbus.ErrTooLarge)
	sendBlobs(t, a, 20_000, 100)
	testutil.Receive(t, all)
	lostNothing(t, a, b)
}

func TestSendsToADeadNodeAreCountedThoughSomeoneElseListens(t *testing.T) {
	t.Parallel()
	url := startBroker(t).URL()
	a, b := join(t, url), join(t, url)
	testutil.Must(connectBare(t, url).Subscribe("vertigo.>", func(*nats.Msg) {}))
	collect(b)
	b.link.Link().(handles).Conn().Close()
	for i := range 930 {
		testutil.OK(t, numbers.Send(a.Ctx, i))
	}
	a.AwaitLog("may not have reached")
	testutil.Equal(t, a.link.Stats().Undelivered, 930)
}

func TestAFrozenNodeHoldsUpNeitherConsumeNorSends(t *testing.T) {
	t.Parallel()
	url, paced := startBroker(t).URL(), new(pacedDialer)
	a, frozen := join(t, url), join(t, url, cluster.NATS(nats.SetCustomDialer(paced)))
	collect(frozen)
	paced.mute.Store(true)
	defer paced.mute.Store(false)
	got := collect(a)
	testutil.Equal(t, a.link.Stats().Peers, 1) // so Consume did not wait until it was given up on

	a.link.Link().(interface{ Suspect(string) }).Suspect(frozen.link.ID())
	for i := range 10 {
		testutil.OK(t, numbers.Send(a.Ctx, i))
	}
	testutil.Are(t, take(got, 10), testutil.Count(10)...)
}

func TestACleanCloseOfEitherSideLosesNothing(t *testing.T) {
	t.Run("sender", func(t *testing.T) {
		a, b := pair(t)
		all := countBlobs(b, 2000)
		sendBlobs(t, a, 2000, 10<<10)
		testutil.OK(t, a.Close(t.Context()))
		testutil.Receive(t, all)
		lostNothing(t, a, b)
	})
	t.Run("receiver", func(t *testing.T) {
		a, b := pair(t)
		handled, busy := 0, make(chan struct{})
		testutil.Must(numbers.Consume(b.Ctx, func(eventbus.Event[int]) {
			handled++
			if handled == 1000 {
				close(busy)
			}
		}))
		accepted := make(chan int)
		go func() {
			n := 0
			for numbers.SendWait(a.Ctx, n) == nil {
				n++
			}
			accepted <- n
		}()
		testutil.Receive(t, busy)
		testutil.OK(t, b.Close(t.Context()))
		testutil.Equal(t, handled, testutil.Receive(t, accepted))
		testutil.OK(t, a.Close(t.Context()))
		lostNothing(t, a, b)
	})
}

func TestCreditComesBackForWhatIsNeverHandled(t *testing.T) {
	a, b := pair(t)
	texts := eventbus.NewTopic[string](numbers.Name())
	got := collect(b, eventbus.Capacity(2))
	for range 10 {
		testutil.OK(t, texts.SendWait(a.Ctx, "no number"))
	}
	testutil.OK(t, numbers.SendWait(a.Ctx, 1))
	testutil.Equal(t, testutil.Receive(t, got), 1)
	testutil.Equal(t, b.Dead.Len(), 10)
}

func TestARequestersCancellationReachesTheRemoteHandler(t *testing.T) {
	a, b := pair(t)
	ctx, cancel := context.WithCancel(a.Ctx)
	ended := make(chan error, 1)
	testutil.Must(double.Handle(b.Ctx, func(ctx context.Context, _ int) (int, error) {
		cancel()
		ended <- vertigo.Sleep(ctx, time.Hour)
		return 0, nil
	}))
	testutil.Is(t, testutil.Err(double.Request(ctx, 1, eventbus.Timeout(time.Hour))), context.Canceled)
	testutil.Is(t, testutil.Receive(t, ended), context.Canceled)
}

func TestEachGroupGetsOneCopyInTheWholeCluster(t *testing.T) {
	url := startBroker(t).URL()
	a, b, c := join(t, url), join(t, url), join(t, url)
	billing := []<-chan int{collect(a, eventbus.Group("billing")), collect(b, eventbus.Group("billing")), collect(b, eventbus.Group("billing"))}
	whole := []<-chan int{collect(b, eventbus.Group("audit")), collect(b), collect(c)}
	for _, sender := range []node{a, c} {
		for i := range 300 {
			testutil.OK(t, numbers.Publish(sender.Ctx, i))
		}
		for _, inbox := range whole {
			testutil.Are(t, take(inbox, 300), testutil.Count(300)...)
		}
		seen := map[int]bool{}
		for _, inbox := range billing {
			for _, n := range take(inbox, 100) {
				seen[n] = true
			}
		}
		testutil.Equal(t, len(seen), 300)
	}
	for _, n := range []node{a, b, c} {
		testutil.OK(t, n.Close(t.Context()))
	}
	for _, inbox := range append(billing, whole...) {
		testutil.Equal(t, len(inbox), 0)
	}
	testutil.Equal(t, strings.Contains(a.Log()+b.Log()+c.Log(), "WARN"), false)
}

func TestAFullConsumerHoldsUpOnlyWhatIsForIt(t *testing.T) {
	for _, opts := range [][]eventbus.ConsumeOption{nil, {eventbus.Group("slow")}} {
		url := startBroker(t).URL()
		a, b, c := join(t, url), join(t, url), join(t, url)
		held := make(chan int, 4)
		slow := testutil.Must(numbers.Consume(b.Ctx, func(e eventbus.Event[int]) { held <- e.Body() }, append(opts, eventbus.Capacity(2))...))
		slow.Pause()
		got := collect(b, eventbus.Group("quick"))
		for i := range 50 {
			for _, sender := range []node{a, c} { // which overfill it between them
				testutil.Equal(t, errors.Is(numbers.Publish(sender.Ctx, i), eventbus.ErrFull), i >= 2)
			}
		}
		take(got, 100)
		testutil.OK(t, numbers.Send(a.Ctx, -1))
		testutil.Equal(t, testutil.Receive(t, got), -1)
		slow.Resume()
		testutil.Are(t, slices.Sorted(slices.Values(take(held, 4))), 0, 0, 1, 1)
	}
}

func TestSendsAndPublishesKeepTheirOrderWhileTheyWait(t *testing.T) {
	a, b := pair(t)
	got := collect(b, eventbus.Capacity(3)) // there is that much credit for each of the two
	var accepted []int
	for i := 0; len(accepted) < 2000; i++ {
		if i%2 == 0 {
			testutil.OK(t, numbers.SendWait(a.Ctx, i))
		} else if numbers.Publish(a.Ctx, i) != nil {
			continue
		}
		accepted = append(accepted, i)
	}
	testutil.Are(t, take(got, len(accepted)), accepted...)
}

func TestSendWaitFindsANodeWithRoom(t *testing.T) {
	url := startBroker(t).URL()
	a, b, c := join(t, url), join(t, url), join(t, url)
	testutil.Must(numbers.Consume(b.Ctx, func(eventbus.Event[int]) {}, eventbus.Capacity(1))).Pause()
	testutil.OK(t, errors.Join(numbers.Send(b.Ctx, 0), numbers.Send(a.Ctx, 1)))
	awaitArrivals(t, a, b)
	got := collect(c)
	testutil.OK(t, numbers.SendWait(b.Ctx, 2)) // though a's message waits there
	a.link.Link().(interface{ Suspect(string) }).Suspect(c.link.ID())
	testutil.OK(t, numbers.SendWait(a.Ctx, 3)) // once c is heard from
	testutil.Are(t, slices.Sorted(slices.Values(take(got, 2))), 2, 3)
}

func TestCloseCountsWhatNobodyHasConfirmed(t *testing.T) {
	t.Parallel()
	url, paced := startBroker(t).URL(), new(pacedDialer)
	a, b := join(t, url, cluster.NATS(nats.SetCustomDialer(paced))), join(t, url)
	collect(b)
	paced.mute.Store(true)
	for i := range 100 {
		testutil.OK(t, numbers.Send(a.Ctx, i))
	}
	testutil.OK(t, a.Close(t.Context()))
	testutil.Equal(t, a.link.Stats().Undelivered, 100)
}
