package entity_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// hoard leaves the word "secret" in every sort of record that a key can have.
func (f *fixture) hoard(key string, sends int) {
	f.do(key, "secret remind")
	testutil.Must(f.read.Request(f.Ctx, key, struct{}{}))
	testutil.OK(f.t, f.act.Send(f.Ctx, key, "secret parked"))
	testutil.OK(f.t, f.act.Send(f.Ctx, key, "secret failing", entity.ID("sent")))
	for i := range sends {
		testutil.OK(f.t, f.add.Send(f.Ctx, key, "secret waiting", entity.ID(strconv.Itoa(i))))
	}
	synctest.Wait()
}

func hoarder(turn *journalTurn, line string) error {
	switch line {
	case "secret parked":
		return &eventbus.Failure{Code: 400, Message: line}
	case "secret failing":
		return errors.New(line)
	}
	return durableJournals.add.Remind(turn, "secret", fromNow(time.Hour), strings.Repeat("secret", 50))
}

var byFirstLine = entity.NewIndex(durableJournals.kind, "by first line", func(j journal) (string, int64) { return j.Lines[0], 0 })

func TestPurgeLeavesNothingOfAKeyButItsIDs(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var c follower
		echo := entity.NewMethod[string, string](f.kind, "echo")
		behind := time.Now().Add(time.Minute)
		f.serve(hoarder, byFirstLine.Maintain(),
			echo.Handle(func(_ *journalTurn, line string) (string, error) { return line, nil }),
			c.feed(func(context.Context) error {
				if time.Now().Before(behind) {
					return errRefusal
				}
				return nil
			}))
		f.put("other", "kept")
		testutil.Must(echo.Request(f.Ctx, "a", "secret reply", entity.ID("asked")))
		f.hoard("a", 1200)
		testutil.Equal(t, len(f.stuck()), 2)

		testutil.OK(t, f.kind.Purge(f.Ctx, "a"))
		dump := dumpRecords(f.disk.Backend)
		testutil.Equal(t, strings.Contains(dump, "secret"), false)
		testutil.Equal(t, f.disk.leftOver(), 0)
		testutil.Equal(t, len(f.disk.keysIn(storage.Indexes)), 1)
		testutil.Are(t, f.keys(), "other")
		failsWith(t, testutil.Err(echo.Request(f.Ctx, "a", "secret reply", entity.ID("asked"))), entity.ErrPurged, false)
		failsWith(t, f.act.Send(f.Ctx, "a", "secret failing", entity.ID("sent")), entity.ErrPurged, false)

		testutil.OK(t, f.add.Send(f.Ctx, "a", "anew"))
		time.Sleep(26 * time.Hour)
		f.expect("a", "anew")
		c.expect(t, "a", "deleted", "anew")
		c.expect(t, "other", "kept")
		testutil.Equal(t, len(f.disk.keysIn(storage.Receipts)), 0)
		testutil.OK(t, f.kind.Purge(f.Ctx, "never used"))
	})
}

func TestAPurgeThatWasCutShortGoesOnAndSparesLaterSends(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(hoarder)
		f.hoard("a", 1200)
		f.disk.set(storeFaults{unlisted: storage.Stuck})
		failsWith(t, f.kind.Purge(f.Ctx, "a"), errDiskBroken, true)
		failsWith(t, testutil.Err(f.add.Request(f.Ctx, "a", "too soon")), errDiskBroken, false)
		calls := f.disk.calls()
		time.Sleep(time.Minute)
		testutil.Equal(t, f.disk.calls()-calls < 500, true)
		f.undeploy(d)
		f.disk.set(storeFaults{})
		testutil.OK(t, f.add.Send(f.Ctx, "a", "later"))
		f.serve(hoarder)
		time.Sleep(2 * time.Hour)
		testutil.Equal(t, strings.Contains(dumpRecords(f.disk.Backend), "secret"), false)
		f.expect("a", "later")
	})
}

