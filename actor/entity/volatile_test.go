package entity_test

import (
	"errors"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAVolatileKindPassesAnyTypeByReferenceAndStoresNothing(t *testing.T) {
	runVolatile(t, func(t *testing.T, f *fixture) {
		type lobby struct{ updates chan int }
		kind := entity.NewVolatileKind[lobby]("lobby")
		join := entity.NewMethod[chan int, chan int](kind, "join")
		testutil.OK(t, kind.Host(f.Ctx, join.Handle(func(turn *entity.Turn[lobby], next chan int) (last chan int, _ error) {
			last, turn.State.updates = turn.State.updates, next
			return last, turn.Sync()
		})))
		updates := make(chan int)
		testutil.OK(t, join.Send(f.Ctx, "a", updates))
		testutil.Equal(t, testutil.Must(join.Request(f.Ctx, "a", nil)), updates)
		testutil.Are(t, collectAll(t, kind.Keys(f.Ctx)))
		testutil.Equal(t, len(collectAll(t, kind.Stuck(f.Ctx))), 0)
		testutil.Equal(t, f.disk.calls(), 0)
	})
}

func TestAVolatileTurnIsNeitherUndoneNorTriedAgain(t *testing.T) {
	runVolatile(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) error {
			return errors.Join(f.add.Send(turn, "b", line), errRefusal)
		})
		testutil.Is(t, f.try("a", "asked"), errRefusal)
		testutil.OK(t, f.act.Send(f.Ctx, "a", "sent"))
		time.Sleep(time.Minute)
		f.expect("a", "asked sent")
		f.expect("b", "asked sent")
		testutil.Has(t, f.Log(), "no sender waits", errRefusal.Error())
	})
}

func TestAVolatileEntityIsForgottenWhenItIsIdleOrMoves(t *testing.T) {
	for _, how := range []string{"idle", "moved", "crowded out"} {
		t.Run(how, func(t *testing.T) {
			runVolatile(t, func(t *testing.T, f *fixture) {
				d := f.serve(f.reminder, entity.MaxActive(1))
				testutil.Must(f.add.Request(f.Ctx, "a", "first", entity.ID("x")))
				switch how {
				case "idle":
					time.Sleep(2*time.Minute + 1)
				case "moved":
					f.do("a", "r=3m")
					testutil.OK(t, f.replace(d, f.host(nil)))
					defer func() { testutil.Has(t, f.Log(), "and its reminders with it") }()
				default:
					f.expect("b", "")
				}
				testutil.Must(f.add.Request(f.Ctx, "a", "second", entity.ID("x")))
				for range 3 {
					time.Sleep(time.Minute)
					f.expect("a", "second")
				}
			})
		})
	}
}

func TestASendToAVolatileKindWithNoHostIsRefusedOrADeadLetter(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		failsWith(t, volatileJournals.add.Send(f.Ctx, "a", "x"), eventbus.ErrNoHandlers, false)
		f.serve(func(turn *journalTurn, line string) error { return volatileJournals.add.Send(turn, "a", line) })
		f.do("a", "lost")
		testutil.Is(t, f.Dead.Await(t, "the send", func(l eventbus.DeadLetter) bool { return l.Body == "lost" }).Reason, eventbus.ErrNoHandlers)
	})
}

func TestAVolatileTurnsSendToADurableKindIsStoredAtOnce(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil)
		f.Deploy(volatileJournals.host(func(turn *journalTurn, line string) error {
			return errors.Join(f.add.Send(turn, "a", line), errRefusal)
		}))
		testutil.Is(t, testutil.Err(volatileJournals.act.Request(f.Ctx, "a", "stands")), errRefusal)
		f.expect("a", "stands")
	})
}

func TestAVolatileEntityRemembersItsLatestIDs(t *testing.T) {
	runVolatile(t, func(t *testing.T, f *fixture) {
		f.serve(nil)
		const remembered = 16_384
		add := func(id int) int { return testutil.Must(f.add.Request(f.Ctx, "a", "", entity.ID(strconv.Itoa(id)))) }
		ctx, _ := f.Instance()
		f.In(ctx, func() {
			for id := range remembered {
				testutil.Is(t, f.add.Send(ctx, "a", "", entity.ID(strconv.Itoa(id))), nil)
			}
		})
		synctest.Wait()
		testutil.Are(t, []int{add(0), add(remembered), add(1), add(0)}, 1, remembered+1, 2, remembered+2)
	})
}

func TestARelayOfVolatileSendsKeepsNoEarlierTurnAlive(t *testing.T) {
	runVolatile(t, func(t *testing.T, f *fixture) {
		pass, first := entity.NewMethod[*[64]int, bool](f.kind, "pass"), new([64]int)
		kept, alive := weak.Make(first), true
		f.serve(nil, pass.Handle(func(turn *journalTurn, hops *[64]int) (bool, error) {
			if hops[0] < 10 {
				return true, pass.Send(turn, turn.Key, &[64]int{hops[0] + 1})
			}
			runtime.GC()
			alive = kept.Value() != nil
			return true, nil
		}))
		testutil.OK(t, pass.Send(f.Ctx, "a", first))
		synctest.Wait()
		testutil.Equal(t, alive, false)
	})
}
