package entity_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
	"github.com/vertigo/vertigo/store/disk"
)

// projectionsFile has journals with the index byLine, and with changes that wait for the feed "copy". It never changes.
const projectionsFile = "testdata/projections2.txt"

func checkStoredProjections(t *testing.T, r *testutil.Runtime) {
	f := &fixture{Runtime: r, journals: durableJournals, t: t}
	var c follower
	f.serve(nil, c.feed(nil)) // without the index, so that nothing can fill it anew
	testutil.Are(t, f.list("g"), "b\xff", "a")
	c.changes.Await(t, "all the changes", func(entity.Change[journal]) bool { return c.changes.Len() >= 5 })
	testutil.Are(t, c.statesOf(t, "a"), "g:2")
	testutil.Are(t, c.statesOf(t, "b\xff"), "h:0", "h:0 g:-1")
	testutil.Are(t, c.statesOf(t, "gone"), "g:0", "deleted")
}

func TestAStoreWithAnIndexAndAFeedOpensWhole(t *testing.T) {
	testutil.Run(t, checkStoredProjections, vertigo.WithStore(loadRecords(t, projectionsFile)))
}

func TestACopyAndABackupCarryIndexesAndFeeds(t *testing.T) {
	t.Parallel()
	copied := testutil.Must(disk.Open(t.TempDir()))
	testutil.OK(t, store.Copy(t.Context(), copied, loadRecords(t, projectionsFile)))
	var backup bytes.Buffer
	testutil.OK(t, disk.Backup(t.Context(), copied, &backup))
	testutil.OK(t, copied.Close())
	restored := t.TempDir()
	testutil.OK(t, disk.Restore(restored, &backup))
	r := testutil.New(t, vertigo.WithStore(testutil.Must(disk.Open(restored))))
	t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })
	checkStoredProjections(t, r)
}
