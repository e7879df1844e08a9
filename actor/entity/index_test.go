package entity_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// byLastLine reads a journal's last line as "group:order".
func byLastLine(j journal) (string, int64) {
	group, order, _ := strings.Cut(j.Lines[len(j.Lines)-1], ":")
	return group, testutil.Must(strconv.ParseInt(order, 10, 64))
}

var byLine = entity.NewIndex(durableJournals.kind, "by line", byLastLine)

// list returns the keys in a group.
func (f *fixture) list(group string, opts ...entity.ListOption) (keys []string) {
	f.t.Helper()
	for entry, err := range byLine.List(f.Ctx, group, opts...) {
		testutil.OK(f.t, err)
		keys = append(keys, entry.Key)
	}
	return keys
}

func lastOf[S any](list func(func(entity.Entry[S], error) bool)) (last entity.Entry[S], err error) {
	for entry, failure := range list {
		last, err = entry, failure
	}
	return last, err
}

// fillGroup puts so many keys in the group "g", and returns them in its order.
func (f *fixture) fillGroup(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf("%05d", i))
		f.put(keys[i], fmt.Sprintf("g:%d", i/3-10))
	}
	return keys
}

func TestAnIndexListsAGroupByOrderAndThenByKey(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(deleter, byLine.Maintain())
		long := strings.Repeat("\xff", 512)
		f.put(long, fmt.Sprint("g:", math.MaxInt64))
		f.put("\x00", fmt.Sprint("g:", math.MinInt64))
		f.put("b", "g:-1")
		f.put("a", "g:-1")
		f.put("c", "g:0")
		f.put("other", "gg:0")
		f.put("none", ":0")
		testutil.Are(t, f.list("g"), "\x00", "a", "b", "c", long)
		testutil.Are(t, f.list("g", entity.Descending()), long, "c", "b", "a", "\x00")
		testutil.Are(t, f.list(""))

		f.put("a", "g:5")
		f.put("b", "gg:1")
		f.put("c", ":0")
		f.do(long, "")
		testutil.Are(t, f.list("g"), "\x00", "a")
		last, err := lastOf(byLine.List(f.Ctx, "gg"))
		testutil.OK(t, err)
		testutil.Equal(t, last.State.String(), "g:-1 gg:1")
		testutil.Equal(t, len(f.disk.keysIn(storage.Indexes)), 4)
	})
}

func TestPagesOfAnIndexHaveEachEntryOnce(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		f.serve(nil, byLine.Maintain())
		keys := f.fillGroup(300)
		f.put("moving", "g:0")
		for _, direction := range [][]entity.ListOption{nil, {entity.Descending()}} {
			var got []string
			for cursor, more := "", true; more; {
				more = false
				for entry, err := range byLine.List(f.Ctx, "g", append(direction, entity.After(cursor))...) {
					testutil.OK(t, err)
					f.put("moving", fmt.Sprint("g:", len(got)*37%90))
					got = append(got, entry.Key)
					cursor, more = entry.Cursor, len(got)%70 == 0
					if more {
						break
					}
				}
			}
			testutil.Are(t, slices.DeleteFunc(got, func(key string) bool { return key == "moving" }), keys...)
			slices.Reverse(keys)
		}
	})
}

func TestANewIndexStartsWithTheEntitiesThatExistWhileTheyChange(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		keys := f.fillGroup(600)
		f.undeploy(d)
		f.disk.set(storeFaults{delay: time.Millisecond})
		f.serve(nil, byLine.Maintain())
		for _, key := range keys[:200] {
			f.add.RequestAsync(f.Ctx, key, "h:0")
			time.Sleep(50 * time.Microsecond)
		}
		time.Sleep(time.Second)
		testutil.Are(t, f.list("g"), keys[200:]...)
		testutil.Are(t, f.list("h"), keys[:200]...)
		testutil.Equal(t, len(f.disk.keysIn(storage.Indexes)), 600)
	})
}

