package jetstore_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func puts(n, size int) []storage.Write {
	writes, value := make([]storage.Write, n), make([]byte, size)
	for i := range writes {
		writes[i] = storage.Put(key(strconv.Itoa(i)), value)
	}
	return writes
}

func refuses(t *testing.T, b storage.Backend, advice string, writes ...storage.Write) {
	t.Helper()
	err := testutil.Err(commit(b, writes...))
	testutil.Is(t, err, storage.ErrRefused)
	testutil.Says(t, err, advice)
}

func TestTheLargestCommits(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 3} {
		b := newStore(t, connect(t, startServers(t, replicas)[0].URL()), replicas).open()
		most := b.Traits().GroupWrites
		testutil.Equal(t, most, 50_000)
		refuses(t, b, "max_msgs", puts(most+1, 0)...)
		for _, writes := range [][]storage.Write{puts(most, 1), puts(80, storage.MaxValue)} {
			testutil.Must(commit(b, writes...))
			for _, w := range []storage.Write{writes[0], writes[len(writes)-1]} {
				testutil.Equal(t, len(get(b, w.Key).Value), len(w.Value))
			}
		}
	}
}

func outsideStore(t *testing.T, config string) *store {
	t.Setenv("VERTIGO_NATS_SERVER", "") // which may be too old
	return newStore(t, connect(t, testbroker.Configured(t, config).URL()), 1)
}

func TestAnOutsideServersLimits(t *testing.T) {
	b := outsideStore(t, "max_payload: 64KB").open()
	testutil.Equal(t, b.Traits().GroupWrites, 1000)
	refuses(t, b, "max_msgs", puts(1001, 0)...)
	refuses(t, b, "max_payload", puts(2, 64<<10)...)
	testutil.Equal(t, get(b, key("0")).Found, false)
	testutil.Must(commit(b, puts(1000, 0)...))
}

func TestAFullAccountRefusesCommits(t *testing.T) {
	b := outsideStore(t, "accounts { app { jetstream { max_file: 1MB }, users: [{user: app, password: secret}] } }\nno_auth_user: app").open()
	testutil.Must(commit(b, put("large", string(make([]byte, 900<<10)))))
	refuses(t, b, "max_file", puts(2, 500<<10)...)
	refuses(t, b, "max_file", puts(1, 500<<10)...)
	testutil.Equal(t, get(b, key("0")).Found, false)
}

func TestAFullStreamRefusesCommitsAndCanBeRead(t *testing.T) {
	t.Parallel()
	s := loneStore(t)
	b, other := s.open(), s.open()
	testutil.Must(commit(b, puts(2500, 0)...))
	first := storage.Range{Partition: home, Limit: 1}
	testutil.Are(t, testutil.Must(b.Keys(ctx, first)), key("0"))
	testutil.Must(commit(other, put("!", "")))
	testutil.Is(t, testutil.Err(commit(b, put("!", "").If(0))), storage.ErrConflict) // so that no late barrier adds to the size
	config := s.CachedInfo().Config
	config.MaxBytes = int64(testutil.Must(s.Info(ctx)).State.Bytes)
	testutil.Must(s.js.UpdateStream(ctx, config))

	refuses(t, b, "max_bytes", put("a", ""), put("b", ""))
	refuses(t, b, "max_bytes", put("a", ""))
	testutil.Are(t, testutil.Must(b.Keys(ctx, first)), key("!"))
	testutil.Equal(t, get(s.open(), key("a")).Found, false)

	config.MaxBytes = -1
	testutil.Must(s.js.UpdateStream(ctx, config))
	testutil.Must(commit(b, put("a", ""), put("b", "")))
}

func TestACommitWaitsForRoomAmongOpenBatches(t *testing.T) {
	t.Parallel()
	s := loneStore(t)
	b := s.open()
	stage := func(batch int, sequence string) *nats.Msg {
		header := nats.Header{"Nats-Batch-Id": {strconv.Itoa(batch)}, "Nats-Batch-Sequence": {sequence}}
		return testutil.Must(s.js.Conn().RequestMsg(&nats.Msg{Subject: s.subject("barrier"), Header: header}, testutil.Patience))
	}
	for batch := 0; len(stage(batch, "1").Data) == 0; batch++ {
	}
	barriers := testutil.Must(s.js.Conn().SubscribeSync(s.subject("barrier")))
	done := make(chan error)
	go func() { done <- testutil.Err(commit(b, put("a", "1"), put("b", "1"))) }()
	testutil.Must(barriers.NextMsg(testutil.Patience)) // it has been turned away
	stage(0, "3")                                      // a gap ends a batch
	testutil.OK(t, testutil.Receive(t, done))
	testutil.Equal(t, get(b, key("b")).Found, true)
}

func TestAStreamThatIsLostIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	conn := connect(t, startServers(t, 1)[0].URL())
	remove := func(s *store) error { return s.js.DeleteStream(ctx, jetstore.StreamName(s.namespace)) }
	for name, lose := range map[string]func(*store) error{
		"deleted": remove,
		"purged":  func(s *store) error { return s.Purge(ctx) },
		"replaced": func(s *store) error {
			err := remove(s)
			s.create(jetstore.StreamConfig(s.namespace, 1))
			s.open()
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newStore(t, conn, 1)
			b := s.open()
			version := testutil.Must(commit(b, put("a", "")))
			testutil.OK(t, lose(s))
			for _, err := range []error{
				testutil.Err(b.Get(ctx, []storage.Key{key("a")})), testutil.Err(b.Keys(ctx, storage.Range{Partition: home})),
				testutil.Err(b.Shards(ctx, home.Table, home.Name)), testutil.Err(b.Names(ctx, home.Table)),
			} {
				testutil.Is(t, err, jetstore.ErrLost)
			}
			refuses(t, b, "restore it", put("a", "").If(version))
			refuses(t, b, "restore it", put("b", ""))
		})
	}
}

func TestCallsEndWithTheConnection(t *testing.T) {
	t.Parallel()
	s := loneStore(t)
	b := s.open()
	testutil.Is(t, testutil.Err(jetstore.Open(ctx, s.js.Conn(), "none")), jetstream.ErrStreamNotFound)
	version := testutil.Must(commit(b, put("a", ""), storage.Delete(key("b"))))
	s.js.Conn().Close()
	limit, cancel := context.WithTimeout(ctx, time.Hour)
	defer cancel()
	testutil.Is(t, testutil.Err(b.Get(limit, []storage.Key{key("a")})), nats.ErrConnectionClosed)
	testutil.Is(t, testutil.Err(b.Commit(limit, []storage.Write{put("a", "").If(version), put("b", "")})), nats.ErrConnectionClosed)
}
