// Package proxy is a TCP proxy on loopback, whose link can be cut, slowed, or made to lose bytes.
package proxy

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"

	"golang.org/x/time/rate"
)

// chunk is the most that passes at once.
const chunk = 32 << 10

// Proxy leads to the first of its servers that accepts. Its methods may be called from any goroutine.
type Proxy struct {
	listener net.Listener
	servers  []string
	tap      Tap
	running  sync.WaitGroup
	up, down direction // to the server, and from it

	mu      sync.Mutex
	whole   chan struct{}   // closed unless the link is cut
	current context.Context // of the connections since the last reset
	reset   context.CancelFunc
	mark    []byte
	marked  chan struct{}
	closed  bool
}

// direction is one half of every connection.
type direction struct {
	limiter *rate.Limiter
	losing  bool // guarded by Proxy.mu
}

// Tap returns what a server gets in place of a client's bytes. It is for the faults that must know the protocol.
// Its reader must end once the client is closed, or before the proxy is.
type Tap func(client net.Conn) io.Reader

// Start returns a proxy to servers that are each a "host:port".
func Start(servers ...string) (*Proxy, error) {
	return StartTapped(func(client net.Conn) io.Reader { return client }, servers...)
}

// StartTapped is Start with a tap on each connection.
func StartTapped(tap Tap, servers ...string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, servers: servers, tap: tap, whole: make(chan struct{})}
	p.up.limiter = rate.NewLimiter(rate.Inf, chunk)
	p.down.limiter = rate.NewLimiter(rate.Inf, chunk)
	p.current, p.reset = context.WithCancel(context.Background())
	close(p.whole)
	p.running.Go(p.accept)
	return p, nil
}

// Addr returns the "host:port" for clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Close ends every connection, and waits for the proxy's goroutines.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.mu.Lock()
	p.closed = true
	p.reset()
	p.mu.Unlock()
	p.running.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.connect(client) })
	}
}

func (p *Proxy) connect(client net.Conn) {
	p.mu.Lock()
	ctx, cancel := context.WithCancel(p.current)
	p.mu.Unlock()
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	if !p.awaitWhole(ctx) {
		return
	}
	server := p.dial()
	if server == nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	var halves sync.WaitGroup
	halves.Go(func() {
		if p.carry(ctx, p.tap(client), server, &p.up) {
			_ = server.CloseWrite() // a full close could lose what the server has yet to read
		}
	})
	if p.carry(ctx, server, client, &p.down) {
		cancel()
	}
	halves.Wait()
}

// dial returns nil if no server accepts.
func (p *Proxy) dial() *net.TCPConn {
	for _, server := range p.servers {
		if conn, err := net.Dial("tcp", server); err == nil {
			return conn.(*net.TCPConn)
		}
	}
	return nil
}

// carry copies one direction until that ends, and reports whether the other end is to hear of the end.
func (p *Proxy) carry(ctx context.Context, from io.Reader, to io.Writer, d *direction) bool {
	buffer := make([]byte, 2*chunk)
	severed := false // bytes after a gap would corrupt the stream, which TCP never does
	for {
		n, err := from.Read(buffer)
		if d == &p.up {
			p.cutIfMarked(buffer[:n])
		}
		if !p.awaitWhole(ctx) {
			return false
		}
		losing := p.isLosing(d)
		severed = severed || losing
		if !severed {
			d.write(ctx, to, buffer[:n])
		}
		if err != nil {
			return !losing
		}
	}
}

func (d *direction) write(ctx context.Context, to io.Writer, data []byte) {
	for part := range slices.Chunk(data, chunk) {
		if d.limiter.WaitN(ctx, len(part)) != nil {
			return
		}
		_, _ = to.Write(part) // if that end has gone, the other direction finds out
	}
}
