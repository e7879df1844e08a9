package entity_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestASendWaitsInTheStoreForAHostAndNeedsNoRequest(t *testing.T) {
	t.Parallel()
	disk := newFaultyStore()
	runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) {
		for i := range 150 {
			testutil.OK(t, f.act.Send(f.Ctx, "a", strconv.Itoa(i)))
		}
	})
	runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) { // whose clock begins again
		testutil.OK(t, f.act.Send(f.Ctx, "a", "150"))
		var seen testutil.List[string]
		f.serve(func(_ *journalTurn, line string) error { seen.Add(line); return nil })
		testutil.Equal(t, disk.leftOver(), 0)
		testutil.Equal(t, strings.Join(seen.All(), " "), numbered(151))
	})
}

func TestASendWithAContextDerivedFromATurnCommitsWithIt(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) error {
			testutil.Is(t, f.add.Send(testutil.Within(t, turn, time.Second), "b", line), nil)
			if line == "undone" {
				return errRefusal
			}
			return nil
		})
		testutil.Is(t, f.try("a", "undone"), errRefusal)
		f.do("a", "done")
		f.expect("b", "done")
	})
}

func TestSendsTakeEffectOnceAndInOrderThoughCommitsFail(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.Deploy(f.host(func(turn *journalTurn, line string) error { return f.add.Send(turn, "to "+turn.Key, line) }), deploy.Instances(2))
		faults := []storeFaults{{}, {commit: errDiskBroken}, {lostAck: errDiskBroken}, {}, {commit: errDiskFull}, {read: errDiskBroken}}
		var senders sync.WaitGroup
		keys := []string{"a", "b", "c"}
		for _, key := range keys {
			senders.Go(func() {
				for i := 0; i < 80; time.Sleep(3 * time.Millisecond) {
					if f.act.Send(f.Ctx, key, strconv.Itoa(i)) == nil {
						i++
					}
				}
			})
		}
		for i := range 300 {
			fault := faults[i%len(faults)]
			fault.delay = time.Duration(i%5) * time.Millisecond
			f.disk.set(fault)
			time.Sleep(7 * time.Millisecond)
		}
		f.disk.set(storeFaults{})
		senders.Wait()
		time.Sleep(time.Minute)
		for _, key := range keys {
			f.expect(key, numbered(80))
			f.expect("to "+key, numbered(80))
		}
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

func TestAFailingSendBacksOffAndHoldsUpOnlyItsSender(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var tries []time.Time
		ids := map[string]bool{}
		f.serve(func(turn *journalTurn, _ string) error {
			tries, ids[turn.ID()] = append(tries, time.Now()), true
			testutil.Equal(t, turn.Attempt(), len(tries))
			if len(tries) < 14 {
				return errors.New("another's refusal")
			}
			return nil
		})
		other, _ := f.Instance()
		testutil.OK(t, errors.Join(f.act.Send(f.Ctx, "a", "failing"), f.add.Send(f.Ctx, "a", "later"), f.add.Send(f.Ctx, "b", "elsewhere")))
		testutil.OK(t, f.add.Send(other, "a", "other"))
		f.expect("a", "other")
		f.expect("b", "elsewhere")
		stuck := f.onlyStuck()
		testutil.Equal(t, fmt.Sprintln(stuck.Key, stuck.Method, stuck.Attempts, stuck.Parked), "a act 1 false\n")
		testutil.Says(t, stuck.Err, "another's refusal")
		testutil.Has(t, f.Log(), "will be tried again")

		time.Sleep(time.Hour)
		f.expect("a", "other failing later")
		for i := 1; i < len(tries); i++ {
			testutil.Equal(t, tries[i].Sub(tries[i-1]), min(50*time.Millisecond<<i, time.Minute))
		}
		testutil.Equal(t, len(ids), 1)
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

// eachDelivery runs test for a send and for a reminder. Its deliver has act called for the key a, and then add.
func eachDelivery(t *testing.T, test func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment)) {
	t.Helper()
	t.Parallel()
	for _, way := range []string{"send", "reminder"} {
		t.Run(way, func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) {
				test(t, f, func(then script) *deploy.Deployment {
					set := entity.NewMethod[int, int](f.kind, "set")
					d := f.serve(then, set.Handle(func(turn *journalTurn, _ int) (int, error) {
						if way == "send" {
							return 0, errors.Join(f.act.Send(turn, "a", "stuck"), f.add.Send(turn, "a", "later"))
						}
						return 0, errors.Join(f.act.Remind(turn, "1", time.Now(), "stuck"), f.add.Remind(turn, "2", time.Now(), "later"))
					}))
					testutil.Must(set.Request(f.Ctx, "a", 0))
					synctest.Wait()
					return d
				})
			})
		})
	}
}

