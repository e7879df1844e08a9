package inspect_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/rig"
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
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		rig.Must(cards.Handle(r.Ctx, charge))
		rig.OK(t, cards.Send(r.Ctx, 0x5ec2e75e))
		time.Sleep(time.Minute)
		s := settled(r)
		rig.Has(t, s.Blocked[0].Text, "inspect_test.charge(", "incidents_test.go:")
		rig.Has(t, s.Panics[0].Text, "declined (0x51)", "inspect_test.charge(", "incidents_test.go:")
		rig.Equal(t, strings.Contains(string(rig.Must(json.Marshal(s))), "5ec2e75e"), false)
	})
}

func TestAFloodOfOnePanicDoesNotHideTheRest(t *testing.T) {
	rig.EachKind(t, func(t *testing.T, r *rig.Rig, kind []deploy.Option) {
		ctx, _ := r.Instance(kind...)
		rig.Must(echo.Handle(ctx, func(_ context.Context, text string) (string, error) { panic(text) }))
		rig.Says(t, rig.Err(echo.Request(r.Ctx, "rare")), "rare")
		for range 100 {
			rig.Says(t, rig.Err(echo.Request(r.Ctx, strings.Clone("common"))), "common")
			settled(r)
		}
		panics := settled(r).Panics
		rig.Equal(t, len(panics), 2)
		rig.Equal(t, panics[0].Count, 100)
	})
}
