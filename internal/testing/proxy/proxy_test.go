package proxy

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// start returns a link whose first server is no address, and a way to make both ends of a connection.
func start(t *testing.T) (*Proxy, func() (client, server net.Conn)) {
	listener := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	p := testutil.Must(Start("127.0.0.1:-1", listener.Addr().String()))
	t.Cleanup(func() { p.Close(); _ = listener.Close() })
	return p, func() (client, server net.Conn) {
		client = testutil.Must(net.Dial("tcp", p.Addr()))
		server = testutil.Must(listener.Accept())
		t.Cleanup(func() { _, _ = client.Close(), server.Close() })
		return client, server
	}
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
	testutil.OK(t, server.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	testutil.Is(t, testutil.Err(server.Read(make([]byte, 1))), os.ErrDeadlineExceeded)

	p.Mend()
	testutil.OK(t, server.SetReadDeadline(time.Time{}))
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
