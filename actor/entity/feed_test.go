package entity_test

import (
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// follower keeps what the feed "copy" has delivered.
type follower struct {
	changes testutil.List[entity.Change[journal]]
	batches testutil.List[int]
}

// feed calls before, unless that is nil, with each batch.
func (c *follower) feed(before func(context.Context) error) entity.Option {
	return entity.Feed("copy", func(ctx context.Context, changes []entity.Change[journal]) error {
		if before != nil {
			if err := before(ctx); err != nil {
				return err
			}
		}
		c.batches.Add(len(changes))
		for _, change := range changes {
			c.changes.Add(change)
		}
		return nil
	})
}

// expect checks a key's changes, once all is quiet.
func (c *follower) expect(t *testing.T, key string, states ...string) {
	t.Helper()
	synctest.Wait()
	testutil.Are(t, c.statesOf(t, key), states...)
}

// statesOf also checks that their versions rise.
func (c *follower) statesOf(t *testing.T, key string) (got []string) {
	t.Helper()
	var last uint64
	for _, change := range c.changes.All() {
		if change.Key != key {
			continue
		}
		if change.Version <= last {
			t.Errorf("version %d of %q follows %d", change.Version, key, last)
		}
		last = change.Version
		if change.State == nil {
			got = append(got, "deleted")
		} else {
			got = append(got, change.State.String())
		}
	}
	return got
}

func (f *fixture) waitingChanges() int {
	time.Sleep(time.Second)
	return len(f.disk.keysIn(storage.Changes))
}

func TestAFeedGetsWhatExistsAndThenEachCommittedChange(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		f.put("old", "x", "y")
		f.undeploy(d)
		var c follower
		f.serve(deleter, c.feed(nil))
		f.put("a", "x", "y")
		f.expect("a", "x y")
		resume := f.disk.stall(errDiskFull)
		lost := f.add.RequestAsync(f.Ctx, "a", "lost")
		resume()
		testutil.Is(t, f.outcome(lost), entity.ErrNotCommitted)
		f.do("a", "")
		f.do("never stored", "")
		testutil.OK(t, f.add.Send(f.Ctx, "a", "z"))
		testutil.Equal(t, f.waitingChanges(), 0)
		c.expect(t, "old", "x y")
		c.expect(t, "a", "x", "x y", "deleted", "z")
		c.expect(t, "never stored")
	})
}

func TestAFeedThatFailsIsTriedAgainAndNothingOvertakes(t *testing.T) {
	for name, fail := range map[string]func() error{
		"an error":    func() error { return errRefusal },
		"a refusal":   func() error { return &eventbus.Failure{Code: 400} },
		"a nil error": func() error { return (*eventbus.Failure)(nil) },
		"a panic":     func() error { panic("in a feed") },
		"an exit": func() error {
			runtime.Goexit()
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			runDurable(t, func(t *testing.T, f *fixture) {
				var c follower
				var tries atomic.Int32
				f.serve(nil, c.feed(func(context.Context) error {
					if tries.Add(1) <= 3 {
						return fail()
					}
					return nil
				}))
				testutil.Takes(t, 0, func() { f.put("a", "x", "y", "z") })
				c.expect(t, "a")
				testutil.Equal(t, f.waitingChanges(), 0)
				c.expect(t, "a", "x", "x y", "x y z")
				testutil.Has(t, f.Log(), "a feed has failed", "copy")
			})
		})
	}
}

func TestAFeedThatIsFarBehindSlowsNoTurnAndCatchesUpInOrder(t *testing.T) {
	const keys, rounds = 50, 60
	runDurable(t, func(t *testing.T, f *fixture) {
		var c follower
		release := make(chan struct{})
		f.serve(func(turn *journalTurn, line string) error {
			turn.State.Lines = []string{line, strings.Repeat("x", 4<<10)} // so that most do not fit in memory
			return nil
		}, c.feed(func(context.Context) error {
			<-release
			return nil
		}))
		testutil.Takes(t, 0, func() {
			for i := range keys * rounds {
				f.do(strconv.Itoa(i%keys), strconv.Itoa(i/keys))
			}
		})
		testutil.Equal(t, f.waitingChanges(), keys*rounds)
		close(release)
		testutil.Equal(t, f.waitingChanges(), 0)
		next := map[string]int{}
		for _, change := range c.changes.All() {
			testutil.Equal(t, change.State.Lines[0], strconv.Itoa(next[change.Key]))
			next[change.Key]++
		}
		testutil.Equal(t, c.changes.Len(), keys*rounds)
		testutil.Equal(t, c.batches.Len() < 10 && slices.Max(c.batches.All()) <= 1024, true)
	})
}

func TestAStopCancelsAFeedsCallAndTheNextHostHasItsChanges(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var c follower
		var returned atomic.Bool
		d := f.serve(nil, c.feed(func(ctx context.Context) error {
			<-ctx.Done()
			time.Sleep(time.Second)
			returned.Store(true)
			return ctx.Err()
		}))
		f.put("a", "x", "y")
		synctest.Wait()
		f.undeploy(d)
		testutil.Equal(t, returned.Load(), true)
		d = f.serve(nil, c.feed(nil))
		f.put("a", "z")
		synctest.Wait()
		testutil.OK(t, f.replace(d, f.host(nil, c.feed(nil))))
		f.put("a", "!")
		c.expect(t, "a", "x", "x y", "x y z", "x y z !")
	})
}

