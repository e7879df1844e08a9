package main

import (
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
)

func TestGreeterCountsItsVisitors(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		g := &greeter{}
		k.Deploy(g)
		got, err := greet.Request(k.Context(), "Ada")
		if err != nil || got != "hello Ada, visitor 1" || g.seen != 1 {
			t.Fatalf("got %q and %v after %d visitors", got, err, g.seen)
		}
	})
}
