package cluster

import (
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestTheWatchdogWaitsOnlyWhileBytesMove(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn := watch(near, 4*time.Second)
		time.Sleep(time.Minute) // nobody reads, so nothing is known of the link
		go func() {
			for range 10 {
				time.Sleep(3 * time.Second)
				testutil.Must(io.ReadFull(far, make([]byte, writeChunk)))
			}
		}()
		read := make(chan error)
		go func() { read <- testutil.Err(conn.Read(make([]byte, 1))) }()
		start := time.Now()
		n, err := conn.Write(make([]byte, 11*writeChunk))
		testutil.Equal(t, n, 10*writeChunk)
		testutil.Equal(t, time.Since(start).Round(time.Second), 34*time.Second)
		testutil.Says(t, err, "stalled")
		testutil.Says(t, <-read, "stalled")
	})
}

func TestServerErrorsAreFoundHoweverTheyAreSplit(t *testing.T) {
	const stream = "INFO {}\r\n-ERR 'early'\r\nPONG\r\nMSG a 1 10\r\n\n-ERR 'x'\n\r\nHMSG a 1 b 0 7\r\n\n-ERR \n\r\nMSG a 1 0\r\n\r\n" +
		"-ERR 'Permissions Violation for Publish'\r\n-ERR 'Something New'\r"
	for size := 1; size < len(stream)+9; size++ {
		var s errorScanner
		passed, err := 0, error(nil)
		for part := range slices.Chunk([]byte(stream+"\nPING\r\n"), size) {
			var n int
			n, err = s.scan(part)
			passed += n
			if err != nil {
				break
			}
		}
		testutil.Equal(t, passed, len(stream))
		testutil.Says(t, err, "Something New")
	}
}

func TestNothingSentInTheClearPassesForTLS(t *testing.T) {
	var c serverConn
	testutil.Must(c.scanner.scan([]byte("INFO {}\r\nPO")))
	testutil.Says(t, c.secure(&nats.Options{}), "more than its INFO")
}

type pipeDialer struct{}

func (pipeDialer) Dial(string, string) (net.Conn, error) {
	near, _ := net.Pipe()
	return near, nil
}

func TestADiscoveredServerIsVerifiedByTheNameThatLedToIt(t *testing.T) {
	o := nats.Options{CustomDialer: pipeDialer{}, SkipHostLookup: true}
	testutil.OK(t, wrapDialer("tls://localhost, 127.0.0.2:1")(&o))
	var names []string
	for _, address := range []string{"localhost:4222", "127.0.0.3:1", "127.0.0.2:1", "127.0.0.4:1"} {
		conn := testutil.Must(o.CustomDialer.Dial("tcp", address)).(*serverConn)
		t.Cleanup(func() { testutil.OK(t, conn.Close()) })
		conn.scanner.established, names = true, append(names, conn.name)
	}
	testutil.Are(t, names, "localhost", "localhost", "127.0.0.2", "127.0.0.4")
}
