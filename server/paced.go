package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/timer"
)

// httpConnState is what an HTTP connection adds to a trackedConn.
type httpConnState struct {
	state atomic.Int32 // an http.ConnState

	mu          sync.Mutex
	ownDeadline bool          // its user has set a write deadline, which stands
	renewAt     timer.Instant // when the deadline that stands in for that is pushed back
}

// pacedConn fails a write that makes no progress for the idle timeout. net/http's own write timeout bounds
// a whole response, which would cut streams short.
type pacedConn struct{ *trackedConn }

func noteState(conn net.Conn, state http.ConnState) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	c := conn.(pacedConn)
	if c.http.state.Store(int32(state)); state == http.StateHijacked {
		_ = c.SetDeadline(time.Time{}) // if that fails, so does its new owner's first call
	}
}

func (c pacedConn) Write(p []byte) (n int, err error) {
	if http.ConnState(c.http.state.Load()) == http.StateHijacked {
		return c.Conn.Write(p)
	}
	for n < len(p) && err == nil {
		var wrote int
		if err = c.pace(); err == nil {
			wrote, err = c.Conn.Write(p[n:min(len(p), n+writeChunk)])
		}
		n += wrote
	}
	return n, err
}

// pace moves the deadline only now and then, because each move costs a timer operation.
func (c pacedConn) pace() error {
	socket := c.member.socket
	rt, idle := socket.registry.rt, socket.settings.IdleTimeout
	c.http.mu.Lock()
	defer c.http.mu.Unlock()
	now := rt.Now()
	if c.http.ownDeadline || now < c.http.renewAt {
		return nil
	}
	c.http.renewAt = now.Add(idle / 8)
	return c.Conn.SetWriteDeadline(rt.Time(c.http.renewAt.Add(idle)))
}

func (c pacedConn) SetWriteDeadline(t time.Time) error {
	c.http.mu.Lock()
	defer c.http.mu.Unlock()
	if t.IsZero() && !c.http.ownDeadline && http.ConnState(c.http.state.Load()) != http.StateHijacked {
		return nil
	}
	c.http.ownDeadline, c.http.renewAt = !t.IsZero(), 0
	return c.Conn.SetWriteDeadline(t)
}

func (c pacedConn) SetDeadline(t time.Time) error {
	return cmp.Or(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// pacedBody fails a read that makes no progress for the idle timeout, and notes a body that is too large.
type pacedBody struct {
	io.ReadCloser
	httpRequest *httpRequest
	ended       bool
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if !b.ended { // after the end, net/http's own read watches for the client to go, and must have no deadline
		defer b.httpRequest.pace(reading)()
	}
	n, err := b.ReadCloser.Read(p)
	if b.ended = err != nil; b.ended {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			b.httpRequest.tooLarge.Store(true)
		}
	}
	return n, err
}
