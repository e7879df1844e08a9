package pending_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/pending"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/internal/timer"
)

type draining struct{ since time.Time }

func (d draining) Now() timer.Instant { return timer.Instant(time.Since(d.since)) }
func (draining) Draining() bool       { return true }
func (draining) Cancelled() bool      { return false }

func TestWorkIsAwaitedWhileItMakesProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w pending.Work
		var link pending.Link
		owner := draining{time.Now()}
		testutil.Equal(t, w.Await(t.Context(), owner, time.Second), false)
		w.Begin(owner, pending.Call, nil, nil)
		w.Begin(owner, pending.Call, &link, time.March)
		time.AfterFunc(time.Second/2, func() { w.End(owner, pending.Call, nil) })
		testutil.Takes(t, 3*time.Second/2, func() { testutil.Equal(t, w.Await(t.Context(), owner, time.Second), false) })
		testutil.Equal(t, w.Names()["March"], 1)

		w.Begin(owner, pending.Reply, nil, nil) // which may depend on the call
		time.AfterFunc(time.Minute, func() { w.End(owner, pending.Call, &link); w.End(owner, pending.Reply, nil) })
		testutil.Takes(t, time.Minute, func() { testutil.Equal(t, w.Await(t.Context(), owner, time.Second), true) })
		testutil.Equal(t, w.Count(pending.Call)+len(w.Names()), 0)
	})
}