func TestFillingGoesOnWhereTheLastHostLeftIt(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		var keys []string
		for i := 0; len(keys) < 1600; i++ {
			key := fmt.Sprintf("%06d", i)
			if records.ShardOf(key) == 0 {
				keys = append(keys, key)
				f.put(key, "g:0")
			}
		}
		f.undeploy(d)
		var placed testutil.List[int]
		slow := entity.NewIndex(f.kind, "by line", func(j journal) (string, int64) {
			placed.Add(0)
			time.Sleep(time.Millisecond)
			return byLastLine(j)
		})
		d = f.serve(nil, slow.Maintain())
		time.Sleep(1100 * time.Millisecond)
		f.undeploy(d)
		f.serve(nil, slow.Maintain())
		testutil.Are(t, f.list("g"), keys...)
		if placed.Len() > len(keys)+512 {
			t.Errorf("%d states were placed, of %d", placed.Len(), len(keys))
		}
	})
}

func TestAHostThatLacksAnIndexLeavesItStaleUntilTheNextThatHasIt(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil, byLine.Maintain())
		keys := f.fillGroup(20)
		testutil.Are(t, f.list("g"), keys...)
		testutil.OK(t, f.replace(d, f.host(deleter)))
		testutil.Are(t, f.list("g"), keys...)
		f.put(keys[0], "h:0")
		f.do(keys[1], "")
		_, err := lastOf(byLine.List(f.Ctx, "g"))
		testutil.Is(t, err, eventbus.ErrTimeout)
		testutil.Says(t, err, "by line", "126 of 128", "Maintain")

		listed := make(chan error)
		go func() { listed <- testutil.Err(lastOf(byLine.List(testutil.Within(t, f.Ctx, time.Hour), "g"))) }()
		time.Sleep(40 * time.Second)
		testutil.OK(t, f.replace(d, f.host(nil, byLine.Maintain())))
		testutil.OK(t, <-listed)
		testutil.Are(t, f.list("g"), keys[2:]...)
		testutil.Are(t, f.list("h"), keys[0])
		testutil.Equal(t, len(f.disk.keysIn(storage.Indexes)), 19)
	})
}

func TestAnIndexWhoseFunctionHasChangedSaysSo(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil, byLine.Maintain())
		f.put("a", "g:1")
		testutil.Are(t, f.list("g"), "a")
		f.undeploy(d)
		changed := entity.NewIndex(f.kind, "by line", func(journal) (string, int64) { return "g", 2 })
		f.serve(nil, changed.Maintain())
		last, err := lastOf(changed.List(f.Ctx, "g"))
		testutil.Is(t, err, entity.ErrSchema)
		testutil.Says(t, err, "needs a new name")
		testutil.Equal(t, last.Key, "a")
	})
}

func TestAStateThatCannotBeIndexedFailsOnlyItsOwnKey(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		f.put("good", "g:1")
		f.put("panics", "no number")
		f.put("unreadable", "bad", "g:3")
		f.undeploy(d)
		schema := func(refused string) entity.Option {
			return entity.Schema(1, func(_ int, encoded []byte) (j journal, _ error) {
				if strings.Contains(string(encoded), refused) {
					return j, errRefusal
				}
				return j, json.Unmarshal(encoded, &j)
			})
		}
		d = f.Deploy(f.host(nil, schema("bad"), byLine.Maintain()), deploy.Supervise(actor.Resume()))
		testutil.Are(t, f.list("g"), "good")
		testutil.Has(t, f.Log(), "left out", "panics", "unreadable")
		testutil.Says(t, testutil.Err(f.add.Request(f.Ctx, "good", "no number")), "invalid syntax")
		f.put("panics", "g:2")
		testutil.Are(t, f.list("g"), "good", "panics")
		f.undeploy(d)
		f.serve(nil, schema("nothing"), byLine.Maintain())
		testutil.Are(t, f.list("g"), "good", "panics", "unreadable")
	})
}

