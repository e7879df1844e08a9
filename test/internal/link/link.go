// Package link is a TCP proxy on loopback that can be cut. A cut is silent, as a partition is: neither end is told,
// and what was on its way arrives once the link is mended, even if its sender has died since.
package link

import (
	"bytes"
	"context"
	"net"
	"sync"
)

// Link leads to the first of its servers that accepts. Its methods may be called from any goroutine.
type Link struct {
	listener net.Listener
	running  sync.WaitGroup

	mu      sync.Mutex
	whole   chan struct{}   // closed unless the link is cut
	current context.Context // of the connections since the last reset
	reset   context.CancelFunc
	mark    []byte
	marked  chan struct{}
	closed  bool
}

// Start returns a link to servers that are each a "host:port".
func Start(servers ...string) (*Link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &Link{listener: listener, whole: make(chan struct{})}
	l.current, l.reset = context.WithCancel(context.Background())
	close(l.whole)
	l.running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			l.running.Go(func() { l.connect(near, servers) })
		}
	})
	return l, nil
}

// Addr returns the "host:port" for clients.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// Cut holds all bytes, and the news of a close, in both directions.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut()
}

func (l *Link) cut() {
	if l.isWhole() {
		l.whole = make(chan struct{})
	}
}

func (l *Link) isWhole() bool {
	select {
	case <-l.whole:
		return true
	default:
		return false
	}
}

// CutAt cuts the link as soon as one read from a client has mark in it, holds that too, and closes the channel.
func (l *Link) CutAt(mark string) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mark, l.marked = []byte(mark), make(chan struct{})
	return l.marked
}

// Mend undoes Cut and CutAt.
func (l *Link) Mend() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mark = nil
	if !l.isWhole() {
		close(l.whole)
	}
}

// Reset closes each connection at both ends, and loses what it held.
func (l *Link) Reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reset()
	if !l.closed {
		l.current, l.reset = context.WithCancel(context.Background())
	}
}

// Close ends every connection, and waits for the link's goroutines.
func (l *Link) Close() {
	_ = l.listener.Close()
	l.mu.Lock()
	l.closed = true
	l.reset()
	l.mu.Unlock()
	l.running.Wait()
}

func (l *Link) connect(near net.Conn, servers []string) {
	l.mu.Lock()
	ctx, cancel := context.WithCancel(l.current)
	l.mu.Unlock()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = near.Close() })
	if !l.await(ctx, nil) {
		return
	}
	for _, server := range servers {
		if far, err := net.Dial("tcp", server); err == nil {
			context.AfterFunc(ctx, func() { _ = far.Close() })
			l.running.Go(func() {
				l.carry(ctx, near, far, true)
				_ = far.(*net.TCPConn).CloseWrite() // a full close could lose what the server has yet to read
			})
			l.carry(ctx, far, near, false)
			return
		}
	}
}

// carry copies one direction until that ends.
func (l *Link) carry(ctx context.Context, from, to net.Conn, fromClient bool) {
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		var sent []byte
		if fromClient {
			sent = buffer[:n]
		}
		if !l.await(ctx, sent) || err != nil {
			return
		}
		_, _ = to.Write(buffer[:n]) // if that end has gone, the other direction finds out
	}
}

// await looks for the mark in what a client has sent, waits while the link is cut, and reports whether ctx lasts.
func (l *Link) await(ctx context.Context, sent []byte) bool {
	l.mu.Lock()
	if l.mark != nil && bytes.Contains(sent, l.mark) {
		l.mark = nil
		l.cut()
		close(l.marked)
	}
	whole := l.whole
	l.mu.Unlock()
	select {
	case <-whole:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
