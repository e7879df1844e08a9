package entity_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestNothingLeavesATurnUntilItsCommitHasReturned(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var left testutil.List[string]
		f.Deploy(volatileJournals.host(func(_ *journalTurn, line string) error { left.Add(line); return nil }))
		f.serve(func(turn *journalTurn, line string) error {
			switch line {
			case "refuse":
				return errRefusal
			case "send", "reminder":
				left.Add(line)
				return nil
			}
			turn.AfterCommit(func(context.Context) { left.Add("after") })
			return errors.Join(f.act.Send(turn, "b", "send"), f.act.Remind(turn, "r", time.Now(), "reminder"),
				volatileJournals.act.Send(turn, "b", "volatile"))
		})
		synctest.Wait()
		acknowledged := make(chan struct{})
		f.disk.set(storeFaults{after: acknowledged}) // the writes can be read already
		f.begin("a", "change", entity.ID("x")).OnComplete(func(int, error) { left.Add("reply") })
		f.begin("a", "change", entity.ID("x")).OnComplete(func(int, error) { left.Add("repeat") })
		f.begin("a", "refuse").OnComplete(func(int, error) { left.Add("refusal") })
		f.read.RequestAsync(f.Ctx, "a", struct{}{}).OnComplete(func(string, error) { left.Add("view") })
		time.Sleep(10 * time.Second)
		f.expect("other", "")
		testutil.Are(t, left.All())
		close(acknowledged)
		synctest.Wait()
		testutil.Are(t, slices.Sorted(slices.Values(left.All())), "after", "refusal", "reminder", "repeat", "reply", "send", "view", "volatile")
	})
}

func TestLaterTurnsOfAKeyAreDiscardedWithOneThatIsNotCommitted(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var began testutil.List[string]
		f.serve(func(turn *journalTurn, line string) error {
			began.Add(line)
			switch line {
			case "refuse":
				return errRefusal
			case "running":
				return vertigo.Sleep(turn, time.Second)
			}
			return f.add.Send(turn, "log", line)
		})
		f.do("a", "kept")
		resume := f.disk.stall(errDiskBroken)
		lost := []*future.Future[int]{f.begin("a", "first"), f.begin("a", "second"), f.begin("a", "refuse")}
		view := f.read.RequestAsync(f.Ctx, "a", struct{}{})
		lost = append(lost, f.begin("a", "running"))
		queued, other := f.begin("a", "queued"), f.begin("b", "other")
		testutil.Are(t, began.All(), "kept", "first", "second", "refuse", "running", "other")
		resume()
		for _, reply := range lost {
			failsWith(t, f.outcome(reply), entity.ErrNotCommitted, true)
		}
		testutil.Is(t, testutil.Err(view.Await(f.Ctx)), entity.ErrNotCommitted)
		testutil.OK(t, errors.Join(f.outcome(queued), f.outcome(other)))
		f.expect("a", "kept queued")
		f.expect("log", "kept other queued")
	})
}

func TestSyncAndARequestInATurnWaitForTheKeysEarlierTurns(t *testing.T) {
	for _, how := range []string{"Sync", "Request"} {
		for _, fault := range []error{nil, errDiskBroken} {
			t.Run(fmt.Sprint(how, " ", fault), func(t *testing.T) {
				runDurable(t, func(t *testing.T, f *fixture) {
					var results testutil.List[error]
					f.serve(func(turn *journalTurn, _ string) error {
						if how == "Sync" {
							results.Add(turn.Sync())
						} else {
							results.Add(testutil.Err(f.read.Request(turn, "b", struct{}{})))
						}
						return nil
					})
					resume := f.disk.stall(fault)
					f.add.RequestAsync(f.Ctx, "a", "first")
					second := f.begin("a", "second")
					testutil.Equal(t, results.Len(), 0)
					resume()
					testutil.Is(t, f.outcome(second), fault)
					testutil.Is(t, results.All()[0], fault)
				})
			})
		}
	}
}

func TestARequestMadeInATurnIsNotUndoneWithIt(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, _ string) error {
			return errors.Join(testutil.Err(f.add.Request(turn, "b", "asked")), errRefusal)
		})
		testutil.Is(t, f.try("a", "x"), errRefusal)
		f.expect("b", "asked")
	})
}

func TestTheTurnsOfManyKeysAndKindsShareACommit(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		other := journalsOf(entity.NewKind[journal]("other"))
		f.serve(sleeper)
		f.Deploy(other.host(nil))
		resume := f.disk.stall(nil)
		f.begin("first", "0s")
		before := f.disk.commits.Load()
		var replies []*future.Future[int]
		for i := range 100 {
			replies = append(replies, f.add.RequestAsync(f.Ctx, strconv.Itoa(i), "x"), other.add.RequestAsync(f.Ctx, "a", "x"))
		}
		resume()
		testutil.Must(future.All(replies...).Await(f.Ctx))
		testutil.Equal(t, f.disk.commits.Load(), before+1)
	})
}

func TestACommitThatWasAppliedAndReportedAsFailedIsFoundOut(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, line string) error {
			return errors.Join(f.add.Send(turn, "b", line), f.add.Remind(turn, line, fromNow(time.Second), "reminded"))
		})
		f.disk.set(storeFaults{lostAck: errDiskBroken})
		f.do("a", "asked")
		testutil.OK(t, f.add.Send(f.Ctx, "b", "sent"))
		time.Sleep(time.Minute)
		f.expect("a", "asked reminded")
		f.expect("b", "asked sent")
	})
}

