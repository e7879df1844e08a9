package ha_test

import (
	"encoding/base64"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/proto/wirev1"
)

const (
	rawLease  = 1500 * time.Millisecond
	keyPrefix = "v1.ZGVmYXVsdA."
)

var jobKey = keyPrefix + "d." + base64.RawURLEncoding.EncodeToString([]byte("job"))

// rawMember uses the store as docs/internals/wire.md says, to stand for a node of another release.
type rawMember struct {
	t    *testing.T
	conn *nats.Conn
	kv   jetstream.KeyValue
}

func (s *site) rawMember() rawMember {
	conn := s.connect()
	return rawMember{s.t, conn, testutil.Must(testutil.Must(jetstream.New(conn)).KeyValue(s.t.Context(), "vertigo_failover_default"))}
}

func (m rawMember) put(key string, value proto.Message) uint64 {
	return testutil.Must(m.kv.Put(m.t.Context(), key, testutil.Must(proto.Marshal(value))))
}

func (m rawMember) job() (r *wirev1.FailoverRecord, revision uint64) {
	entry, r := testutil.Must(m.kv.Get(m.t.Context(), jobKey)), new(wirev1.FailoverRecord)
	testutil.OK(m.t, proto.Unmarshal(entry.Value(), r))
	return r, entry.Revision()
}

// during waits for a node to write its member key n times, and calls each after each.
func (m rawMember) during(of node, n int, each func()) {
	writes := testutil.Must(m.conn.SubscribeSync("$KV." + m.kv.Bucket() + "." + keyPrefix + "m." + of.id))
	defer func() { testutil.OK(m.t, writes.Unsubscribe()) }()
	for range n {
		testutil.Must(writes.NextMsg(testutil.Patience))
		each()
	}
}

func heldBy(holder, renewingMember string) *wirev1.FailoverRecord {
	return &wirev1.FailoverRecord{
		Deployment: &wirev1.Deployment{Name: []byte("job"), Instances: 1},
		Holder:     holder, RenewingMember: renewingMember, LeaseNanos: int64(rawLease),
	}
}

func TestAnIdleRecordIsNeitherWrittenNorReadAndStaysHeld(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b, raw := s.join(ha.Lease(rawLease)), s.join(ha.Lease(rawLease)), s.rawMember()
	testutil.OK(t, a.deployJob())
	raw.during(a, 4, func() {})
	_, before := raw.job()
	reads := testutil.Must(raw.conn.SubscribeSync("$JS.API.STREAM.MSG.GET." + storeStream))
	raw.during(a, 25, func() {})
	for n, _, _ := reads.Pending(); n > 0; n-- {
		testutil.Equal(t, strings.Contains(string(testutil.Must(reads.NextMsg(time.Second)).Data), jobKey), false)
	}
	_, after := raw.job()
	testutil.Equal(t, after, before)
	testutil.Equal(t, testutil.Must(b.Holder(b.Ctx, "job")), a.id)
	testutil.Are(t, []int{len(s.started), len(s.ended)}, 1, 0)
}

func TestALeaseIsTakenOnlyOnceItsRenewalsEnd(t *testing.T) {
	member := &wirev1.FailoverMember{HonoursMemberRenewal: true}
	for name, c := range map[string]struct {
		record *wirev1.FailoverRecord
		renew  func(rawMember) uint64
		purge  bool
	}{
		"by record":                       {record: heldBy("x", "")},
		"by record, after a later holder": {record: heldBy("x", "earlier")},
		"by record, with no member key":   {record: heldBy("x", "x")},
		"by member key":                   {record: heldBy("x", "x"), renew: func(m rawMember) uint64 { return m.put(keyPrefix+"m.x", member) }},
		"by a member key that is purged":  {record: heldBy("x", "x"), renew: func(m rawMember) uint64 { return m.put(keyPrefix+"m.x", member) }, purge: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			a, raw := s.join(ha.Lease(rawLease)), s.rawMember()
			revision, sent := raw.put(jobKey, c.record), time.Now()
			raw.during(a, 20, func() {
				sent = time.Now()
				if c.renew != nil {
					revision = c.renew(raw)
				} else {
					revision = raw.put(jobKey, c.record)
				}
			})
			testutil.Equal(t, len(s.started), 0)
			if c.purge {
				stream := testutil.Must(testutil.Must(jetstream.New(raw.conn)).Stream(t.Context(), storeStream))
				testutil.OK(t, stream.Purge(t.Context(), jetstream.WithPurgeSubject("$KV."+raw.kv.Bucket()+"."+keyPrefix+"m.x")))
			}
			testutil.Equal(t, ha.Token(testutil.Receive(t, s.started)) > revision, true)
			testutil.Equal(t, time.Since(sent) >= rawLease, true)
			if c.renew != nil { // the holder's next renewal fails
				testutil.Is(t, testutil.Err(raw.kv.Update(t.Context(), keyPrefix+"m.x", nil, revision)), jetstream.ErrKeyExists)
			}
		})
	}
}

func TestAHolderWhoseKeyIsRevokedRenewsTheRecord(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, raw := s.join(ha.Lease(rawLease)), s.rawMember()
	testutil.OK(t, a.deployJob())
	raw.during(a, 4, func() {})
	_, before := raw.job()
	testutil.OK(t, raw.kv.Delete(t.Context(), keyPrefix+"m."+a.id))
	raw.during(a, 6, func() {})
	_, after := raw.job()
	testutil.Equal(t, after > before, true)
	testutil.Equal(t, len(s.ended), 0)
}

func TestAHolderNoticesWhatIsWrittenUnannounced(t *testing.T) {
	for name, change := range map[string]func(*wirev1.FailoverRecord){
		"an undeploy": func(r *wirev1.FailoverRecord) { r.Undeployed = true },
		"a take-over": func(r *wirev1.FailoverRecord) { r.Holder, r.LeaseNanos = "x", int64(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			a, raw := s.join(), s.rawMember()
			testutil.OK(t, a.deployJob())
			raw.during(a, 3, func() {})
			r, _ := raw.job()
			change(r)
			raw.put(jobKey, r)
			testutil.Receive(t, s.ended)
		})
	}
}

func TestATakeOverHasTheOtherNodesSuspectTheLastHolder(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.join(ha.Lease(rawLease))
	other, raw := s.join(ha.GroupName("other")), s.rawMember()
	frames := testutil.Must(raw.conn.SubscribeSync("vertigo.default.v1." + other.id + ".in"))
	raw.put(jobKey, heldBy("frozen", "frozen"))
	limit := testutil.Within(t, t.Context(), testutil.Patience)
	var frame wirev1.Frame
	for len(frame.GetSuspects()) == 0 {
		testutil.OK(t, proto.Unmarshal(testutil.Must(frames.NextMsgWithContext(limit)).Data, &frame))
	}
	testutil.Are(t, frame.GetSuspects(), "frozen")
}
