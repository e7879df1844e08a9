package postgres_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	neturl "net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

// link is a proxy that understands just enough of the protocol to count and withhold its Sync messages. A client
// ends each round trip with one.
type link struct {
	url       string
	syncs     atomic.Int64
	dropSyncs atomic.Bool // as if the client froze just before it
	cutAtSync atomic.Bool // the server gets the call, and the client no answer
	mute      atomic.Bool // the server's bytes vanish, and so does its end of the connection
}

func newLink(t *testing.T, url string) *link {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	target := testutil.Must(neturl.Parse(url)).Host
	l := &link{url: strings.Replace(url, target, listener.Addr().String(), 1)}
	var running sync.WaitGroup
	life, end := context.WithCancel(ctx)
	t.Cleanup(func() {
		end()
		_ = listener.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server := testutil.Must(net.Dial("tcp", target))
			context.AfterFunc(life, func() { _, _ = client.Close(), server.Close() })
			running.Go(func() { l.carryCalls(client, server) })
			running.Go(func() { l.carryAnswers(client, server) })
		}
	})
	return l
}

func (l *link) carryCalls(client, server net.Conn) {
	for start := 0; ; start = 1 { // the first message has no type before its length
		message := make([]byte, start+4)
		if _, err := io.ReadFull(client, message); err != nil {
			return
		}
		message = append(message, make([]byte, binary.BigEndian.Uint32(message[start:])-4)...)
		if _, err := io.ReadFull(client, message[start+4:]); err != nil {
			return
		}
		if message[0] == 'S' {
			l.syncs.Add(1)
			if l.dropSyncs.Load() {
				return
			} else if l.cutAtSync.CompareAndSwap(true, false) {
				_ = client.Close()
			}
		}
		if _, err := server.Write(message); err != nil {
			return
		}
	}
}

func (l *link) carryAnswers(client, server net.Conn) {
	for buffer := make([]byte, 4096); ; {
		n, err := server.Read(buffer)
		if !l.mute.Load() {
			_, _ = client.Write(buffer[:n])
			if err != nil {
				_ = client.Close()
			}
		}
		if err != nil {
			return
		}
	}
}

func testOneRoundTrip(t *testing.T, url string) {
	l := newLink(t, url)
	b := open(t, l.url)
	writes := []storage.Write{storage.Delete(key("gone")), storage.Delete(key("never")).If(0)}
	for i := range 500 {
		writes = append(writes, put(strconv.Itoa(i), "value"))
	}
	testutil.OK(t, commit(b, writes...)) // which prepares the statement
	before := l.syncs.Load()
	testutil.OK(t, commit(b, writes...))
	testutil.Equal(t, l.syncs.Load()-before, 1)
}

func testFrozenClientHoldsNoLock(t *testing.T, url string) {
	l := newLink(t, url)
	frozen, other := open(t, l.url), open(t, url)
	version := testutil.Must(frozen.Commit(ctx, []storage.Write{put("lease", "first")}))
	l.dropSyncs.Store(true)
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	failed := make(chan error, 1)
	go func() {
		failed <- testutil.Err(frozen.Commit(waiting, []storage.Write{put("lease", "second").If(version)}))
	}()
	connect(t, url).await("value = 'second' FROM vertigo_records")

	revoke := put("lease", "revoked").If(get(t, other, "lease").Version)
	testutil.OK(t, testutil.Err(other.Commit(testutil.Within(t, ctx, testutil.Patience), []storage.Write{revoke})))
	giveUp()
	isInDoubt(t, testutil.Receive(t, failed))
}

func testLostAnswer(t *testing.T, url string) {
	l := newLink(t, url)
	b := open(t, l.url)
	testutil.OK(t, commit(b, put("a", "first")))
	l.cutAtSync.Store(true)
	isInDoubt(t, commit(b, put("b", "second").If(0)))
	testutil.OK(t, commit(b, put("c", "")))

	get(t, b, "a")
	l.cutAtSync.Store(true)
	testutil.Equal(t, string(get(t, b, "a").Value), "first")
}

func testSilentServer(t *testing.T, url string) {
	l := newLink(t, url)
	b := open(t, l.url)
	testutil.OK(t, commit(b, put("a", "")))
	l.mute.Store(true)
	soon := func() context.Context { return testutil.Within(t, ctx, 50*time.Millisecond) }
	for range 2 * 2 { // more than there are connections
		_, err := b.Commit(soon(), []storage.Write{put("a", "")})
		isInDoubt(t, err)
	}
	testutil.Is(t, testutil.Err(b.Get(soon(), []storage.Key{key("a")})), context.DeadlineExceeded)
	testutil.Is(t, testutil.Err(postgres.Open(soon(), l.url)), context.DeadlineExceeded)
	testutil.OK(t, b.Close())
}
