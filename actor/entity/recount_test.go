package entity_test

import (
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestAFullInboxTakesSendsAsSoonAsItIsPurged(t *testing.T) {
	runWithInboxesOf(t, 65_536, func(t *testing.T, f *fixture, padded *paddedInbox) {
		var err error
		for err == nil {
			err = f.act.Send(f.Ctx, "a", "x")
		}
		testutil.Is(t, err, eventbus.ErrFull)
		padded.padding.Store(0) // the next count is not due yet, and the last one found it full
		f.serve(func(*journalTurn, string) error { return errRefusal })
		synctest.Wait()
		testutil.Is(t, f.add.Send(f.Ctx, "a", "before"), eventbus.ErrFull)
		testutil.Takes(t, 0, func() { testutil.OK(t, f.kind.Purge(f.Ctx, "a")) }) // so no count has become due
		testutil.OK(t, f.add.Send(f.Ctx, "a", "after"))
		f.expect("a", "after")
	})
}
