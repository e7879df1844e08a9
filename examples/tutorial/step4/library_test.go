package main

import (
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
)

const day = 24 * 60 * 60 // seconds

func expect(t *testing.T, k *actortest.Kit, want book) {
	t.Helper()
	if got, _, err := books.Get(k.Context(), "dune"); err != nil || got != want {
		t.Fatalf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestALoanEndsOnTimeThroughACrash(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(&library{})
		if _, err := borrow.Request(k.Context(), "dune", loan{Reader: "ada", Seconds: 14 * day}); err != nil {
			t.Fatal(err)
		}
		k.Reboot()
		k.Deploy(&library{})

		k.Advance(13 * day * time.Second)
		expect(t, k, book{Reader: "ada", Loans: 1})
		k.Advance(2 * day * time.Second)
		expect(t, k, book{Loans: 1})
	})
}

func TestARepeatedRequestCountsOnce(t *testing.T) {
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		want := loan{Reader: "ada", Seconds: day}
		k.Deploy(&library{})
		borrow.RequestAsync(k.Context(), "dune", want, entity.ID("ada-1"))
		k.Reboot() // before the commit in some runs, and after it in others
		k.Deploy(&library{})

		if _, err := borrow.Request(k.Context(), "dune", want, entity.ID("ada-1")); err != nil {
			t.Fatal(err)
		}
		expect(t, k, book{Reader: "ada", Loans: 1})
	})
}
