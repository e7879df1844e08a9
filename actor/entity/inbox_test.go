package entity_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// paddedInbox makes each inbox seem to have so many more sends, which would take seconds to store.
type paddedInbox struct {
	storage.Backend
	padding atomic.Int64
}

func (p *paddedInbox) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	keys, err := p.Backend.Keys(ctx, r)
	if r.Table == storage.Inboxes && r.ID != "" {
		keys = append(keys, make([]storage.Key, p.padding.Load())...)
	}
	return keys, err
}

func runWithInboxesOf(t *testing.T, sends int64, test func(*testing.T, *fixture, *paddedInbox)) {
	t.Helper()
	t.Parallel()
	padded := &paddedInbox{Backend: storage.NewMemory()}
	padded.padding.Store(sends)
	runOn(t, &faultyStore{Backend: padded}, durableJournals, func(t *testing.T, f *fixture) { test(t, f, padded) })
}

func TestAFullInboxRefusesSendsAndLosesNone(t *testing.T) {
	runWithInboxesOf(t, 65_536-300, func(t *testing.T, f *fixture, padded *paddedInbox) {
		accepted := 0
		for accepted < 1000 && f.add.Send(f.Ctx, "a", strconv.Itoa(accepted)) == nil {
			accepted++
			synctest.Wait() // for a count that it has begun
		}
		failsWith(t, f.add.Send(f.Ctx, "a", "x"), eventbus.ErrFull, false)
		testutil.Equal(t, accepted >= 300, true)
		padded.padding.Store(0)
		f.serve(nil)
		time.Sleep(time.Second)
		testutil.OK(t, f.add.Send(f.Ctx, "a", strconv.Itoa(accepted)))
		f.expect("a", numbered(accepted+1))
	})
}

func TestANearlyFullInboxIsNotCountedForEachSend(t *testing.T) {
	runWithInboxesOf(t, 65_535, func(t *testing.T, f *fixture, _ *paddedInbox) {
		f.serve(func(turn *journalTurn, _ string) (err error) {
			for i := 0; i < 600 && err == nil; i++ {
				err = f.add.Send(turn, "b", "x")
			}
			return errors.Join(err, errRefusal)
		})
		before := f.disk.calls()
		testutil.Is(t, f.try("a", "x"), errRefusal)
		if reads := f.disk.calls() - before; reads > 10 {
			t.Errorf("600 sends took %d reads", reads)
		}
	})
}

func TestAFullInboxDrainsThoughItsHandlerSendsToIt(t *testing.T) {
	runWithInboxesOf(t, 65_536, func(t *testing.T, f *fixture, padded *paddedInbox) {
		accepted := 0
		for f.act.Send(f.Ctx, "a", "x") == nil {
			accepted++
		}
		padded.padding.Store(0) // the next count is not due yet, and the last one found it full
		f.serve(func(turn *journalTurn, _ string) error { return f.add.Send(turn, turn.Key, "y") })
		synctest.Wait()
		lines := f.linesFor(f.Ctx, "a")
		testutil.Are(t, []int{strings.Count(lines, "x"), strings.Count(lines, "y")}, accepted, accepted)
	})
}

type countedKeys struct {
	storage.Backend
	listed atomic.Int64
}

func (c *countedKeys) Keys(ctx context.Context, r storage.Range) ([]storage.Key, error) {
	keys, err := c.Backend.Keys(ctx, r)
	c.listed.Add(int64(len(keys)))
	return keys, err
}

func (c *countedKeys) Scan(ctx context.Context, r storage.Range, maxBytes int) (storage.Page, error) {
	page, err := c.Backend.Scan(ctx, r, maxBytes)
	c.listed.Add(int64(len(page.Entries)))
	return page, err
}

func TestALongLineBehindAFailingSendIsNotListedForOtherSenders(t *testing.T) {
	kept := &countedKeys{Backend: storage.NewMemory()}
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		f := &fixture{Runtime: r, journals: durableJournals, t: t}
		f.serve(func(*journalTurn, string) error { return errRefusal })
		for range 3000 {
			testutil.OK(t, f.act.Send(f.Ctx, "a", "held"))
		}
		synctest.Wait()
		kept.listed.Store(0)
		testutil.OK(t, f.add.Send(f.NewContext(), "a", "other"))
		f.expect("a", "other")
		if kept.listed.Load() > 600 {
			t.Errorf("%d keys were listed", kept.listed.Load())
		}
	}, vertigo.WithStore(storage.AsStore(kept)))
}
