package actortest_test

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var (
	wallets  = entity.NewKind[int]("wallet")
	debit    = entity.NewMethod[int, string](wallets, "debit")
	refund   = entity.NewMethod[int, string](wallets, "refund")
	checkout = workflow.New[int, string]("checkout")
)

// notes stubs a method, and adds each of its calls to calls.
func notes(k *actortest.Kit, m entity.Method[int, int, string], calls *[]string) {
	actortest.StubMethod(k, m, func(key string, amount int) (string, error) {
		if amount < 0 {
			return "", &eventbus.Failure{Code: 402, Message: "no funds"}
		}
		*calls = append(*calls, m.Name()+" "+key+" "+strconv.Itoa(amount))
		return "done for " + key, nil
	})
}

func hostCheckout(ctx *vertigo.Context) error {
	return checkout.Host(ctx, func(r *workflow.Run, amount int) (string, error) {
		if amount == 0 {
			panic("nothing to pay")
		}
		return workflow.Call(r, "debit", debit, r.Key, amount)
	})
}

func hostWallets(ctx *vertigo.Context) error {
	return wallets.Host(ctx, debit.Handle(func(*entity.Turn[int], int) (string, error) { return "", nil }))
}

func TestRequestsSendsAndCallsReachStubbedMethodsThroughAReboot(t *testing.T) {
	actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
		var calls []string
		notes(k, debit, &calls)
		queued := debit.RequestAsync(k.Context(), "early", 1)
		notes(k, refund, &calls)
		testutil.Equal(t, testutil.Must(queued.Await(k.Context())), "done for early")
		for _, key := range []string{"ada", "bob"} {
			calls = nil
			k.Deploy(startFunc(hostCheckout))
			testutil.Equal(t, testutil.Must(debit.Request(k.Context(), key, 1)), "done for "+key)
			testutil.Says(t, testutil.Err(debit.Request(k.Context(), key, -1)), "no funds")
			testutil.OK(t, refund.Send(k.Context(), key, 2))
			k.Settle()
			testutil.OK(t, checkout.Start(k.Context(), key, 3))
			testutil.Equal(t, testutil.Must(checkout.Await(k.Context(), key)), "done for "+key)
			testutil.Are(t, calls, "wallet.debit "+key+" 1", "wallet.refund "+key+" 2", "wallet.debit "+key+" 3")
			k.Reboot()
		}
	})
}

func TestAStubbedMethodIsReplacedAndOutlivesAStop(t *testing.T) {
	var got string
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		count := entity.NewMethod[int, string](entity.NewVolatileKind[int]("lobby"), "count")
		for _, answer := range []string{"first", "second"} {
			actortest.StubMethod(k, count, func(string, int) (string, error) { return answer, nil })
			testutil.Equal(t, testutil.Must(count.Request(k.Context(), "a", 0)), answer)
		}
		k.Deploy(startFunc(func(ctx *vertigo.Context) error {
			ctx.OnClose(func(closing context.Context) (err error) {
				got, err = count.Request(closing, "a", 0)
				return err
			})
			return nil
		}))
	})
	testutil.Equal(t, got, "second")
}

func TestAStubbedKindRefusesAHost(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		notes(k, refund, new([]string))
		testutil.Says(t, hostWallets(k.Runtime().NewContext()), "wallet", "StubMethod")
	})
}

func TestADroppedRequestTimesOutWithNoTurnAndASendStillArrives(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		var calls []string
		notes(k, debit, &calls)
		notes(k, refund, &calls)
		k.MayDrop(eventbus.NewAddress[int, int]("wallet"), 1) // which is not the kind
		k.MayDrop(debit, 1)
		testutil.Takes(t, time.Second, func() {
			testutil.Is(t, testutil.Err(debit.Request(k.Context(), "a", 1, eventbus.Timeout(time.Second))), eventbus.ErrTimeout)
		})
		testutil.Must(refund.Request(k.Context(), "a", 2))
		k.MayDrop(wallets, 1)
		testutil.Is(t, testutil.Err(refund.Request(k.Context(), "a", 3)), eventbus.ErrTimeout)
		testutil.OK(t, debit.Send(k.Context(), "a", 4))
		k.Settle()
		testutil.Are(t, calls, "wallet.refund a 2", "wallet.debit a 4")
	})
}

