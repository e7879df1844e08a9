package server

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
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

// trackedOf returns the connection under one that net/http was given.
func trackedOf(conn net.Conn) *trackedConn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return conn.(pacedConn).trackedConn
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

// bodyQuota is how much of a body must come within each BodyTimeout.
const bodyQuota = 1 << 10

// pacedBody fails a read that makes no progress for the idle timeout or too little for the body timeout, and
// notes a body that is too large.
type pacedBody struct {
	io.ReadCloser
	httpRequest *httpRequest
	ended       bool
	received    int           // of the current quota
	waited      time.Duration // for the current quota
}

func (b *pacedBody) Read(p []byte) (int, error) {
	if b.ended { // net/http's own read now watches for the client to go, and must have no deadline
		return b.ReadCloser.Read(p)
	}
	req := b.httpRequest
	set := req.limits()
	timeout := set.IdleTimeout
	if left := set.BodyTimeout - b.waited; left < timeout && !req.readsAtOwnPace.Load() && !req.isStreaming() {
		timeout = left
	}
	began := time.Now()
	lift := req.paceUntil(reading, began.Add(timeout))
	n, err := b.ReadCloser.Read(p)
	lift()
	b.waited += time.Since(began)
	b.received += n
	if b.received >= bodyQuota {
		b.received, b.waited = 0, 0
	}
	if b.ended = err != nil; !b.ended {
		return n, nil
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		req.tooLarge.Store(true)
	} else if timeout < set.IdleTimeout && errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("server: under 1 KiB of the body came within the BodyTimeout of %v: %w", set.BodyTimeout, err)
	}
	return n, err
}
