package subjects_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/subjects"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// A real server's pages have 100,000 subjects, so the test makes its own.
func TestPagesMissNoSubjectWhileOthersAreDeleted(t *testing.T) {
	const limit, count = 20, 200
	var all []string
	for i := range count {
		all = append(all, fmt.Sprintf("s.%03d", i))
	}
	stored, asked := slices.Clone(all), uint64(0)
	got, asOf, err := subjects.List("s.*", func(request subjects.Request) (*subjects.Page, error) {
		asked++
		if asked == 6 { // more than the pages overlap
			stored = stored[2*limit:]
		}
		page := &subjects.Page{Total: len(stored), Limit: limit}
		page.State.LastSeq = asked
		page.State.Subjects = map[string]uint64{}
		for _, subject := range stored[min(request.Offset, len(stored)):min(request.Offset+limit, len(stored))] {
			page.State.Subjects[subject] = 1
		}
		return page, nil
	})
	testutil.OK(t, err)
	testutil.Are(t, got[len(got)-(count-2*limit):], all[2*limit:]...)
	testutil.Equal(t, asOf, 1)
}

func TestKeysListsTheDeletedButNotThePurged(t *testing.T) {
	ctx := testutil.Within(t, t.Context(), testutil.Patience)
	conn := testutil.Must(nats.Connect(testbroker.Start(t).URL()))
	defer conn.Close()
	_, _, err := subjects.Keys(ctx, conn, "b", "")
	testutil.Is(t, err, jetstream.ErrStreamNotFound)

	js := testutil.Must(jetstream.New(conn))
	bucket := testutil.Must(js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: "b"}))
	for _, key := range []string{"a.kept", "a.deleted", "a.purged", "other"} {
		testutil.Must(bucket.Put(ctx, key, nil))
	}
	testutil.OK(t, bucket.Delete(ctx, "a.deleted"))
	testutil.OK(t, testutil.Must(js.Stream(ctx, "KV_b")).Purge(ctx, jetstream.WithPurgeSubject(subjects.OfKey("b", "a.purged"))))
	for prefix, want := range map[string][]string{"": {"a.deleted", "a.kept", "other"}, "a.": {"a.deleted", "a.kept"}, "none.": nil} {
		keys, asOf, err := subjects.Keys(ctx, conn, "b", prefix)
		testutil.OK(t, err)
		testutil.Are(t, slices.Sorted(slices.Values(keys)), want...)
		testutil.Equal(t, asOf, 5)
	}
}
