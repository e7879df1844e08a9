package cluster_test

import (
	"context"
	"testing"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestCloseWaitsForOutsideCodesRequestToAnotherNode(t *testing.T) {
	slow := eventbus.NewAddress[int, int]("slow")
	for name, request := range map[string]func(node) (int, error){
		"Request":      func(n node) (int, error) { return slow.Request(n.Ctx, 1) },
		"RequestAsync": func(n node) (int, error) { return slow.RequestAsync(n.Ctx, 1).Await(context.Background()) },
		"with an instance's context": func(n node) (int, error) {
			ctx, _ := n.Instance()
			return slow.Request(ctx, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, b := pair(t)
			held, answered, closed := make(chan eventbus.Message[int, int], 1), make(chan error, 1), make(chan error, 1)
			testutil.Must(slow.Consume(b.Ctx, func(m eventbus.Message[int, int]) { held <- m }))
			go func() { answered <- testutil.Err(request(a)) }()
			m := testutil.Receive(t, held)
			go func() { closed <- a.Close(context.Background()) }()
			select {
			case err := <-answered:
				t.Fatal("the request ended before its reply:", err)
			case <-time.After(time.Second): // longer than a drain waits for idle work
			}
			m.Reply(2)
			testutil.OK(t, testutil.Receive(t, answered))
			testutil.OK(t, testutil.Receive(t, closed))
		})
	}
}
