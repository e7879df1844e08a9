package proxy

import (
	"bytes"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns a proxy whose first server is no address, and a way to make both ends of a connection.
func start(t *testing.T) (*Proxy, func() (client, server net.Conn)) {
	listener := listen(t)
	p := testutil.Must(Start("127.0.0.1:-1", listener.Addr().String()))
	t.Cleanup(p.Close)
	return p, func() (client, server net.Conn) { return connectThrough(t, p, listener) }
}

func listen(t *testing.T) net.Listener {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func connectThrough(t *testing.T, p *Proxy, listener net.Listener) (client, server net.Conn) {
	client = testutil.Must(net.Dial("tcp", p.Addr()))
	server = testutil.Must(listener.Accept())
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

// hearsNothing fails the test if bytes or a close reach conn soon.
func hearsNothing(t *testing.T, conn net.Conn) {
	t.Helper()
	testutil.OK(t, conn.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	testutil.Is(t, testutil.Err(conn.Read(make([]byte, 1))), os.ErrDeadlineExceeded)
	testutil.OK(t, conn.SetReadDeadline(time.Time{}))
}

func passes(t *testing.T, from, to net.Conn, text string) {
	t.Helper()
	testutil.Must(io.WriteString(from, text))
	got := make([]byte, len(text))
	testutil.Must(io.ReadFull(to, got))
	testutil.Equal(t, string(got), text)
}

func TestWhatACutHeldArrivesAfterItsSenderHasGone(t *testing.T) {
	p, connect := start(t)
	client, server := connect()
	held := p.CutAt("mark")
	passes(t, client, server, "before")
	passes(t, server, client, "a server's mark")
	testutil.Must(io.WriteString(client, "the mark"))
	testutil.Receive(t, held)
	testutil.OK(t, client.Close())
	hearsNothing(t, server)

	p.Mend()
	testutil.Equal(t, string(testutil.Must(io.ReadAll(server))), "the mark")
}

func TestAResetLosesWhatWasHeld(t *testing.T) {
	p, connect := start(t)
	client, server := connect()
	p.Cut()
	testutil.Must(io.WriteString(client, "lost"))
	p.Reset()
	p.Mend()
	testutil.Equal(t, string(testutil.Must(io.ReadAll(server))), "")
	client, server = connect()
	passes(t, client, server, "anew")
}

func TestWhatIsSwallowedNeverArrivesNorDoesWhatFollows(t *testing.T) {
	p, connect := start(t)
	client, server := connect()
	leaver, left := connect()
	p.Swallow()
	// Far more than the sockets hold, so the proxy has read some by the time that the write returns.
	testutil.Must(client.Write(make([]byte, 64<<20)))
	testutil.OK(t, leaver.Close())
	hearsNothing(t, left)

	p.Mend()
	testutil.Must(io.WriteString(client, "after a gap"))
	testutil.OK(t, client.Close())
	testutil.Equal(t, len(testutil.Must(io.ReadAll(server))), 0)
	client, server = connect()
	passes(t, client, server, "anew")
}

func TestAMutedServerStillHears(t *testing.T) {
	p, connect := start(t)
	client, server := connect()
	p.Mute()
	passes(t, client, server, "a call")
	testutil.Must(io.WriteString(server, "an answer"))
	testutil.OK(t, server.Close())
	hearsNothing(t, client)
}

func TestALimitedLinkDeliversAllAndNoSooner(t *testing.T) {
	p, connect := start(t)
	client, server := connect()
	p.Limit(40 * chunk)
	sent, began := bytes.Repeat([]byte("abcd"), 3*chunk), time.Now()
	go func() {
		testutil.Must(client.Write(sent))
		_ = client.Close()
	}()
	testutil.Equal(t, bytes.Equal(testutil.Must(io.ReadAll(server)), sent), true)
	if took := time.Since(began); took < 250*time.Millisecond {
		t.Errorf("12 chunks at 40 a second took only %v", took)
	}
}

func TestATapChoosesWhatTheServerGets(t *testing.T) {
	listener := listen(t)
	p := testutil.Must(StartTapped(func(client net.Conn) io.Reader { return io.LimitReader(client, 4) }, listener.Addr().String()))
	defer p.Close()
	client, server := connectThrough(t, p, listener)
	testutil.Must(io.WriteString(client, "some more"))
	testutil.Equal(t, string(testutil.Must(io.ReadAll(server))), "some")
}