func TestAnIndexIsFilledAgainForAnotherVersionOfTheSchema(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil, byLine.Maintain())
		f.put("a", "g:1")
		testutil.Are(t, f.list("g"), "a")
		moves := entity.Schema(1, func(int, []byte) (journal, error) { return journal{[]string{"h:1"}}, nil })
		f.disk.set(storeFaults{delay: 10 * time.Millisecond}) // so that the store still has the old index as whole
		testutil.OK(t, f.replace(d, f.host(nil, moves, byLine.Maintain())))
		testutil.Are(t, f.list("h"), "a")
		testutil.Are(t, f.list("g"))
	})
}

func TestAFunctionThatExitsLeavesOutOnlyThatEntity(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		f.put("a", "g:1")
		f.put("exits", "exit")
		f.undeploy(d)
		f.serve(nil, entity.NewIndex(f.kind, "by line", func(j journal) (string, int64) {
			if j.String() == "exit" {
				runtime.Goexit()
			}
			return byLastLine(j)
		}).Maintain())
		testutil.Are(t, f.list("g"), "a")
	})
}

func TestATurnMayListItsOwnKindWhileTheIndexIsFilled(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		d := f.serve(nil)
		f.put("a", "g:1")
		f.undeploy(d)
		f.serve(func(turn *journalTurn, _ string) error {
			last, err := lastOf(byLine.List(turn, "g"))
			testutil.Equal(t, last.State.String(), "g:1")
			return err
		}, byLine.Maintain())
		f.do("a", "g:2")
	})
}

func TestADamagedLedgerIsBegunAnew(t *testing.T) {
	disk := newFaultyStore()
	runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) {
		f.serve(nil, byLine.Maintain())
		f.put("a", "g:1")
		testutil.Are(t, f.list("g"), "a")
		synctest.Wait()
	})
	disk.overwrite(records.At("journal", "a").Shard.Ledger(), "\xff")
	runOn(t, disk, durableJournals, func(t *testing.T, f *fixture) {
		f.serve(nil, byLine.Maintain())
		testutil.Are(t, f.list("g"), "a")
		testutil.Has(t, f.Log(), "filled anew")
	})
}

func TestBadIndexesFeedsAndCursorsAreRefused(t *testing.T) {
	runDurable(t, func(t *testing.T, f *fixture) {
		nothing := func(context.Context, []entity.Change[journal]) error { return nil }
		for says, opts := range map[string][]entity.Option{
			"name of a":            {entity.NewIndex(f.kind, "", byLastLine).Maintain()},
			"1 to 100 bytes":       {entity.Feed("", nothing)},
			`index "x" is nil`:     {entity.NewIndex(f.kind, "x", nil).Maintain()},
			`feed "x" is nil`:      {entity.Feed[journal]("x", nil)},
			"another kind's":       {entity.NewIndex(entity.NewKind[journal]("other"), "x", byLastLine).Maintain()},
			"not this kind's":      {entity.Feed("x", func(context.Context, []entity.Change[int]) error { return nil })},
			`line" is given twice`: {byLine.Maintain(), byLine.Maintain()},
			`"x" is given twice`:   {entity.Feed("x", nothing), entity.Feed("x", nothing)},
		} {
			testutil.Says(t, testutil.Err(deploy.Func(f.Ctx, f.host(nil, opts...))), says)
		}
		testutil.Says(t, testutil.Err(deploy.Func(f.Ctx, volatileJournals.host(nil, entity.Feed("x", nothing)))), "volatile")
		testutil.Says(t, testutil.Err(lastOf(entity.Index[journal]{}.List(f.Ctx, "g"))), "name")
		testutil.Says(t, testutil.Err(lastOf(byLine.List(context.Background(), "g"))), "context")
		for _, cursor := range []string{"!", "AAAA", "hello-world-this-is-junk", strings.Repeat("A", 1<<20)} {
			testutil.Is(t, testutil.Err(lastOf(byLine.List(f.Ctx, "g", entity.After(cursor)))), entity.ErrInvalid)
		}
	})
}
