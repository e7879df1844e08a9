package actortest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

var kinds = []deploy.Option{deploy.Instances(1), deploy.Serial(), deploy.Worker(), deploy.MultiThreadedWorker()}

func recordKey(id string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.MapValues, Name: "test"}, ID: id}
}

func clientOf(ctx context.Context) (*storeclient.Client, error) {
	return storeclient.Of(ctx, testutil.Must(core.From(ctx)).Runtime())
}

func save(ctx context.Context, id string) error {
	client, err := clientOf(ctx)
	if err != nil {
		return err
	}
	return client.Commit(ctx, storage.Put(recordKey(id), nil))
}

func isSaved(k *actortest.Kit, id string) bool {
	return testutil.Must(testutil.Must(clientOf(k.Context())).Get(k.Context(), recordKey(id))).Found
}

// stoppable is a verticle with a Stop.
type stoppable struct {
	startFunc
	stop func(context.Context) error
}

func (s stoppable) Stop(ctx context.Context) error { return s.stop(ctx) }

func TestARebootKeepsTheStoreTheDoublesTheFaultsAndTheArguments(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		seen, payments := actortest.Record(k, visits), actortest.NewProbe(k, pay)
		actortest.Stub(k, title, func(context.Context, string) (string, error) { return "Dr", nil })
		k.SetArgs("x")
		k.MayDrop(notice, 1)
		notices := actortest.Record(k, notice)
		for _, name := range []string{"Ada", "Grace", "Edsger"} {
			d, ctx, rt := k.Deploy(&host{}), k.Context(), k.Runtime()
			testutil.Equal(t, testutil.Must(greet.Request(ctx, name)), "Dr "+name)
			testutil.OK(t, errors.Join(save(ctx, name), notice.Send(ctx, name)))
			paid := pay.RequestAsync(ctx, len(name))
			kept := payments.Next()
			k.Settle()

			testutil.Takes(t, 0, k.Reboot)
			kept.Reply(true)
			testutil.Is(t, testutil.Err(paid.Await(k.Context())), eventbus.ErrGone)
			testutil.Is(t, testutil.Err(greet.Request(k.Context(), name)), eventbus.ErrNoHandlers)
			testutil.Is(t, visits.Send(ctx, "from the old context"), eventbus.ErrGone)
			testutil.Equal(t, k.Runtime() != rt && len(deploy.From(k.Context()).List()) == 0, true)
			testutil.Takes(t, 0, func() { <-d.Done() })
			testutil.Equal(t, isSaved(k, "Ada") && isSaved(k, name), true)
		}
		testutil.Are(t, seen.Bodies(), "Ada", "Grace", "Edsger")
		testutil.Are(t, payments.Bodies(), 3, 5, 6)
		testutil.Are(t, notices.Bodies())
		testutil.Are(t, k.Context().Args(), "x")
	})
}

func TestNothingDrainsInAReboot(t *testing.T) {
	for _, kind := range kinds {
		actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
			var ran testutil.List[string]
			note := func(what string) func(context.Context) error {
				return func(context.Context) error { ran.Add(what); return nil }
			}
			var own *vertigo.Context
			k.Deploy(stoppable{func(ctx *vertigo.Context) error {
				own = ctx
				ctx.OnClose(note("a close hook"))
				ctx.After(time.Second, func() { ran.Add("a timer") })
				return testutil.Err(visits.Consume(ctx, func(eventbus.Event[string]) { ran.Add("a handler") }))
			}, note("Stop")}, kind)
			k.Context().OnClose(note("the test's close hook"))
			testutil.OK(t, errors.Join(visits.Send(k.Context(), "x"), own.Post(func() { ran.Add("a posted function") })))
			client := testutil.Must(clientOf(k.Context()))
			k.Settle()
			testutil.Equal(t, ran.Len(), 2) // without a reboot, both run

			testutil.OK(t, errors.Join(visits.Send(k.Context(), "x"), own.Post(func() { ran.Add("a posted function") })))
			client.Submit(&storeclient.Change{
				Writes: []storage.Write{storage.Put(recordKey("queued"), nil)}, Done: func(error) {},
			})
			k.Reboot()
			k.Advance(time.Hour)
			testutil.Equal(t, ran.Len(), 2)
			testutil.Equal(t, isSaved(k, "queued"), false)
		})
	}
}

func TestWorkUnderWayDiesUnheard(t *testing.T) {
	work := map[string]func(*vertigo.Context){
		"sleep":   func(ctx *vertigo.Context) { _ = vertigo.Sleep(ctx, time.Hour) },
		"request": func(ctx *vertigo.Context) { _, _ = title.Request(context.WithoutCancel(ctx), "x") },
		"promise": func(ctx *vertigo.Context) { _, _ = future.NewPromise[int](ctx).Future().Await(ctx) },
		"call that ignores its context": func(ctx *vertigo.Context) {
			_, _ = future.Blocking(ctx, func(context.Context) (int, error) {
				time.Sleep(time.Hour)
				panic(errors.Join(save(context.WithoutCancel(ctx), "late"), visits.Send(context.WithoutCancel(ctx), "late")))
			}).Await(ctx)
		},
	}
	for name, wait := range work {
		t.Run(name, func(t *testing.T) {
			for i, kind := range kinds {
				actortest.Explore(t, 10, func(t *testing.T, k *actortest.Kit) {
					seen, panics, letters := actortest.Record(k, visits), k.ExpectPanics(), k.ExpectDeadLetters()
					actortest.NewProbe(k, title)
					var never *future.Future[int]
					k.Deploy(startFunc(func(ctx *vertigo.Context) error {
						never = future.NewPromise[int](ctx).Future()
						return testutil.Err(greet.Handle(ctx, func(context.Context, string) (string, error) {
							wait(ctx)
							regardless := context.WithoutCancel(ctx)
							panic(errors.Join(save(regardless, "late"), visits.Send(regardless, "late")))
						}))
					}), kind)
					testutil.OK(t, save(k.Context(), "early"))
					first, second := greet.RequestAsync(k.Context(), "a"), greet.RequestAsync(k.Context(), "b")
					testutil.Takes(t, 0, func() {
						k.Reboot()
						testutil.Is(t, testutil.Err(first.Await(k.Context())), eventbus.ErrGone)
						testutil.Is(t, testutil.Err(second.Await(k.Context())), eventbus.ErrGone)
						testutil.Is(t, testutil.Err(never.Await(k.Context())), vertigo.ErrClosed)
					})
					k.Advance(time.Duration(i%2) * 3 * time.Hour) // or else the call outlasts the test
					testutil.Equal(t, isSaved(k, "late"), false)
					testutil.Equal(t, len(seen.Bodies())+len(panics())+len(letters()), 0)
				})
			}
		})
	}
}

