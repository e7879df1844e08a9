package entity_test

import (
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func (j journal) String() string { return strings.Join(j.Lines, " ") }

// deleter is a script that deletes the entity.
func deleter(turn *journalTurn, _ string) error {
	turn.Delete()
	return nil
}

// get returns a state's lines, or "none".
func (f *fixture) get(key string) string {
	f.t.Helper()
	state, found, err := f.kind.Get(f.Ctx, key)
	testutil.OK(f.t, err)
	if !found {
		return "none"
	}
	return state.String()
}

func (f *fixture) getError(key string) error {
	_, _, err := f.kind.Get(f.Ctx, key)
	return err
}

func (f *fixture) put(key string, lines ...string) {
	f.t.Helper()
	for _, line := range lines {
		testutil.OK(f.t, testutil.Err(f.add.Request(f.Ctx, key, line)))
	}
}

func TestGetGivesTheCommittedStateAndStoresNothing(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		failsWith(t, f.getError("a"), eventbus.ErrNoHandlers, false)
		f.serve(deleter)
		testutil.Equal(t, f.get("a"), "none")
		f.put("a", "x", "y")
		synctest.Wait()
		commits := f.disk.commits.Load()
		testutil.Equal(t, f.get("a"), "x y")
		testutil.Equal(t, f.get("b"), "none")
		testutil.Equal(t, f.disk.commits.Load(), commits)
		f.do("a", "")
		testutil.Equal(t, f.get("a"), "none")
		failsWith(t, f.getError(""), entity.ErrInvalid, false)
		_, _, err := volatileJournals.kind.Get(f.Ctx, "a")
		testutil.Says(t, err, "volatile", "View")
	})
}

func TestGetWaitsForNoTurnAndShowsNothingThatIsNotCommitted(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		release := make(chan struct{})
		f.serve(func(turn *journalTurn, _ string) error {
			own, _, err := f.kind.Get(turn, turn.Key)
			testutil.Equal(t, own.String(), "x")
			<-release // which holds up the whole instance
			return err
		})
		f.put("a", "x")
		blocked := f.begin("a", "blocked")
		testutil.Takes(t, 0, func() { testutil.Equal(t, f.get("a"), "x") })
		resume := f.disk.stall(errDiskFull)
		close(release)
		synctest.Wait()
		testutil.Equal(t, f.get("a"), "x")
		resume()
		testutil.Is(t, f.outcome(blocked), entity.ErrNotCommitted)
		testutil.Equal(t, f.get("a"), "x")
	})
}

func TestReadsGoThroughTheHostsSchemaAndInterceptors(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		f.put("a", "x")
		f.put("secret", "x")
		f.put("unreadable", "bad")
		f.undeploy(d)
		var calls []string // which only tasks touch
		upgrade := entity.Schema(1, func(_ int, encoded []byte) (j journal, err error) {
			calls = append(calls, "upgrade")
			if strings.Contains(string(encoded), "bad") {
				return j, errRefusal
			}
			err = json.Unmarshal(encoded, &j)
			return journal{append(j.Lines, "upgraded")}, err
		})
		f.serve(nil, upgrade, entity.Intercept(func(_ context.Context, call entity.Call, next func() error) error {
			calls = append(calls, call.Method+" "+call.Key)
			switch call.Key {
			case "secret":
				return errRefusal
			case "panic":
				panic("in an interceptor")
			case "exit":
				runtime.Goexit()
			}
			return next()
		}))
		testutil.Equal(t, f.get("a"), "x upgraded")
		f.watch("a").expect(t, "x upgraded")
		testutil.Are(t, calls, "upgrade", "Get a", "upgrade", "Watch a")
		failsWith(t, f.getError("secret"), errRefusal, true)
		failsWith(t, f.getError("unreadable"), entity.ErrSchema, true)
		testutil.Says(t, f.getError("panic"), "in an interceptor")
		testutil.Says(t, f.getError("exit"), "Goexit")
		testutil.Equal(t, f.Panics.Len(), 2)
		refused := f.watch("secret")
		testutil.Equal(t, refused.states.Len(), 0)
		testutil.Is(t, errors.Join(refused.errors.All()...), errRefusal)
		testutil.Equal(t, f.get("a"), "x upgraded")
	})
}

func TestGetSaysWhyTheStoreCannotBeRead(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil)
		f.put("a", "x")
		f.disk.set(storeFaults{read: errDiskBroken})
		failsWith(t, f.getError("a"), errDiskBroken, false)
		_, _, err := f.kind.Get(testutil.Within(t, f.Ctx, time.Second), "a")
		testutil.Is(t, err, errDiskBroken)
	})
}

func TestAReadOfAStoreThatIsDownHoldsUpNoStop(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		synctest.Wait()
		gate := make(chan struct{})
		f.disk.set(storeFaults{reading: gate})
		read := make(chan error)
		go func() { read <- f.getError("a") }()
		synctest.Wait()
		testutil.Takes(t, 0, func() { f.undeploy(d) })
		close(gate)
		testutil.OK(t, <-read)
	})
}
