package entity_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/storetest"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// mortal is one process's view of a store. Once it is dead, nothing that it commits is kept.
type mortal struct {
	storage.Backend
	dead  atomic.Bool
	marks atomic.Int64
}

func (m *mortal) Commit(ctx context.Context, writes []storage.Write) (uint64, error) {
	time.Sleep(time.Millisecond)
	if m.dead.Load() {
		return 0, errDiskFull
	}
	for _, w := range writes {
		if w.Key.Table == storage.Receipts && strings.HasPrefix(w.Key.Item, "m") {
			m.marks.Add(1)
		}
	}
	return m.Backend.Commit(ctx, writes)
}

// live runs a process for a minute. A turn of "poison" kills it, and otherwise last is called.
func live(t *testing.T, on storage.Backend, first, last func(*fixture)) *mortal {
	process := &mortal{Backend: on}
	runOn(t, &faultyStore{Backend: process}, durableJournals, func(_ *testing.T, f *fixture) {
		first(f)
		f.serve(func(turn *journalTurn, line string) error {
			switch line {
			case "poison":
				process.dead.Store(true)
			case "remind":
				return f.act.Remind(turn, "it", time.Now(), "poison")
			}
			return nil
		})
		time.Sleep(time.Minute)
		if !process.dead.Load() {
			last(f)
		}
	})
	return process
}

func TestADeliveryThatKeepsKillingItsProcessIsParkedAndNoOther(t *testing.T) {
	t.Parallel()
	stores := map[string]func(storage.Backend) *storetest.Node{"exclusive": storetest.Exclusive, "shared": storetest.Shared}
	for name, view := range stores {
		for _, culprit := range []string{"poison", "remind"} {
			t.Run(name+" "+culprit, func(t *testing.T) {
				kept := storage.NewMemory()
				first := func(f *fixture) {
					for i := range 100 {
						if i == 70 {
							testutil.OK(t, f.act.Send(f.Ctx, "0", culprit))
						}
						for key := range 5 {
							testutil.OK(t, f.act.Send(f.Ctx, strconv.Itoa(key), strconv.Itoa(i)))
						}
					}
				}
				last := func(f *fixture) {
					stuck := f.onlyStuck()
					testutil.Equal(t, stuck.Parked, true)
					testutil.Says(t, stuck.Err, "died 3 times")
					for key := range 5 {
						lines := strings.Fields(f.linesFor(f.Ctx, strconv.Itoa(key)))
						lines = slices.DeleteFunc(lines, func(line string) bool { return line == "remind" })
						testutil.Equal(t, strings.Join(lines, " "), numbered(100))
					}
					testutil.Equal(t, len(f.disk.keysIn(storage.Receipts)), 0)
				}
				deaths := 0
				for deaths < 10 && live(t, view(kept), first, last).dead.Load() {
					deaths++
					first = func(*fixture) { time.Sleep(time.Duration(deaths) * time.Hour) } // each life's clock begins anew
				}
				testutil.Equal(t, deaths, 4) // the first is not known to be any delivery's
			})
		}
	}
}

func TestNothingIsMarkedWithoutACrash(t *testing.T) {
	t.Parallel()
	for _, view := range []func(storage.Backend) *storetest.Node{storetest.Exclusive, storetest.Shared} {
		kept := storage.NewMemory()
		runOn(t, &faultyStore{Backend: view(kept)}, durableJournals, func(t *testing.T, f *fixture) {
			f.serve(nil)
			testutil.OK(t, f.act.Send(f.Ctx, "a", "left"))
		})
		second := live(t, view(kept), func(*fixture) {}, func(f *fixture) { f.expect("a", "left") })
		testutil.Equal(t, second.marks.Load(), 0)
	}
}
