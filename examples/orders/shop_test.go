package main

import (
	"context"
	"errors"
	"io"
	"log"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/workflow"
)

var quiet = log.New(io.Discard, "", 0)

func expectParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// audit waits for every order to end, and compares it with the books and the stock. It returns how each ended.
func audit(ctx context.Context, t *testing.T) (endings []string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	sold := map[string]int{}
	for number := range int(must(orderNumbers.Get(ctx))) {
		key, o := strconv.Itoa(number+1), orderOf(number+1)
		_, outcome := fulfil.Await(ctx, key)
		if ctx.Err() != nil {
			t.Fatalf("order %s has not ended: %+v", key, must(fulfil.Status(context.WithoutCancel(ctx), key)))
		}
		if outcome == nil {
			sold[o.Item] += o.Count
			endings = append(endings, "shipped")
		} else if !errors.Is(outcome, workflow.ErrNotFound) { // a kill may waste a number
			endings = append(endings, outcome.Error())
		}
		for _, s := range []*service{bank, post} {
			a := must(s.read.Request(ctx, key, struct{}{}))
			stands := len(a.Done) > 0 && len(a.Reversed) == 0
			switch {
			case len(a.Done) > 1 || len(a.Reversed) > 1:
				t.Errorf("order %s was %s %d times, and %s %d times", key, s.did, len(a.Done), s.undid, len(a.Reversed))
			case outcome != nil && stands:
				t.Errorf("order %s was %s and never %s, but ended with: %v", key, s.did, s.undid, outcome)
			case outcome == nil && !stands:
				t.Errorf("order %s succeeded, but the %s has %+v", key, s.name, a)
			}
		}
	}
	for _, item := range []string{"tea", "cocoa"} {
		for must(reserve.Request(ctx, item, 0)) != sold[item] { // a release may still be on its way
			if vertigo.Sleep(ctx, 100*time.Millisecond) != nil {
				t.Fatalf("the stock does not show the %d of %s that were sold", sold[item], item)
			}
		}
	}
	return endings
}

// play takes about twenty orders, with that many reboots among them, and audits them.
func play(t *testing.T, k *actortest.Kit, flaky bool, reboots int, pay func(*workflow.Run, order) error) []string {
	t.Helper()
	open := func() {
		k.Deploy(&outside{out: quiet, flaky: flaky})
		k.Deploy(&shop{pay})
	}
	for range reboots {
		open()
		k.Deploy(&people{out: quiet, orderEvery: latency})
		k.MayFailCommits(0.05)
		_ = vertigo.Sleep(k.Context(), 5*latency) // until an order is due, and answers too
		k.Reboot()
		k.MayFailCommits(0)
	}
	open()
	crowd := k.Deploy(&people{out: quiet, orderEvery: latency})
	k.Advance(time.Duration(22-5*reboots) * latency)
	err := crowd.Undeploy(k.Context())
	if err != nil {
		t.Fatal(err)
	}
	return audit(k.Context(), t)
}

func TestOrdersEndInEveryWay(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		expectParts(t, strings.Join(play(t, k, true, 0, payByCard), "\n"),
			"shipped", "out of cocoa", "the bank declined it", "the manager rejected it", "thought better of it", "has not come")
	})
}

func TestTheBooksAddUpThroughRebootsAndFailedCommits(t *testing.T) {
	schedules := 15
	if testing.Short() {
		schedules = 3
	}
	actortest.Explore(t, schedules, func(t *testing.T, k *actortest.Kit) {
		expectParts(t, strings.Join(play(t, k, true, 3, payByCard), "\n"), "shipped")
	})
}
