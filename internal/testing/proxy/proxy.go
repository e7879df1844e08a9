// Package proxy is a TCP proxy on loopback that can be cut. A cut is silent, as a partition is: neither end is told,
// and what was on its way arrives once the link is mended, even if its sender has died since.
package proxy

import (
	"bytes"
	"context"
	"net"
	"sync"
)

// Proxy leads to the first of its servers that accepts. Its methods may be called from any goroutine.
type Proxy struct {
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
func Start(servers ...string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, whole: make(chan struct{})}
	p.current, p.reset = context.WithCancel(context.Background())
	close(p.whole)
	p.running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			p.running.Go(func() { p.connect(near, servers) })
		}
	})
	return p, nil
}

// Addr returns the "host:port" for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Cut holds all bytes, and the news of a close, in both directions.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

func (p *Proxy) cut() {
	if p.isWhole() {
		p.whole = make(chan struct{})
	}
}

func (p *Proxy) isWhole() bool {
	select {
	case <-p.whole:
		return true
	default:
		return false
	}
}

// CutAt cuts the link as soon as one read from a client has mark in it, holds that too, and closes the channel.
func (p *Proxy) CutAt(mark string) <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mark, p.marked = []byte(mark), make(chan struct{})
	return p.marked
}

// Mend undoes Cut and CutAt.
func (p *Proxy) Mend() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mark = nil
	if !p.isWhole() {
		close(p.whole)
	}
}

// Reset closes each connection at both ends, and loses what it held.
func (p *Proxy) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.reset()
	if !p.closed {
		p.current, p.reset = context.WithCancel(context.Background())
	}
}

// Close ends every connection, and waits for the link's goroutines.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.mu.Lock()
	p.closed = true
	p.reset()
	p.mu.Unlock()
	p.running.Wait()
}

func (p *Proxy) connect(near net.Conn, servers []string) {
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.current)
	p.mu.Unlock()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = near.Close() })
	if !p.await(ctx, nil) {
		return
	}
	for _, server := range servers {
		if far, err := net.Dial("tcp", server); err == nil {
			context.AfterFunc(ctx, func() { _ = far.Close() })
			p.running.Go(func() {
				p.carry(ctx, near, far, true)
				_ = far.(*net.TCPConn).CloseWrite() // a full close could lose what the server has yet to read
			})
			p.carry(ctx, far, near, false)
			return
		}
	}
}

// carry copies one direction until that ends.
func (p *Proxy) carry(ctx context.Context, from, to net.Conn, fromClient bool) {
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		var sent []byte
		if fromClient {
			sent = buffer[:n]
		}
		if !p.await(ctx, sent) || err != nil {
			return
		}
		_, _ = to.Write(buffer[:n]) // if that end has gone, the other direction finds out
	}
}

// await looks for the mark in what a client has sent, waits while the link is cut, and reports whether ctx lasts.
func (p *Proxy) await(ctx context.Context, sent []byte) bool {
	p.mu.Lock()
	if p.mark != nil && bytes.Contains(sent, p.mark) {
		p.mark = nil
		p.cut()
		close(p.marked)
	}
	whole := p.whole
	p.mu.Unlock()
	select {
	case <-whole:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
