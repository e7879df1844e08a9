package inspect_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var cards = eventbus.NewAddress[uint32, uint32]("cards")

//go:noinline
func charge(_ context.Context, card uint32) (uint32, error) {
	time.Sleep(5 * time.Second)
	if card != 0 {
		panic("declined (0x51)")
	}
	return card, nil
}

func TestAStackDoesNotShowABodyAmongItsArguments(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Must(cards.Handle(r.Ctx, charge))
		testutil.OK(t, cards.Send(r.Ctx, 0x5ec2e75e))
		time.Sleep(time.Minute)
		s := settled(r)
		testutil.Has(t, s.Blocked[0].Text, "inspect_test.charge(", "incidents_test.go:")
		testutil.Has(t, s.Panics[0].Text, "declined (0x51)", "inspect_test.charge(", "incidents_test.go:")
		testutil.Equal(t, strings.Contains(string(testutil.Must(json.Marshal(s))), "5ec2e75e"), false)
	})
}

func TestAFloodOfOnePanicDoesNotHideTheRest(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		testutil.Must(echo.Handle(ctx, func(_ context.Context, text string) (string, error) { panic(text) }))
		testutil.Says(t, testutil.Err(echo.Request(r.Ctx, "rare")), "rare")
		for range 100 {
			testutil.Says(t, testutil.Err(echo.Request(r.Ctx, strings.Clone("common"))), "common")
			settled(r)
		}
		panics := settled(r).Panics
		testutil.Equal(t, len(panics), 2)
		testutil.Equal(t, panics[0].Count, 100)
	})
}
