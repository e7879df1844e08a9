package entity_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAKeyTakesOneTurnAtATimeWhileOthersGoOn(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		first, second := f.begin("a", "2s"), f.begin("a", "1s")
		testutil.Takes(t, time.Second, func() { f.do("b", "1s") })
		testutil.Takes(t, time.Second, func() { testutil.OK(t, f.outcome(first)) })
		testutil.Takes(t, time.Second, func() { testutil.OK(t, f.outcome(second)) })
		f.expect("a", "2s 1s")
	})
}

func TestRequestsFromOneSenderBeginInOrder(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.Deploy(f.host(nil), deploy.Instances(3))
		var replies []*future.Future[int]
		for i := range 200 {
			replies = append(replies, f.add.RequestAsync(f.Ctx, "a", strconv.Itoa(i)))
		}
		testutil.Are(t, testutil.Must(future.All(replies...).Await(f.Ctx)), testutil.Count(201)[1:]...)
		f.expect("a", numbered(200))
	})
}

func TestARequesterThatGivesUpCancelsOnlyATurnThatHasNotBegun(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		begun := f.act.RequestAsync(testutil.Within(t, f.Ctx, 2*time.Second), "a", "5s")
		failsWith(t, f.try("a", "1ms", eventbus.Timeout(time.Second)), eventbus.ErrTimeout, false)
		ctx, cancel := context.WithCancel(f.Ctx)
		waiting := f.act.RequestAsync(ctx, "a", "2ms")
		cancel()
		failsWith(t, f.outcome(waiting), context.Canceled, false)
		failsWith(t, f.outcome(begun), eventbus.ErrTimeout, true)
		f.expect("a", "5s")
		testutil.Equal(t, f.Dead.Await(t, "the late reply", func(eventbus.DeadLetter) bool { return true }).Reply, true)
	})
}

func TestARequestForAKeyThatItsOwnChainHoldsFailsAtOnce(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, path string) error {
			if path == "" {
				return nil
			}
			return testutil.Err(f.act.Request(testutil.Within(t, turn, time.Minute), path[:1], path[1:]))
		})
		testutil.Takes(t, 0, func() {
			for _, path := range []string{"a", "ba", "bcda", "bcb"} {
				testutil.Is(t, f.try("a", path), entity.ErrCycle)
			}
			f.do("a", "bcd")
		})
	})
}

func TestChainsThatCrossTimeOutAndASendBackIsNoCycle(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, other string) error {
			switch other {
			case "back":
				return f.add.Send(turn, "x", "answer")
			case "ask":
				return testutil.Err(f.act.Request(turn, "y", "back"))
			}
			testutil.Is(t, vertigo.Sleep(turn, time.Second), nil)
			return testutil.Err(f.add.Request(turn, other, "crossed", eventbus.Timeout(time.Second)))
		})
		one, two := f.begin("a", "b"), f.begin("b", "a")
		testutil.Is(t, errors.Join(f.outcome(one), f.outcome(two)), eventbus.ErrTimeout)
		f.do("x", "ask")
		f.expect("x", "ask answer")
	})
}

func TestATurnThatFailsInAnyWayLeavesNothing(t *testing.T) {
	for name, fail := range map[string]func(*journalTurn) error{
		"error":       func(*journalTurn) error { return errRefusal },
		"panic":       func(*journalTurn) error { panic("broken") },
		"Goexit":      func(*journalTurn) error { runtime.Goexit(); return nil },
		"nil state":   func(turn *journalTurn) error { turn.State = nil; return nil },
		"bad string":  func(turn *journalTurn) error { turn.State.Lines[0] = "\xff"; return nil },
		"huge state":  func(turn *journalTurn) error { turn.State.Lines[0] = strings.Repeat("x", 512<<10); return nil },
		"then delete": func(turn *journalTurn) error { turn.Delete(); return errRefusal },
	} {
		t.Run(name, func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) {
				f.serve(func(turn *journalTurn, line string) error {
					if line == "first" {
						return f.add.Remind(turn, "kept", fromNow(time.Second), "kept")
					}
					turn.Forget("kept")
					turn.AfterCommit(func(context.Context) { t.Error("it ran after a failure") })
					testutil.Is(t, errors.Join(f.add.Send(turn, "b", "sent"), f.add.Remind(turn, "new", time.Now(), "new")), nil)
					return fail(turn)
				})
				f.do("a", "first")
				testutil.Says(t, f.try("a", "second"), "journal.act")
				time.Sleep(time.Minute)
				f.expect("a", "first kept")
				f.expect("b", "")
				testutil.Equal(t, f.disk.leftOver(), 0)
			})
		})
	}
}

