package entity_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// eachMischief runs test with each thing that a user's function may do instead of returning at once.
func eachMischief(t *testing.T, test func(t *testing.T, f *fixture, mischief func())) {
	t.Helper()
	t.Parallel()
	for _, name := range []string{"panic", "Goexit", "call back in"} {
		t.Run(name, func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) {
				var ran atomic.Bool
				test(t, f, func() {
					ran.Store(true)
					switch name {
					case "panic":
						panic("mischief")
					case "Goexit":
						runtime.Goexit()
					}
					testutil.Is(t, testutil.Err(f.add.Request(f.Ctx, "elsewhere", "x")), nil)
				})
				synctest.Wait()
				testutil.Equal(t, ran.Load(), true)
				testutil.OK(t, testutil.Err(f.add.Request(f.Ctx, "a", "x")))
				testutil.OK(t, f.Close(context.Background()))
			})
		})
	}
}

func TestAnAfterCommitFunctionCannotHarmItsTurnOrTheNextOne(t *testing.T) {
	eachMischief(t, func(t *testing.T, f *fixture, mischief func()) {
		f.serve(func(turn *journalTurn, _ string) error {
			turn.AfterCommit(func(context.Context) { mischief() })
			turn.AfterCommit(func(ctx context.Context) { testutil.Is(t, testutil.Err(f.add.Request(ctx, "a", "after")), nil) })
			return nil
		})
		f.do("a", "first")
		f.expect("a", "first after")
	})
}

func TestAListenerCannotHarmTheHostOrTheCommitter(t *testing.T) {
	eachMischief(t, func(t *testing.T, f *fixture, mischief func()) {
		f.Deploy(func(ctx *vertigo.Context) error {
			err := errors.Join(f.host(nil)(ctx), volatileJournals.host(nil)(ctx))
			for _, from := range []context.Context{ctx, f.Ctx} {
				f.add.RequestAsync(from, "a", "x").OnComplete(func(int, error) { mischief() })
				f.read.RequestAsync(from, "b", struct{}{}).OnComplete(func(string, error) { mischief() })
				volatileJournals.add.RequestAsync(from, "a", "x").OnComplete(func(int, error) { mischief() })
			}
			return err
		})
		f.expect("a", "x x")
		testutil.Equal(t, testutil.Must(volatileJournals.add.Request(f.Ctx, "a", "x")), 3)
	})
}

func TestAnUpgradeFunctionCannotHarmTheRecord(t *testing.T) {
	eachMischief(t, func(t *testing.T, f *fixture, mischief func()) {
		f.storeOldJournal()
		var tried atomic.Bool
		f.serve(nil, entity.Schema(1, func(_ int, encoded []byte) (upgraded journal, _ error) {
			if !tried.Swap(true) {
				clear(encoded)
				mischief()
			}
			return upgraded, json.Unmarshal(encoded, &upgraded)
		}))
		testutil.Says(t, testutil.Err(f.add.Request(f.Ctx, "a", "lost")), "journal.add")
		f.expect("a", "old")
	})
}

// hooks has the functions that a hooked value calls, by its text and "marshal" or "unmarshal".
var hooks sync.Map

type hooked struct{ name string }

func (h hooked) call(step string) {
	if hook, ok := hooks.Load(h.name + step); ok {
		hook.(func())()
	}
}

func (h hooked) MarshalText() ([]byte, error) {
	h.call("marshal")
	return []byte(h.name), nil
}

func (h *hooked) UnmarshalText(text []byte) error {
	h.name = string(text)
	h.call("unmarshal")
	return nil
}

func hookedAt(t *testing.T, step string, hook func()) hooked {
	hooks.Store(t.Name()+step, hook)
	t.Cleanup(func() { hooks.Delete(t.Name() + step) })
	return hooked{t.Name()}
}

func TestAStatesMarshallerCannotHoldItsKey(t *testing.T) {
	for _, step := range []string{"marshal", "unmarshal"} {
		t.Run(step, func(t *testing.T) {
			eachMischief(t, func(t *testing.T, f *fixture, mischief func()) {
				kind, bad := entity.NewKind[hooked]("hooked"), hookedAt(t, step, mischief)
				set := entity.NewMethod[bool, int](kind, "set")
				f.serve(nil)
				testutil.OK(t, kind.Host(f.Ctx, set.Handle(func(turn *entity.Turn[hooked], harm bool) (int, error) {
					*turn.State = (hooked{"harmless"})
					if harm {
						*turn.State = bad
					}
					return 0, nil
				})))
				testutil.Equal(t, testutil.Err(set.Request(f.Ctx, "a", true)) == nil, strings.HasSuffix(t.Name(), "call_back_in"))
				testutil.OK(t, testutil.Err(set.Request(f.Ctx, "a", false)))
			})
		})
	}
}

func TestAnInterceptorCannotHoldItsKey(t *testing.T) {
	for _, when := range []string{"before", "after"} {
		t.Run(when, func(t *testing.T) {
			eachMischief(t, func(t *testing.T, f *fixture, mischief func()) {
				f.serve(func(*journalTurn, string) error { return nil }, entity.Intercept(func(_ context.Context, call entity.Call, next func() error) error {
					if call.Method != "act" {
						return next()
					}
					if when == "before" {
						mischief()
					} else {
						defer mischief()
					}
					return next()
				}))
				if strings.HasSuffix(t.Name(), "call_back_in") {
					f.do("a", "kept")
					return
				}
				testutil.Says(t, f.try("a", "lost"), "journal.act")
				f.expect("a", "")
				testutil.Equal(t, f.Panics.Len(), 1)
			})
		})
	}
}

type exitingError struct{}

func (exitingError) Error() string {
	runtime.Goexit()
	return ""
}

func TestAnErrorWhoseMethodExitsParksItsDelivery(t *testing.T) {
	eachDelivery(t, func(t *testing.T, f *fixture, deliver func(script) *deploy.Deployment) {
		deliver(func(*journalTurn, string) error { return exitingError{} })
		testutil.Equal(t, f.onlyStuck().Parked, true)
		f.expect("a", "later")
	})
}

func TestAMarshallerThatExitsAsATurnsSendLeavesTheNodeMakesADeadLetter(t *testing.T) {
	s := newSite(t, durableJournals)
	far := entity.NewVolatileKind[int]("far")
	take := entity.NewMethod[hooked, int](far, "take")
	s.node().Deploy(func(ctx *vertigo.Context) error {
		return far.Host(ctx, take.Handle(func(*entity.Turn[int], hooked) (int, error) { return 0, nil }))
	})
	bad := hookedAt(t, "marshal", runtime.Goexit)
	near := s.hostNode("near", func(turn *journalTurn, _ string) error { return take.Send(turn, "a", bad) })
	for i := range 2 { // the first is held until the key's owner is known
		testutil.Equal(t, testutil.Must(s.act.Request(near.Ctx, "a", "x")), i+1)
		letter := near.Dead.Await(t, "a dead letter", func(eventbus.DeadLetter) bool { return near.Dead.Len() > i })
		testutil.Says(t, letter.Reason, "Goexit")
	}
}
