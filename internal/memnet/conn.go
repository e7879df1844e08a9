package memnet

import (
	"errors"
	"net"
	"time"

	"github.com/vertigo/vertigo/internal/container"
)

// Conn is one end of a connection. In a task its waits suspend only that task. The network's mutex guards it.
type Conn struct {
	network       *Network
	in, out       *pipe
	local, remote net.Addr
	awaitTurn     func()
	link          container.Link[*Conn]
}

func (n *Network) newConn(in, out *pipe, local, remote net.Addr) *Conn {
	c := &Conn{network: n, in: in, out: out, local: local, remote: remote, awaitTurn: n.step(func() {})}
	n.open.Push(&c.link, c)
	return c
}

// AwaitTurn blocks the goroutine that serves the connection until it is chosen.
func (c *Conn) AwaitTurn() { c.awaitTurn() }

// Read is net.Conn's.
func (c *Conn) Read(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	return c.in.read(p)
}

// Write waits while the peer has a window's worth unread.
func (c *Conn) Write(p []byte) (int, error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	return c.out.write(p)
}

// CloseWrite tells the peer that no more will come.
func (c *Conn) CloseWrite() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.out.closeEnd(&c.out.writer, net.ErrClosed)
	return nil
}

// Close is net.Conn's. What has been written still arrives.
func (c *Conn) Close() error {
	c.CloseWith(net.ErrClosed)
	return nil
}

// CloseWith is Close, and has this end's reads and writes fail with cause.
func (c *Conn) CloseWith(cause error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	c.close(cause)
}

func (c *Conn) close(cause error) {
	c.network.open.Remove(&c.link)
	c.in.closeEnd(&c.in.reader, cause)
	c.out.closeEnd(&c.out.writer, cause)
}

// LocalAddr is net.Conn's.
func (c *Conn) LocalAddr() net.Addr { return c.local }

// RemoteAddr is net.Conn's.
func (c *Conn) RemoteAddr() net.Addr { return c.remote }

// SetDeadline is net.Conn's.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline is net.Conn's.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.in.setDeadline(&c.in.reader, t) }

// SetWriteDeadline is net.Conn's.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.out.setDeadline(&c.out.writer, t) }
