package bridge_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAClientThatNeverReadsIsDroppedAndHoldsUpNobody(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *site) {
		stalled, keen := s.client(), s.client()
		stalled.register("news")
		keen.register("news")
		large := strings.Repeat("x", 64<<10)
		for !strings.Contains(s.Log(), "reads too slowly") {
			testutil.OK(t, news.Publish(s.Ctx, large))
			testutil.Equal(t, len(keen.frame().Body), len(large)+2)
		}
		keen.sync()
	})
}

func TestALargerQueueKeepsAClientThatPauses(t *testing.T) {
	const events = 256 // 16 MiB, which the default queue and the socket's buffers would not hold
	s := newSite(t, bridge.MaxQueued(32<<20))
	paused, keen := s.client(), s.client()
	paused.register("news")
	keen.register("news")
	large := strings.Repeat("x", 64<<10)
	var frame string
	for range events {
		testutil.OK(t, news.Publish(s.Ctx, large))
		frame = testutil.Must(keen.read())
	}
	for range events {
		paused.expect(frame)
	}
}

func TestLeavingCancelsRequestsAndEndsRegistrations(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *site) {
		held, c := s.holdOrders(), s.client()
		c.register("news")
		c.send(anOrder)
		m := testutil.Receive(t, held)
		testutil.OK(t, c.conn.CloseNow())
		testutil.Receive(t, m.Context().Done())
		for limit := testutil.Within(t, context.Background(), testutil.Patience); !errors.Is(news.Send(s.Ctx, ""), eventbus.ErrNoHandlers); {
			testutil.OK(t, limit.Err())
			s.In(s.ctx, func() {})
		}
	})
}

func TestAStopFinishesRequestsAndEventsBeforeItCloses(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *site) {
		held, busy, idle := s.holdOrders(), s.client(), s.client()
		idle.register("news")
		busy.send(anOrder)
		m := testutil.Receive(t, held)
		for n := range 1000 {
			testutil.OK(t, news.Publish(s.Ctx, strconv.Itoa(n)))
		}
		stopped := make(chan error)
		go func() { stopped <- s.deployment.Undeploy(context.Background()) }()
		for n := range 1000 {
			testutil.Equal(t, string(idle.frame().Body), strconv.Quote(strconv.Itoa(n)))
		}
		idle.expectClose(websocket.StatusGoingAway)

		for busy.send(`{"type":"send","address":"chat","body":""}`); busy.frame().Message != "the server is stopping"; {
			busy.send(`{"type":"send","address":"chat","body":""}`)
		}
		time.AfterFunc(100*time.Millisecond, func() { m.Reply("done") }) // well after the server's grace
		busy.expect(`{"type":"rec","address":"r","body":"done"}`)
		busy.expectClose(websocket.StatusGoingAway)
		testutil.OK(t, testutil.Receive(t, stopped))
	})
}

func TestAStopThatRunsOutOfTimeClosesTheSockets(t *testing.T) {
	onEachServer(t, func(t *testing.T, s *site) {
		held, c := s.holdOrders(), s.client()
		c.send(anOrder)
		m := testutil.Receive(t, held)
		testutil.Is(t, s.deployment.Undeploy(testutil.Within(t, context.Background(), 100*time.Millisecond)), context.DeadlineExceeded)
		testutil.Receive(t, m.Context().Done())
		for err := error(nil); err == nil; {
			if _, err = c.read(); errors.Is(err, context.DeadlineExceeded) {
				t.Error("the socket stayed open")
			}
		}
	})
}

func TestARequestTimesOut(t *testing.T) {
	s := newSite(t, bridge.ReplyTimeout(20*time.Millisecond))
	s.holdOrders()
	c := s.client()
	c.send(anOrder)
	c.expect(`{"type":"err","address":"r","failureCode":-1,"failureType":"TIMEOUT",` +
		`"message":"Timed out after waiting 20(ms) for a reply. address: r, repliedAddress: orders"}`)
}
