package jetstore_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// A mirror may keep a record that the stream has removed.
func TestMirrorsAreNotBelieved(t *testing.T) {
	t.Parallel()
	s := loneStore(t)
	b := s.open()
	testutil.Must(commit(b, put("gone", "old"), put("kept", "new")))
	gone := testutil.Must(s.GetMsg(ctx, get(b, key("gone")).Version))
	for i := range 3 {
		mirror := testutil.Must(s.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: fmt.Sprint("mirror", i), Mirror: &jetstream.StreamSource{Name: jetstore.StreamName(s.namespace)}, MirrorDirect: true,
		}))
		eventually(t, func(ctx context.Context) error {
			return testutil.Err(mirror.GetLastMsgForSubject(ctx, gone.Subject))
		})
	}
	// A purge leaves the stream as a deletion does once its tombstone has expired, and the mirrors do not hear of it.
	testutil.OK(t, s.Purge(ctx, jetstream.WithPurgeSubject(gone.Subject)))
	eventually(t, func(ctx context.Context) error { // a mirror answers for the stream
		return testutil.Err(s.GetLastMsgForSubject(ctx, gone.Subject))
	})

	for range 50 {
		testutil.Equal(t, get(b, key("gone")).Found, false)
		testutil.Equal(t, string(get(b, key("kept")).Value), "new")
		testutil.Are(t, testutil.Must(b.Keys(ctx, storage.Range{Partition: home})), key("kept"))
		testutil.Are(t, testutil.Must(b.Keys(ctx, storage.Range{Partition: home, ID: "gone"})))
		testutil.Equal(t, len(testutil.Must(b.Scan(ctx, storage.Range{Partition: home}, 1<<20)).Entries), 1)
	}

	testutil.OK(t, s.js.DeleteStream(ctx, jetstore.StreamName(s.namespace)))
	testutil.Is(t, testutil.Err(b.Get(ctx, []storage.Key{key("kept")})), jetstore.ErrLost)
}