func TestDelayedRequestsKeepTheirOrderAndTheSeedFixesTheirTimes(t *testing.T) {
	explore := func() (took []time.Duration) {
		actortest.Explore(t, 20, func(t *testing.T, k *actortest.Kit) {
			var calls []string
			notes(k, debit, &calls)
			notes(k, refund, &calls)
			k.MayDelay(debit, time.Second)
			start := time.Now()
			debit.RequestAsync(k.Context(), "a", 1)
			debit.RequestAsync(k.Context(), "a", 2)
			testutil.Must(refund.Request(k.Context(), "a", 3))
			testutil.Are(t, calls, "wallet.debit a 1", "wallet.debit a 2", "wallet.refund a 3")
			took = append(took, time.Since(start))
		})
		return took
	}
	took := explore()
	testutil.Equal(t, slices.Max(took), time.Second)
	testutil.Equal(t, slices.Min(took) < time.Second, true)
	testutil.Are(t, explore(), took...)
}

func TestADelayedRequestHasATurnUnlessItHasTimedOut(t *testing.T) {
	timedOut := 0
	for _, waits := range []bool{true, false} {
		var calls []string
		want := 0
		actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
			notes(k, debit, &calls)
			k.MayDelay(wallets, 8*time.Second)
			answer := debit.RequestAsync(k.Context(), "a", 1, eventbus.Timeout(3500*time.Millisecond))
			if waits && errors.Is(testutil.Err(answer.Await(k.Context())), eventbus.ErrTimeout) {
				timedOut++
				k.Advance(time.Minute)
			} else {
				want++
			}
		})
		testutil.Equal(t, len(calls), want)
	}
	testutil.Equal(t, timedOut > 0, true)
}

func parkASend(t *testing.T, k *actortest.Kit, key string) {
	notes(k, debit, new([]string))
	testutil.OK(t, debit.Send(k.Context(), key, -1))
	k.Settle()
}

func parkARun(t *testing.T, k *actortest.Kit) {
	k.ExpectPanics()
	k.Deploy(startFunc(hostCheckout))
	testutil.OK(t, checkout.Start(k.Context(), "empty", 0))
	k.Settle()
}

func listStuck(t *testing.T, k *actortest.Kit) (keys []string) {
	for d, err := range wallets.Stuck(k.Context()) {
		testutil.OK(t, err)
		keys = append(keys, d.Key)
	}
	return keys
}

func TestWhatIsParkedPassesIfListedOrExpected(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		parkASend(t, k, "ada")
		parkARun(t, k)
		testutil.Are(t, listStuck(t, k), "ada")
		for status, err := range checkout.List(k.Context(), workflow.Parked) {
			testutil.OK(t, err)
			testutil.Equal(t, status.Key, "empty")
		}
		k.Reboot()
	})
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		parkASend(t, k, "ada")
		parkARun(t, k)
		k.ExpectStuck()
	})
}

func TestTheKitLinksNoBrokerOrDatabase(t *testing.T) {
	short.Skip(t, "it runs the go command")
	linked := string(testutil.Must(exec.Command("go", "list", "-deps", ".").Output()))
	testutil.Has(t, linked, "vertigo/actor/entity")
	for _, heavy := range []string{"nats-io", "pebble", "pgx", "bbolt"} {
		if strings.Contains(linked, heavy) {
			t.Errorf("the kit links %s", heavy)
		}
	}
}

func TestAMethodCanBeExemptFromItsKindsDrops(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		var calls []string
		notes(k, debit, &calls)
		notes(k, refund, &calls)
		k.MayDrop(wallets, 1)
		k.MayDrop(debit, 0)
		testutil.OK(t, testutil.Err(debit.Request(k.Context(), "ada", 1)))
		testutil.Is(t, testutil.Err(refund.Request(k.Context(), "ada", 1)), eventbus.ErrTimeout)
	})
}

// A test may end with a send whose handler it never meant to run.
func TestTheEndOfATestGivesAStoredSendNoTurn(t *testing.T) {
	var calls []string
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		notes(k, debit, &calls)
		testutil.OK(t, debit.Send(k.Context(), "ada", 1))
	})
	testutil.Are(t, calls)
}