func TestACommitWhoseOutcomeCannotBeFoundOutFailsAsDelivered(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		f.expect("a", "")
		f.disk.set(storeFaults{lostAck: errDiskBroken, read: errDiskBroken})
		failsWith(t, f.try("a", "0s"), eventbus.ErrTimeout, true)
		f.disk.set(storeFaults{})
		f.expect("a", "0s")
	})
}

func TestAFullDiskFailsTurnsAndNothingElse(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(func(turn *journalTurn, _ string) error {
			return f.add.Remind(turn, "r", fromNow(time.Second), "reminded")
		})
		f.do("a", "kept")
		f.undeploy(d)
		testutil.OK(t, f.add.Send(f.Ctx, "b", "stored"))
		f.disk.set(storeFaults{commit: errDiskFull})
		f.serve(sleeper)
		err := f.try("c", "0s")
		failsWith(t, err, entity.ErrNotCommitted, true)
		testutil.Says(t, err, "the disk is full")
		failsWith(t, f.add.Send(f.Ctx, "c", "lost"), entity.ErrNotCommitted, false)
		before := f.disk.commits.Load()
		time.Sleep(time.Minute)
		if tries := f.disk.commits.Load() - before; tries > 50 {
			t.Errorf("the full disk was tried %d times in a minute", tries)
		}
		f.expect("a", "kept")
		testutil.Are(t, f.keys(), "a")
		testutil.Equal(t, len(f.stuck())+f.Panics.Len(), 0)

		f.disk.set(storeFaults{})
		time.Sleep(5 * time.Second)
		f.expect("a", "kept reminded")
		f.expect("b", "stored")
		f.expect("c", "")
	})
}

func TestDeliveriesWaitOutAStoreThatCannotBeRead(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		large := strings.Repeat("x", 100)
		d := f.serve(func(turn *journalTurn, _ string) error { return f.add.Remind(turn, "r", fromNow(time.Hour), large) })
		f.do("a", "set")
		f.undeploy(d)
		testutil.OK(t, f.add.Send(f.Ctx, "b", "before"))
		f.disk.set(storeFaults{read: errDiskBroken})
		f.serve(nil)
		testutil.OK(t, f.add.Send(f.Ctx, "c", "during"))
		failsWith(t, testutil.Err(f.add.Request(f.Ctx, "d", "x")), errDiskBroken, false)
		for _, err := range f.kind.Keys(f.Ctx) {
			testutil.Is(t, err, errDiskBroken)
		}
		time.Sleep(time.Hour)
		f.disk.set(storeFaults{})
		time.Sleep(10 * time.Second)
		f.expect("a", "set "+large)
		f.expect("b", "before")
		f.expect("c", "during")
	})
}

func TestARequestSaysWhyItsSendersMailCannotBeListed(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.disk.set(storeFaults{unlisted: storage.Inboxes})
		testutil.OK(t, f.add.Send(f.Ctx, "a", "sent"))
		f.serve(nil)
		failsWith(t, testutil.Err(f.add.Request(f.Ctx, "a", "x")), errDiskBroken, false)
		f.disk.set(storeFaults{})
		f.expect("a", "sent")
	})
}

func TestASendToAStalledStoreSaysWhetherItMayStand(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil)
		resume := f.disk.stall(nil)
		failsWith(t, f.add.Send(f.Ctx, "a", "under way", eventbus.Timeout(time.Second)), eventbus.ErrTimeout, true)
		failsWith(t, f.add.Send(f.Ctx, "a", "queued", eventbus.Timeout(time.Second)), eventbus.ErrTimeout, false)
		resume()
		f.expect("a", "under way")
	})
}

func TestAStalledStoreCannotHoldACloseBeyondItsDeadline(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(sleeper)
		f.disk.stall(nil)
		reply, began := f.begin("a", "0s"), time.Now()
		testutil.Says(t, f.Close(testutil.Within(t, context.Background(), 4*time.Second)), "journal")
		testutil.Equal(t, time.Since(began) < 10*time.Second, true)
		testutil.Says(t, f.outcome(reply), "journal.act")
	})
}

func TestAfterCommitRunsAsATaskOfTheHostInTurnOrder(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		var order []string // the host's own, with no lock
		d := f.Deploy(func(ctx *vertigo.Context) error {
			return f.host(func(turn *journalTurn, line string) error {
				if len(line) == 1 { // these commit nothing
					turn.State.Lines = turn.State.Lines[:len(turn.State.Lines)-1]
				}
				turn.AfterCommit(func(given context.Context) {
					testutil.Equal(t, vertigo.FromContext(given), ctx)
					testutil.Is(t, given.Err(), nil)
					order = append(order, line)
				})
				return nil
			})(ctx)
		})
		f.disk.set(storeFaults{delay: time.Millisecond})
		for i := range 50 {
			f.act.RequestAsync(f.Ctx, "a", strconv.Itoa(i))
		}
		f.undeploy(d)
		testutil.Equal(t, strings.Join(order, " "), numbered(50))
	})
}
