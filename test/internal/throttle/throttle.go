// Package throttle is a TCP proxy on loopback whose speed can be limited.
package throttle

import (
	"context"
	"net"
	"sync"

	"golang.org/x/time/rate"
)

const chunk = 32 << 10

// Proxy is a link to one server. Its methods may be called from any goroutine.
type Proxy struct {
	listener net.Listener
	up, down *rate.Limiter
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

// Start returns a proxy to a "host:port", with no limit.
func Start(server string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &Proxy{listener: listener, up: rate.NewLimiter(rate.Inf, chunk), down: rate.NewLimiter(rate.Inf, chunk), cancel: cancel}
	p.running.Go(func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", server)
			if err != nil {
				_ = near.Close()
				continue
			}
			p.running.Go(func() { carry(ctx, near, far, p.up) })
			p.running.Go(func() { carry(ctx, far, near, p.down) })
		}
	})
	return p, nil
}

// Addr returns the "host:port" for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Limit sets the speed of each direction, over all connections. Zero lifts the limit.
func (p *Proxy) Limit(bytesPerSecond int) {
	limit := rate.Limit(bytesPerSecond)
	if bytesPerSecond == 0 {
		limit = rate.Inf
	}
	p.up.SetLimit(limit)
	p.down.SetLimit(limit)
}

// Close ends every connection, and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.cancel()
	p.running.Wait()
}

// carry copies one direction. It closes only the end that it writes to, so that what the other direction has
// yet to read from a client that has left is still delivered.
func carry(ctx context.Context, from, to net.Conn, limiter *rate.Limiter) {
	closeBoth := func() { _, _ = from.Close(), to.Close() }
	defer context.AfterFunc(ctx, closeBoth)()
	buffer := make([]byte, chunk)
	for {
		n, err := from.Read(buffer)
		if err != nil || limiter.WaitN(ctx, n) != nil {
			_ = to.Close()
			return
		}
		_, _ = to.Write(buffer[:n]) // if that end has gone, the other direction finds out and ends this one
	}
}
