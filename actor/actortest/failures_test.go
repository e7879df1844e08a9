package actortest_test

import (
	"context"
	"errors"
	"math"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// A test that must fail runs in a process of its own, which this variable tells what to do.
const scenarioVariable = "ACTORTEST_SCENARIO"

func runAlone(t *testing.T, test, scenario string, count int, env ...string) string {
	t.Helper()
	return child.FailingTest(t, test, count, append(env, scenarioVariable+"="+scenario)...)
}

func deployHandler(k *actortest.Kit, handle func(*vertigo.Context)) {
	k.Deploy(startFunc(func(ctx *vertigo.Context) error {
		_, err := visits.Consume(ctx, func(eventbus.Event[string]) { handle(ctx) })
		return errors.Join(err, visits.Send(ctx, "go"))
	}))
}

var failures = map[string]struct {
	test func(*testing.T, *actortest.Kit)
	says []string
}{
	"panic": {func(_ *testing.T, k *actortest.Kit) {
		deployHandler(k, func(*vertigo.Context) { panic("boom") })
	}, []string{"ExpectPanics", "boom", "failures_test.go"}},
	"no panic": {func(_ *testing.T, k *actortest.Kit) { k.ExpectPanics() }, []string{"expected a panic"}},
	"dead letter": {func(_ *testing.T, k *actortest.Kit) {
		testutil.Must(visits.Consume(k.Context(), func(eventbus.Event[string]) {})).Pause()
		_ = visits.Send(k.Context(), "lost")
	}, []string{`"lost" to "visits" became a dead letter`}},
	"leak": {func(*testing.T, *actortest.Kit) {
		go func() {
			for range time.Tick(time.Second) {
			}
		}()
	}, []string{"still run", "failures_test.go"}},
	"stuck at the close": {func(_ *testing.T, k *actortest.Kit) {
		deployHandler(k, func(ctx *vertigo.Context) { _, _ = future.NewPromise[int](ctx).Future().Await(ctx) })
	}, []string{"closing the runtime", `"visits"`}},
	"fatal in a handler": {func(t *testing.T, k *actortest.Kit) {
		deployHandler(k, func(*vertigo.Context) { t.Fatal("said by the handler") })
		k.Settle()
		panic("the test went on")
	}, []string{"said by the handler"}},
	"never comes": {func(_ *testing.T, k *actortest.Kit) {
		actortest.NewProbe(k, title)
		deployHandler(k, func(ctx *vertigo.Context) {
			ctx.Every(time.Second, func() {})
			_, _ = title.Request(ctx, "x", eventbus.Timeout(math.MaxInt64))
		})
		actortest.NewProbe(k, greet).Next()
	}, []string{`actortest_test.startFunc waits in Request on "title", at failures_test.go`, `the test waits in Next on "greet"`}},
	"own channel": {func(_ *testing.T, k *actortest.Kit) {
		k.SetHorizon(time.Hour)
		<-make(chan int)
	}, []string{"waited 1h0m0s", "the test waits in chan receive"}},
	"mutex": {func(_ *testing.T, k *actortest.Kit) {
		k.SetPatience(100 * time.Millisecond)
		var mu sync.Mutex
		mu.Lock()
		defer mu.Unlock()
		deployHandler(k, func(*vertigo.Context) { mu.Lock() })
		k.Settle()
	}, []string{"of real time", "Mutex", "failures_test.go"}},
	"instances": {func(_ *testing.T, k *actortest.Kit) { k.Deploy(&host{}, deploy.Instances(2)) }, []string{"deploy.Verticle(k.Context()"}},
	"restart": {func(_ *testing.T, k *actortest.Kit) {
		k.Deploy(&host{}, deploy.Supervise(actor.Restart(1, time.Second)))
	}, []string{"deploy.Verticle(k.Context()"}},
	"reboot in a handler": {func(_ *testing.T, k *actortest.Kit) {
		deployHandler(k, func(*vertigo.Context) { k.Reboot() })
		k.Settle()
	}, []string{"only the test function can call Reboot"}},
	"leak in a reboot": {func(_ *testing.T, k *actortest.Kit) {
		k.Context().Go(func(context.Context) error { select {} })
		k.Reboot()
	}, []string{"still run", "failures_test.go"}},
	"failed commits": {func(t *testing.T, k *actortest.Kit) {
		k.MayFailCommits(1)
		for range 10 {
			_ = save(k.Context(), "x")
		}
		k.Reboot()
		t.Fail()
	}, []string{"fails a commit", "commits, and reports a failure", "reboots"}},
	"parked": {func(t *testing.T, k *actortest.Kit) {
		parkASend(t, k, "ada")
		listStuck(t, k)
		parkASend(t, k, "bob")
		parkARun(t, k)
	}, []string{"2 parked", "ExpectStuck", `a send to "wallet.debit" of "bob": no funds`, `the run "empty" of "checkout"`, "nothing to pay"}},
	"stub of a hosted kind": {func(_ *testing.T, k *actortest.Kit) {
		k.Deploy(startFunc(hostWallets))
		notes(k, refund, nil)
	}, []string{"both a host and the stubs"}},
	"nil stub": {func(_ *testing.T, k *actortest.Kit) { actortest.StubMethod(k, debit, nil) }, []string{`the stub of "wallet.debit" is nil`}},
	"stub of no method": {func(_ *testing.T, k *actortest.Kit) {
		notes(k, entity.Method[int, int, string]{}, nil)
	}, []string{"StubMethod", "NewMethod"}},
	"stubs of two states": {func(_ *testing.T, k *actortest.Kit) {
		notes(k, debit, nil)
		other := entity.NewMethod[int, string](entity.NewKind[string]("wallet"), "other")
		actortest.StubMethod(k, other, func(string, int) (string, error) { return "", nil })
	}, []string{"actortest:", "wallet.other"}},
	"fatal in a constructor": {func(t *testing.T, k *actortest.Kit) {
		_, _ = deploy.Verticle(k.Context(), func() *host {
			t.Fatal("said by the constructor")
			return nil
		})
		panic("the test went on")
	}, []string{"said by the constructor"}},
	"test panics": {func(*testing.T, *actortest.Kit) { panic("boom") }, []string{"the test function panicked: boom"}},
}

func TestFailuresSayWhy(t *testing.T) {
	if scenario := os.Getenv(scenarioVariable); scenario != "" {
		actortest.Run(t, failures[scenario].test)
		return
	}
	for scenario, failure := range failures {
		output := runAlone(t, t.Name(), scenario, 1)
		testutil.Has(t, output, failure.says...)
		if strings.Contains(output, "the test went on") || strings.Contains(output, "Goexit") {
			t.Errorf("%s has more to say than its cause:\n%s", scenario, output)
		}
	}
}
