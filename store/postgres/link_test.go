package postgres_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	neturl "net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/proxy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store/postgres"
)

// link is a proxy whose tap understands just enough of the protocol to count and withhold its Sync messages. A client
// ends each round trip with one.
type link struct {
	*proxy.Proxy
	url       string
	syncs     atomic.Int64
	dropSyncs atomic.Bool // as if the client froze just before it
	cutAtSync atomic.Bool // the server gets the call, and the client no answer
}

func newLink(t *testing.T, url string) *link {
	l := new(link)
	tap := func(client net.Conn) io.Reader { return &calls{link: l, client: client, testEnded: t.Context().Done()} }
	target := testutil.Must(neturl.Parse(url)).Host
	l.Proxy = testutil.Must(proxy.StartTapped(tap, target))
	t.Cleanup(l.Close)
	l.url = strings.Replace(url, target, l.Addr(), 1)
	return l
}

// calls is what a link lets through of one client's messages. The server never learns that the client has gone.
type calls struct {
	*link
	client    net.Conn
	testEnded <-chan struct{}
	typeSize  int    // 0 for the first message, which has no type before its length
	message   []byte // what is left of the latest
}

func (c *calls) Read(p []byte) (int, error) {
	if len(c.message) == 0 && !c.next() {
		<-c.testEnded
		return 0, io.EOF
	}
	n := copy(p, c.message)
	c.message = c.message[n:]
	return n, nil
}

// next reads a message, and reports whether the server is to get it.
func (c *calls) next() bool {
	header := make([]byte, c.typeSize+4)
	if _, err := io.ReadFull(c.client, header); err != nil {
		return false
	}
	body := make([]byte, binary.BigEndian.Uint32(header[c.typeSize:])-4)
	if _, err := io.ReadFull(c.client, body); err != nil {
		return false
	}
	if header[0] == 'S' {
		c.syncs.Add(1)
		if c.dropSyncs.Load() {
			return false
		}
		if c.cutAtSync.CompareAndSwap(true, false) {
			_ = c.client.Close()
		}
	}
	c.message = append(header, body...)
	c.typeSize = 1
	return true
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
	l.Mute()
	soon := func() context.Context { return testutil.Within(t, ctx, 50*time.Millisecond) }
	for range 2 * 2 { // more than there are connections
		_, err := b.Commit(soon(), []storage.Write{put("a", "")})
		isInDoubt(t, err)
	}
	testutil.Is(t, testutil.Err(b.Get(soon(), []storage.Key{key("a")})), context.DeadlineExceeded)
	testutil.Is(t, testutil.Err(postgres.Open(soon(), l.url)), context.DeadlineExceeded)
	testutil.OK(t, b.Close())
}
