package cluster_test

import (
	"context"
	"runtime"
	"testing"

	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// exiting is a body whose encoding ends the goroutine, if it is true.
type exiting bool

func (e exiting) MarshalJSON() ([]byte, error) {
	if e {
		runtime.Goexit()
	}
	return []byte("false"), nil
}

func (*exiting) UnmarshalJSON([]byte) error { return nil }

var exits = eventbus.NewAddress[exiting, exiting]("exits")

func TestAnEncoderThatEndsItsTaskLosesNothingInSilence(t *testing.T) {
	a, b := pair(t)
	testutil.Must(exits.Handle(b.Ctx, func(context.Context, exiting) (exiting, error) { return true, nil }))
	_, err := exits.Request(a.Ctx, false)
	testutil.Is(t, err, eventbus.ErrType)
	testutil.Says(t, err, "sending the reply", "Goexit")

	ctx, _ := a.Instance()
	for _, send := range []func(){
		func() { _ = exits.Send(ctx, true) },
		func() { _ = exits.Publish(ctx, true) },
		func() { _, _ = exits.Request(ctx, true) },
	} {
		testutil.OK(t, ctx.Post(send))
	}
	a.In(ctx, func() {}) // which comes after them
	testutil.Equal(t, testutil.Must(inspect.Take(a.Ctx)).Addresses[0].Refused, 3)
	testutil.Equal(t, a.Panics.Len(), 3)
}

func TestTheEncoderOfAWaitingSendDoesNotEndWhoeverOffersIt(t *testing.T) {
	a, b := pair(t)
	local := testutil.Must(exits.Consume(a.Ctx, func(eventbus.Message[exiting, exiting]) {}, eventbus.Capacity(1)))
	local.Pause()
	testutil.OK(t, exits.Send(a.Ctx, false))
	ctx, _ := a.Instance()
	outcome := make(chan error, 1)
	testutil.OK(t, ctx.Post(func() { outcome <- exits.SendWait(ctx, true) }))
	a.In(ctx, func() {}) // which runs once that one waits

	testutil.Must(exits.Consume(b.Ctx, func(eventbus.Message[exiting, exiting]) {}))
	err := testutil.Receive(t, outcome)
	testutil.Is(t, err, eventbus.ErrType)
	testutil.Says(t, err, "Goexit")
	testutil.Equal(t, testutil.Must(echoes(a, b, "echo", 1)), 1)
	local.Resume()
}
