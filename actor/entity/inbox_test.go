package entity_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/storage"
	"github.com/vertigo/vertigo/internal/testutil"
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
