package ha_test

import (
	"context"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const oldKey = keyPrefix + "m.old"

// oldRecord is a record as 65973bf encodes it: two instances of "job" with the configuration "kept", held by node
// "old" under a lease of 1.5 s.
const oldRecord = "\x0a\x11" + "\x0a\x03job" + "\x10\x02" + "\x3a\x06\"kept\"" + "\x42\x00" + "\x12\x03old" + "\x18\x80\xde\xa0\xcb\x05"

// beatAsOld writes the key of a member of 65973bf until stop is called.
func (m rawMember) beatAsOld() (stop func()) {
	testutil.Must(m.kv.Put(m.t.Context(), oldKey, nil))
	alive, end := context.WithCancel(m.t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for vertigo.Sleep(alive, rawLease/15) == nil {
			_, _ = m.kv.Put(alive, oldKey, nil)
		}
	}()
	stop = func() {
		end()
		<-ended
	}
	m.t.Cleanup(stop)
	return stop
}

func TestWhatAKilledOldMemberStoredIsTakenOverAfterItsLease(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.join(ha.GroupName("other")) // makes the bucket
	raw := s.rawMember()
	testutil.Must(raw.kv.Put(t.Context(), oldKey, nil))
	revision := testutil.Must(raw.kv.Put(t.Context(), jobKey, []byte(oldRecord)))

	a := s.join(ha.Lease(rawLease))
	joined := time.Now()
	testutil.OK(t, a.deployJob(deploy.Instances(2), deploy.Config("kept")))
	instance := testutil.Receive(t, s.started)
	testutil.Equal(t, time.Since(joined) >= rawLease, true)
	testutil.Equal(t, ha.Token(instance) > revision, true)
	var config string
	testutil.OK(t, instance.Config(&config))
	testutil.Equal(t, config, "kept")

	r, _ := raw.job()
	testutil.Equal(t, r.GetRenewingMember(), a.id) // or 3dac072 would take this node for an old one
	member := testutil.Must(raw.kv.Get(t.Context(), keyPrefix+"m."+a.id))
	testutil.Equal(t, string(member.Value()), "\x08\x01") // likewise
}

func TestJoinIsRefusedBesideALiveOldMember(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.join(ha.GroupName("other")) // makes the bucket
	raw := s.rawMember()
	stop := raw.beatAsOld()
	r := testutil.New(t, vertigo.WithCluster(testutil.Must(cluster.Connect(s.broker.URL()))))
	t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })
	err := testutil.Err(ha.Join(r.Ctx))
	testutil.Says(t, err, "node old is too old")
	testutil.Says(t, err, "3dac072")

	stop()
	testutil.OK(t, raw.kv.Delete(t.Context(), oldKey))
	testutil.Must(ha.Join(r.Ctx))
}

func TestAHolderStopsBeforeAnOldMemberThatJoinsLaterCanTakeItsLease(t *testing.T) {
	t.Parallel()
	const lease = 2 * rawLease
	s := newSite(t)
	a, raw := s.join(ha.Lease(lease)), s.rawMember()
	a.registerSlowStop(t, func(ctx *vertigo.Context) error {
		s.started <- ctx
		return nil
	})
	testutil.OK(t, a.Group.Deploy(a.Ctx, "slow"))
	instance := <-s.started
	raw.during(a, 3, func() {})

	joined := time.Now()
	stop := raw.beatAsOld()
	awaitCancelled(t, instance)
	testutil.Equal(t, time.Since(joined) < lease, true)
	a.AwaitLog("node old is too old")

	testutil.OK(t, a.Undeploy(a.Ctx, "slow"))
	testutil.OK(t, a.deployJob())
	raw.during(a, 5, func() {})
	testutil.Equal(t, len(s.started), 0)
	stop()
	testutil.Receive(t, s.started)
}