func TestPurgeWorksOnWhatCannotBeRead(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var c follower
		d := f.serve(nil, byLine.Maintain(), c.feed(nil))
		f.put("damaged", "g:1")
		f.put("kept", "g:2")
		testutil.Are(t, f.list("g"), "damaged", "kept")
		f.undeploy(d)
		f.disk.overwrite(records.At("journal", "damaged").Entity(), "\xff")
		f.serve(nil, byLine.Maintain(), c.feed(nil))
		testutil.OK(t, f.kind.Purge(f.Ctx, "damaged"))
		testutil.Are(t, f.list("g"), "kept")
		testutil.Are(t, f.keys(), "kept")
		c.expect(t, "damaged", "g:1", "deleted")
	})
}

func TestASendWhoseTurnMeetsAPurgedIDIsParked(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(func(turn *journalTurn, key string) error {
			return f.add.Send(turn, key, "welcome", entity.ID("welcome"))
		})
		f.do("desk", "ada")
		f.expect("ada", "welcome")
		testutil.OK(t, f.kind.Purge(f.Ctx, "ada"))
		testutil.OK(t, f.act.Send(f.Ctx, "desk", "ada"))
		testutil.OK(t, f.act.Send(f.Ctx, "desk", "bob"))
		f.expect("bob", "welcome")
		time.Sleep(26 * time.Hour)
		testutil.Equal(t, f.onlyStuck().Parked, true)
		f.expect("ada", "")
	})
}

func TestAnInterceptorMayRefuseAPurge(t *testing.T) {
	runBoth(t, func(t *testing.T, f *fixture) {
		failsWith(t, f.kind.Purge(f.Ctx, "a"), eventbus.ErrNoHandlers, false)
		f.serve(func(turn *journalTurn, _ string) error {
			return f.add.Remind(turn, "r", fromNow(time.Minute), "reminded")
		},
			entity.Intercept(func(_ context.Context, call entity.Call, next func() error) error {
				if call.Method == "Purge" && call.Key == "kept" {
					return errRefusal
				}
				return next()
			}))
		f.do("kept", "x")
		f.do("a", "x", entity.ID("once"))
		failsWith(t, f.kind.Purge(f.Ctx, "kept"), errRefusal, true)
		testutil.OK(t, f.kind.Purge(f.Ctx, "a"))
		testutil.Is(t, f.try("a", "x", entity.ID("once")), entity.ErrPurged)
		time.Sleep(90 * time.Second)
		f.expect("a", "")
		f.expect("kept", "x reminded")
	})
}

func TestAPurgeIsAllOrNothingThroughACrash(t *testing.T) {
	t.Parallel()
	j := durableJournals
	actortest.Explore(t, 40, func(t *testing.T, k *actortest.Kit) {
		k.Deploy(startFunc(j.host(hoarder)))
		for i := range 3 {
			testutil.Must(j.act.Request(k.Context(), "a", "secret", entity.ID(strconv.Itoa(i))))
		}
		k.MayFailCommits(0.2)
		k.Context().Spawn(func(ctx context.Context) error {
			_ = j.kind.Purge(ctx, "a") // the crash decides
			return nil
		})
		k.Reboot()
		k.MayFailCommits(0)
		k.Deploy(startFunc(j.host(hoarder)))
		lines := testutil.Must(j.read.Request(k.Context(), "a", struct{}{}))
		_, err := j.act.Request(k.Context(), "a", "secret", entity.ID("2"))
		testutil.Equal(t, errors.Is(err, entity.ErrPurged), lines == "")
	})
}

func TestAnyNodePurgesAKey(t *testing.T) {
	onEachSite(t, func(t *testing.T, s *site) {
		s.hostNode("host", nil)
		caller := s.node()
		for key := range 4 {
			testutil.Must(s.add.Request(caller.Ctx, fmt.Sprint(key), "x", entity.ID("once")))
			testutil.OK(t, s.kind.Purge(caller.Ctx, fmt.Sprint(key)))
			testutil.Equal(t, testutil.Must(s.read.Request(caller.Ctx, fmt.Sprint(key), struct{}{})), "")
			testutil.Is(t, testutil.Err(s.add.Request(caller.Ctx, fmt.Sprint(key), "x", entity.ID("once"))), entity.ErrPurged)
		}
	})
}
