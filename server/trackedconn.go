package server

import (
	"net"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
)

// trackedConn is an accepted connection, which counts against its socket and member until it is closed.
type trackedConn struct {
	net.Conn
	member   *member
	link     container.Link[*trackedConn] // guarded by the member's mutex
	forTasks atomic.Pointer[Conn]         // once a TCP handler has it, or a handler has hijacked it
	http     httpConnState

	drain     func() // given to Hold; guarded by the member's mutex, as is graceOver
	graceOver bool
}

// Hold is stopping.Holder's.
func (c *trackedConn) Hold(drain func()) (release func()) {
	set := func(drain func()) {
		c.member.mu.Lock()
		c.drain = drain
		over := c.graceOver
		c.member.mu.Unlock()
		if over {
			c.endWithinGrace()
		}
	}
	set(drain)
	return func() { set(nil) }
}

func (c *trackedConn) isHeld() bool {
	c.member.mu.Lock()
	defer c.member.mu.Unlock()
	return c.drain != nil
}

func (c *trackedConn) Close() error {
	m, err := c.member, c.Conn.Close()
	m.mu.Lock()
	first := m.conns.Remove(&c.link)
	m.mu.Unlock()
	if first {
		m.socket.open.Add(-1)
		m.busy.Done()
	}
	return err
}

// endWithinGrace closes the connection, once what tasks have written is sent.
func (c *trackedConn) endWithinGrace() {
	c.member.mu.Lock()
	drain := c.drain
	c.graceOver = true
	c.member.mu.Unlock()
	if drain != nil {
		drain()
	} else if conn := c.forTasks.Load(); conn != nil {
		conn.endWithinGrace()
	} else {
		_ = c.Close() // whoever uses it gets the error
	}
}

func (c *trackedConn) CloseWrite() error { return c.Conn.(halfCloser).CloseWrite() }
