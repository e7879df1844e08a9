package jetstore_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// A server that is killed rebuilds a stream from its files, where messages that were replaced may still lie.
func TestWhatIsGoneStaysGoneAfterAKill(t *testing.T) {
	t.Parallel()
	lone := startServers(t, 1)[0]
	s := newStore(t, connect(t, lone.URL()), 1)
	b := s.open()
	testutil.Must(commit(b, put("deleted", "1"), put("expired", "1"), put("kept", "1")))
	testutil.Must(commit(b, put("deleted", "2"), put("kept", "2")))
	brief := put("expired", "2")
	brief.TTL = time.Second
	testutil.Must(commit(b, storage.Delete(key("deleted")), brief))
	s.awaitMessages(2)
	testutil.Must(commit(b, put("kept", "3")))

	image := t.TempDir() // what a kill would leave, since the server is idle and has synced
	testutil.OK(t, os.CopyFS(image, os.DirFS(lone.dir)))
	testutil.OK(t, lone.Close())
	lone.dir = image
	lone.start()
	s.js = testutil.Must(jetstream.New(connect(t, lone.URL())))
	b = s.open()
	testutil.Equal(t, string(get(b, key("kept")).Value), "3")
	testutil.Are(t, testutil.Must(b.Keys(ctx, storage.Range{Partition: home})), key("kept"))
}

// A kill can also come after a tombstone is stored and before the record is removed, and take the writer with it.
func TestAReaderFinishesAnAbandonedDeletion(t *testing.T) {
	t.Parallel()
	s := loneStore(t)
	b := s.open()
	testutil.Must(commit(b, put("a", "old")))
	subject := testutil.Must(s.GetMsg(ctx, get(b, key("a")).Version)).Subject
	testutil.Must(s.js.PublishMsg(ctx, &nats.Msg{Subject: subject, Header: nats.Header{"Vertigo-Deleted": {"1"}}}))
	eventually(t, func(ctx context.Context) error {
		testutil.Equal(t, get(b, key("a")).Found, false)
		if _, err := s.GetLastMsgForSubject(ctx, subject); !errors.Is(err, jetstream.ErrMsgNotFound) {
			return errors.New("the subject still has a message")
		}
		return nil
	})
}

func TestTombstonesAndExpiredRecordsLeaveNothing(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 3} {
		s := newStore(t, connect(t, startServers(t, replicas)[0].URL()), replicas)
		b := s.open()
		for round := range 20 {
			// One record is deleted and made again all the while, so that its copy is in conflict.
			writes := []storage.Write{put("busy", "").If(0)}
			if round%2 == 0 {
				writes[0] = storage.Delete(key("busy"))
			}
			for i := range 50 {
				brief := put(fmt.Sprint("brief", round, i), "")
				receipt := brief
				brief.TTL, receipt.TTL, receipt.Key.Table = 1, 1, storage.Receipts
				writes = append(writes, storage.Delete(key(fmt.Sprint(round, i))), brief, receipt)
			}
			testutil.Must(commit(b, writes...))
		}
		testutil.Equal(t, get(b, key("busy")).Found, true)
		testutil.OK(t, b.Close())
		s.awaitMessages(2) // the identity and the busy record
		testutil.Equal(t, get(s.open(), key("busy")).Found, true)
	}
}

func TestARecordKeepsItsVersionOnceTheServerKnowsItsTTL(t *testing.T) {
	t.Parallel()
	s := loneStore(t)
	b, w := s.open(), put("a", "value")
	w.TTL = time.Hour
	version := testutil.Must(commit(b, w))
	before := get(b, w.Key)
	s.awaitCopy(home.Table)
	after := get(b, w.Key)
	testutil.Equal(t, after.Version, version)
	testutil.Equal(t, string(after.Value), "value")
	testutil.Equal(t, after.TTL < before.TTL && after.TTL > time.Hour/2, true)
	testutil.Must(commit(b, w.If(version)))
	testutil.Is(t, testutil.Err(commit(b, w.If(version))), storage.ErrConflict)
}

// awaitCopy waits until the last message of a table is one that the server will remove.
func (s *store) awaitCopy(table storage.Table) {
	s.t.Helper()
	eventually(s.t, func(ctx context.Context) error {
		msg, err := s.GetLastMsgForSubject(ctx, s.subject(string(rune(table))+".>"))
		if err == nil && msg.Header.Get("Nats-TTL") == "" {
			err = errors.New("the record has not been replaced")
		}
		return err
	})
}
