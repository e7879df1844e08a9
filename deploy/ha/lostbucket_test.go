package ha_test

import (
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// loseBucket puts an empty bucket, whose revisions begin at first, in the place of the group's.
func (m rawMember) loseBucket(first uint64) {
	js := testutil.Must(jetstream.New(m.conn))
	config := testutil.Must(js.Stream(m.t.Context(), storeStream)).CachedInfo().Config
	config.FirstSeq = first
	testutil.OK(m.t, js.DeleteStream(m.t.Context(), storeStream))
	testutil.Must(js.CreateStream(m.t.Context(), config))
}

// A new bucket's revisions begin again, so the holder's last write seems later than anything in it.
func TestAHolderStopsWhenANewBucketGivesItsDeploymentToAnother(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, raw := s.join(ha.Lease(rawLease)), s.rawMember()
	for range 200 {
		testutil.Must(raw.kv.Put(t.Context(), "other", nil))
	}
	testutil.OK(t, a.deployJob())
	old := <-s.started
	raw.during(a, 3, func() {})

	raw.loseBucket(1)
	r := heldBy("x", "")
	r.LeaseNanos *= 1000
	raw.put(jobKey, r)
	testutil.Equal(t, testutil.Receive(t, s.ended), old)
}

func TestARecordOfANewBucketIsReadThoughItsRevisionIsTheOldOnes(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, raw := s.join(), s.rawMember()
	r := heldBy("x", "")
	r.LeaseNanos *= 1000
	revision := raw.put(jobKey, r)
	raw.during(a, 3, func() {})
	raw.loseBucket(revision)
	raw.put(jobKey, heldBy("", ""))
	testutil.Receive(t, s.started)
}
