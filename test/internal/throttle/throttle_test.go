package throttle

import (
	"bytes"
	"io"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestALimitedLinkDeliversAllAndNoSooner(t *testing.T) {
	defer goleak.VerifyNone(t)
	server := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = server.Close() }()
	p := testutil.Must(Start(server.Addr().String()))
	defer p.Close()
	p.Limit(40 * chunk)

	sent, began := bytes.Repeat([]byte("abcd"), 3*chunk), time.Now()
	go func() {
		client := testutil.Must(net.Dial("tcp", p.Addr()))
		testutil.Must(client.Write(sent))
		_ = client.Close()
	}()
	conn := testutil.Must(server.Accept())
	defer func() { _ = conn.Close() }()
	testutil.Equal(t, bytes.Equal(testutil.Must(io.ReadAll(conn)), sent), true)
	if took := time.Since(began); took < 250*time.Millisecond {
		t.Errorf("12 chunks at 40 a second took only %v", took)
	}
}
