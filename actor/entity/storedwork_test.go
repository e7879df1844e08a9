package entity_test

import (
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// These stores never change. schedulesFile has an interval, a time in a zone with a large body, and a schedule whose
// last occurrence is parked. purgeFile has a purge that was cut short, and a send that came after it.
const (
	schedulesFile = "testdata/schedules2.txt"
	purgeFile     = "testdata/purge1.txt"
)

func TestStoredSchedulesGoOn(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		f := &fixture{Runtime: r, journals: durableJournals, t: t}
		time.Sleep(10 * time.Minute) // when the store was saved
		f.Deploy(f.scheduler(nil))
		for d, err := range f.kind.Stuck(f.Ctx) {
			testutil.OK(t, err)
			testutil.OK(t, d.Retry(f.Ctx))
		}
		time.Sleep(81 * time.Minute)
		f.expect("interval", "00:25int 00:50int 01:15int")
		f.expect("zoned", "01:30zon")
		f.expect("parked", "00:10par 01:05par")
	}, vertigo.WithStore(loadRecords(t, schedulesFile)))
}

func TestAStoredPurgeGoesOn(t *testing.T) {
	kept := loadRecords(t, purgeFile)
	testutil.Has(t, dumpRecords(kept.Backend()), "secret")
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		f := &fixture{Runtime: r, journals: durableJournals, t: t}
		f.serve(hoarder)
		time.Sleep(2 * time.Hour)
		testutil.Equal(t, strings.Contains(dumpRecords(kept.Backend()), "secret"), false)
		f.expect("a", "later")
		failsWith(t, f.act.Send(f.Ctx, "a", "secret failing", entity.ID("sent")), entity.ErrPurged, false)
	}, vertigo.WithStore(kept))
}