func TestAnEntityThatNeverChangedStoresNothing(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, _ string) error { turn.State.Lines = nil; return nil })
		synctest.Wait()
		before := f.disk.commits.Load()
		f.expect("viewed", "")
		f.do("unchanged", "x")
		testutil.Equal(t, f.disk.commits.Load(), before)
		testutil.Are(t, f.keys())
	})
}

func TestBodiesAndRepliesAreCopied(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		swap, kept := entity.NewMethod[[]string, []string](f.kind, "swap"), []string{"reply"}
		f.serve(sleeper, swap.Handle(func(turn *journalTurn, lines []string) ([]string, error) {
			turn.State.Lines = append(turn.State.Lines, lines...)
			return kept, nil
		}))
		resume := f.disk.stall(nil)
		f.begin("a", "1s")
		body := []string{"body"}
		reply := swap.RequestAsync(f.Ctx, "a", body)
		body[0] = "changed"
		time.Sleep(2 * time.Second)
		synctest.Wait()
		kept[0] = "changed"
		resume()
		testutil.Are(t, testutil.Must(reply.Await(f.Ctx)), "reply")
		f.expect("a", "1s body")
	})
}

func TestAViewCannotSendRemindForgetOrDelete(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		misuses := []func(*journalTurn) error{
			func(turn *journalTurn) error { return f.add.Send(turn, "a", "x") },
			func(turn *journalTurn) error { return f.add.Remind(turn, "r", time.Now(), "x") },
			func(turn *journalTurn) error { turn.Forget("r"); return nil },
			func(turn *journalTurn) error { turn.Delete(); return nil },
		}
		peek := entity.NewMethod[int, int](f.kind, "peek")
		f.serve(sleeper, peek.View(func(turn *journalTurn, i int) (int, error) { return 0, misuses[i](turn) }))
		f.do("a", "0s")
		for i := range misuses {
			testutil.Says(t, testutil.Err(peek.Request(f.Ctx, "a", i)), "a view cannot")
		}
		f.expect("a", "0s")
	})
}

func TestWhatAViewDoesToADurableStateIsDiscarded(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil, f.act.View(addLine))
		testutil.Must(f.add.Request(f.Ctx, "a", "kept"))
		testutil.Equal(t, f.do("a", "lost"), 2)
		f.expect("a", "kept")
	})
}

func TestDeleteRemovesStateAndRemindersButNotSends(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) error {
			if line == "remind" {
				return f.add.Remind(turn, "r", fromNow(time.Minute), strings.Repeat("large", 100))
			}
			err := errors.Join(f.add.Send(turn, "b", "from"), f.add.Send(turn, "a", "to"))
			turn.Delete()
			return errors.Join(err, f.add.Remind(turn, "s", fromNow(time.Second), "since"))
		})
		f.do("a", "remind")
		f.do("a", "delete")
		time.Sleep(90 * time.Second)
		f.expect("a", "to since")
		f.expect("b", "from")
		testutil.Equal(t, f.disk.leftOver(), 0)
	})
}

func TestATurnThatSetsItsStateAfterDeleteIsRefused(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) error {
			turn.Delete()
			switch line {
			case "replace":
				turn.State = &journal{[]string{"new"}}
			case "edit":
				turn.State.Lines[0] = "new"
			case "clear":
				*turn.State = journal{}
			}
			return nil
		})
		for _, line := range []string{"replace", "edit"} {
			testutil.Must(f.add.Request(f.Ctx, line, "old"))
			testutil.Says(t, f.try(line, line), "after Delete")
			if f.kind == durableJournals.kind {
				f.expect(line, "old")
			}
		}
		f.do("a", "clear")
		f.expect("a", "")
	})
}

func TestATurnSeesItsKeyAndHeaders(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, _ string) error {
			return testutil.Err(addLine(turn, fmt.Sprint(turn.Key, turn.Header("tenant"), turn.Header("absent"), turn.Attempt())))
		})
		f.do("a", "asked", eventbus.Header("Tenant", "X"))
		testutil.OK(t, f.act.Send(f.Ctx, "a", "sent", eventbus.Header("TENANT", "Y")))
		f.expect("a", "asked aX1 sent aY1")
	})
}