func TestAPanicOrAFailureParksADeliveryUntilItIsRetried(t *testing.T) {
	for name, fail := range map[string]func() error{
		"broken":  func() error { panic("broken") },
		"Goexit":  func() error { runtime.Goexit(); return nil },
		"refused": func() error { return &eventbus.Failure{Code: 409, Message: "refused"} },
	} {
		t.Run(name, func(t *testing.T) {
			eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
				var ids testutil.List[string]
				d := deliver(func(turn *journalTurn, _ string) error { ids.Add(turn.ID()); return fail() })
				time.Sleep(time.Hour)
				f.expect("a", "later")
				testutil.Has(t, f.Log(), "is parked")
				testutil.OK(t, f.onlyStuck().Retry(f.Ctx))
				synctest.Wait()
				f.undeploy(d)
				stuck := f.onlyStuck()
				testutil.Equal(t, fmt.Sprint(stuck.Attempts, stuck.Parked), "2 true")
				testutil.Says(t, stuck.Err, name)
				if failure, ok := errors.AsType[*eventbus.Failure](stuck.Err); ok != (name == "refused") || ok && failure.Code != 409 {
					t.Errorf("the error is %#v", stuck.Err)
				}
				testutil.Is(t, stuck.Retry(f.Ctx), eventbus.ErrNoHandlers)

				f.serve(func(turn *journalTurn, _ string) error { ids.Add(turn.ID()); return nil })
				f.expect("a", "later")
				testutil.OK(t, stuck.Retry(f.Ctx))
				f.expect("a", "later stuck")
				testutil.Are(t, ids.All(), slices.Repeat(ids.All()[:1], 3)...)
				testutil.Is(t, stuck.Retry(f.Ctx), eventbus.ErrGone)
				testutil.Equal(t, f.disk.leftOver(), 0)
			})
		})
	}
}

func TestDropRemovesAFailingOrParkedDeliveryForGood(t *testing.T) {
	for _, cause := range []error{errRefusal, &eventbus.Failure{Code: 400}} {
		t.Run(cause.Error(), func(t *testing.T) {
			eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
				deliver(func(*journalTurn, string) error { return cause })
				time.Sleep(time.Hour)
				stuck := f.onlyStuck()
				testutil.OK(t, stuck.Drop(f.Ctx))
				f.expect("a", "later")
				testutil.Is(t, stuck.Drop(f.Ctx), eventbus.ErrGone)
				testutil.Equal(t, f.disk.leftOver(), 0)
				testutil.Says(t, entity.Delivery{Key: "a"}.Drop(f.Ctx), "did not come from Stuck")
			})
		})
	}
}

func TestRetryEndsTheBackOff(t *testing.T) {
	eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
		var mended atomic.Bool
		deliver(func(*journalTurn, string) error {
			if !mended.Load() {
				return errRefusal
			}
			return nil
		})
		time.Sleep(time.Hour)
		stuck := f.onlyStuck()
		mended.Store(true)
		testutil.OK(t, stuck.Retry(f.Ctx))
		testutil.Equal(t, f.disk.leftOver(), 0)
		testutil.Has(t, testutil.Must(f.read.Request(f.Ctx, "a", struct{}{})), "stuck", "later")
	})
}

func TestAStoredMessageWaitsForAHostThatHasItsMethod(t *testing.T) {
	eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
		d := deliver(nil)
		failsWith(t, f.try("a", "asked"), eventbus.ErrNoHandlers, false)
		time.Sleep(time.Hour)
		testutil.Equal(t, f.onlyStuck().Parked, false)
		testutil.OK(t, f.replace(d, f.host(func(*journalTurn, string) error { return nil })))
		time.Sleep(time.Minute)
		testutil.Has(t, testutil.Must(f.read.Request(f.Ctx, "a", struct{}{})), "stuck", "later")
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

func TestADeliveryThatAStopCutsShortStaysStoredAndIsNotCounted(t *testing.T) {
	eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
		d := deliver(func(turn *journalTurn, _ string) error { return vertigo.Sleep(turn, time.Hour) })
		testutil.Says(t, d.Undeploy(testutil.Within(t, context.Background(), time.Second)), "journal")
		testutil.Equal(t, len(f.stuck()), 0)
		f.serve(func(turn *journalTurn, _ string) error { testutil.Equal(t, turn.Attempt(), 1); return nil })
		f.expect("a", "stuck later")
	})
}

func TestThousandsOfStoredSendsAllArrive(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		const keys = 3000
		source := journalsOf(entity.NewKind[journal]("source"))
		f.Deploy(source.host(func(turn *journalTurn, _ string) (err error) {
			for i := 0; i < keys && err == nil; i++ {
				err = f.add.Send(turn, strconv.Itoa(i), "x")
			}
			return err
		}))
		testutil.Must(source.act.Request(f.Ctx, "a", ""))
		f.serve(nil, entity.MaxActive(10))
		testutil.Equal(t, f.disk.leftOver(), 0)
		testutil.Equal(t, len(f.keys()), keys)
	})
}