func TestARebootEndsDelaysBackOffsStartsAndStops(t *testing.T) {
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		starts, handled := 0, 0
		linger := func(ctx context.Context) error { return vertigo.Sleep(ctx, 10*time.Second) }
		crashing := testutil.Must(deploy.Func(k.Context(), func(ctx *vertigo.Context) error {
			starts++
			return testutil.Err(visits.Consume(ctx, func(eventbus.Event[string]) { handled++ }))
		}, deploy.Supervise(actor.Restart(10, time.Minute))))
		stopping := k.Deploy(stoppable{func(*vertigo.Context) error { return nil }, linger})
		notices := actortest.Record(k, notice)
		k.MayDelay(notice, time.Hour)
		k.Crash(crashing)
		ctx := k.Context()
		ctx.Spawn(func(context.Context) error { return stopping.Undeploy(ctx) })
		ctx.Spawn(func(context.Context) error {
			return testutil.Err(deploy.Func(ctx, func(ctx *vertigo.Context) error { return linger(ctx) }))
		})
		testutil.OK(t, errors.Join(visits.Send(ctx, "in the backlog"), notice.Send(ctx, "delayed")))

		testutil.Takes(t, 0, func() {
			k.Reboot()
			<-crashing.Done()
			<-stopping.Done()
		})
		undelayed := len(notices.Bodies())
		k.Advance(2 * time.Hour)
		testutil.Equal(t, fmt.Sprint(starts, handled, len(notices.Bodies())), fmt.Sprint(1, 0, undelayed))
	})
}

// rebootInASave returns how far a handler had come that commits twice, with a message in between.
func rebootInASave(k *actortest.Kit, seen *actortest.Recorder[string], id string) string {
	k.Deploy(startFunc(func(ctx *vertigo.Context) error {
		return testutil.Err(greet.Handle(ctx, func(context.Context, string) (string, error) {
			for _, part := range []string{"a", "b"} {
				if err := save(ctx, id+part); err != nil {
					return "", err
				}
				_ = visits.Send(ctx, id+part) // the recorder shows whether it went
			}
			return "", nil
		}))
	}))
	reply := greet.RequestAsync(k.Context(), id)
	k.Reboot()
	_, err := reply.Await(k.Context())
	return fmt.Sprint(isSaved(k, id+"a"), slices.Contains(seen.Bodies(), id+"a"), isSaved(k, id+"b"), err == nil)
}

func TestUnderExploreARebootLandsAtAnyStepAndTheSeedFixesWhich(t *testing.T) {
	explore := func() (outcomes []string) {
		actortest.Explore(t, 100, func(_ *testing.T, k *actortest.Kit) {
			seen := actortest.Record(k, visits)
			for i := range 3 {
				outcomes = append(outcomes, rebootInASave(k, seen, strconv.Itoa(i)))
			}
		})
		return outcomes
	}
	first := explore()
	testutil.Are(t, explore(), first...)
	for _, want := range []string{
		"false false false false", "true false false false", "true true false false", "true true true false", "true true true true",
	} {
		if !slices.Contains(first, want) {
			t.Errorf("no reboot left %q", want)
		}
	}
}

func TestFailedCommitsAreAppliedOrNotAndTheCallerIsToldWhich(t *testing.T) {
	outcomes := map[bool]bool{}
	actortest.Explore(t, 30, func(t *testing.T, k *actortest.Kit) {
		k.MayFailCommits(1)
		k.Reboot()
		err := save(k.Context(), "x")
		testutil.Equal(t, isSaved(k, "x"), err == nil)
		testutil.Equal(t, errors.Is(err, storage.ErrRefused) || errors.Is(err, storage.ErrConflict), false)
		outcomes[err == nil] = true
		k.MayFailCommits(0)
		testutil.OK(t, save(k.Context(), "y"))
	})
	testutil.Equal(t, len(outcomes), 2)
}

func TestARebootAmidStartingDeploymentsReplays(t *testing.T) {
	explore := func() (outcomes []string) {
		actortest.Explore(t, 40, func(_ *testing.T, k *actortest.Kit) {
			seen := actortest.Record(k, visits)
			k.Deploy(startFunc(func(ctx *vertigo.Context) error {
				for range 4 {
					ctx.Spawn(func(context.Context) error {
						return testutil.Err(deploy.Func(ctx, func(child *vertigo.Context) error { return vertigo.Sleep(child, time.Hour) }))
					})
				}
				return nil
			}))
			k.Reboot()
			outcomes = append(outcomes, rebootInASave(k, seen, "x"))
		})
		return outcomes
	}
	testutil.Are(t, explore(), explore()...)
}