func TestASecondHostOfOneInstanceRegistersNoFeed(t *testing.T) {
	var c follower
	runOn(t, newFaultyStore(), durableJournals, func(t *testing.T, f *fixture) {
		testutil.Must(deploy.Func(f.Ctx, func(ctx *vertigo.Context) error {
			err := f.host(nil)(ctx)
			testutil.Says(t, f.host(nil, c.feed(nil))(ctx), "hosts it already")
			return err
		}))
		f.put("a", "x")
		testutil.Equal(t, f.waitingChanges(), 0)
	})
}

func TestAHostThatLacksAFeedStillStoresItsChangesUntilItIsDropped(t *testing.T) {
	var c follower
	disk := newFaultyStore()
	runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) {
		f.serve(nil, c.feed(nil))
		testutil.Says(t, f.kind.DropFeed(f.Ctx, "copy"), "while a host has it")
		testutil.Is(t, f.kind.DropFeed(f.Ctx, "another"), eventbus.ErrGone)
	})
	runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) {
		d := f.serve(deleter)
		f.put("a", "x", "y")
		f.do("a", "")
		testutil.Equal(t, f.waitingChanges(), 3)
		testutil.OK(t, f.replace(d, f.host(nil, c.feed(nil))))
		c.expect(t, "a", "x", "x y", "deleted")

		testutil.OK(t, f.replace(d, f.host(nil)))
		f.put("b", "x")
		testutil.OK(t, f.kind.DropFeed(f.Ctx, "copy"))
		testutil.Equal(t, f.waitingChanges(), 0)
		f.put("b", "y")
		testutil.Equal(t, f.waitingChanges(), 0)
		testutil.OK(t, f.replace(d, f.host(nil, c.feed(nil))))
		c.expect(t, "b", "x y")

		testutil.OK(t, f.replace(d, f.host(nil)))
		f.put("c", "x", "y")
		f.undeploy(d)
		testutil.OK(t, f.kind.DropFeed(f.Ctx, "copy"))
		f.serve(nil, c.feed(nil))
		testutil.Equal(t, f.waitingChanges(), 0)
		c.expect(t, "c", "x y")
	})
}

func TestAChangeThatCannotBeReadHoldsOnlyItsKey(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var c follower
		d := f.serve(nil, c.feed(func(context.Context) error { return errRefusal }))
		f.put("a", "x", "bad")
		f.put("b", "x")
		f.undeploy(d)
		schema := func(refused string) entity.Option {
			return entity.Schema(1, func(_ int, encoded []byte) (j journal, _ error) {
				if strings.Contains(string(encoded), refused) {
					return j, errRefusal
				}
				return j, json.Unmarshal(encoded, &j)
			})
		}
		d = f.serve(nil)
		testutil.OK(t, f.replace(d, f.host(func(turn *journalTurn, line string) error {
			turn.State.Lines = []string{line}
			return nil
		})))
		f.do("a", "good again")
		testutil.OK(t, f.replace(d, f.host(nil, schema("bad"), c.feed(nil))))
		f.put("a", "later")
		f.put("b", "y")
		testutil.Equal(t, f.waitingChanges(), 3)
		c.expect(t, "a", "x")
		c.expect(t, "b", "x", "x y")
		testutil.Has(t, f.Log(), "cannot read a change")
		testutil.OK(t, f.replace(d, f.host(nil, schema("nothing"), c.feed(nil))))
		testutil.Equal(t, f.waitingChanges(), 0)
		c.expect(t, "a", "x", "x bad", "good again", "good again later")
		c.expect(t, "b", "x", "x y")
	})
}

func TestAFeedWaitsOutAFullDiskAndAStoreThatCannotBeRead(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		var c follower
		d := f.serve(nil, c.feed(nil))
		synctest.Wait()
		f.put("a", "x")
		f.disk.set(storeFaults{commit: errDiskFull})
		time.Sleep(time.Hour)
		f.undeploy(d)
		d = f.serve(nil, c.feed(nil))
		f.disk.set(storeFaults{})
		testutil.OK(t, f.replace(d, f.host(nil)))
		f.put("a", "y")
		f.disk.set(storeFaults{unlisted: storage.Changes})
		testutil.OK(t, f.replace(d, f.host(nil, c.feed(nil))))
		f.put("a", "z")
		time.Sleep(time.Minute)
		f.disk.set(storeFaults{})
		time.Sleep(10 * time.Second)
		c.expect(t, "a", "x", "x y", "x y z")
		testutil.Equal(t, f.waitingChanges(), 0)
	})
}

func TestEveryNodeStoresAFeedThatOneHasRegistered(t *testing.T) {
	const keys = 32
	s := newSite(t, durableJournals)
	var c follower
	lacking, having := s.hostNode("lacking", nil), s.node()
	for key := range keys {
		testutil.Must(s.add.Request(lacking.Ctx, strconv.Itoa(key), "g:0"))
	}
	having.Deploy(s.host(nil, c.feed(nil), byLine.Maintain()))
	for key := range keys {
		testutil.Must(s.add.Request(lacking.Ctx, strconv.Itoa(key), "h:"+strconv.Itoa(key)))
	}
	testutil.Says(t, s.kind.DropFeed(lacking.Ctx, "copy"), "while a host has it")
	testutil.OK(t, lacking.Close(context.Background()))
	var listed int
	for entry, err := range byLine.List(testutil.Within(t, having.Ctx, testutil.Patience), "h") {
		testutil.OK(t, err)
		testutil.Equal(t, entry.Key, strconv.Itoa(listed))
		listed++
		c.changes.Await(t, "the last change of "+entry.Key, func(change entity.Change[journal]) bool {
			return change.Key == entry.Key && len(change.State.Lines) == 2
		})
	}
	testutil.Equal(t, listed, keys)
}
