// Package memnet is the test kit's network. It is in memory and keeps the time of its synctest bubble.
//
// Whatever one end of a connection does reaches the other in a step of its own. So net/http's goroutines, which the
// kit does not start, still run one at a time and in the order that it chooses.
package memnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

// The ports that are given out, to listeners on port 0 and to clients.
const (
	firstFreePort = 49152
	freePorts     = 1<<16 - firstFreePort
)

var loopback = net.IPv4(127, 0, 0, 1)

// Network is one machine's listeners and connections. Every host name stands for that machine.
type Network struct {
	step func(func()) func()

	mu           sync.Mutex // also guards its listeners and pipes
	listeners    []*listener
	open         container.List[*Conn]
	bound, dials int // free ports given out so far
	broken       bool
}

// New returns a network. step returns its function, made to wait until it is chosen each time that it is called.
func New(step func(func()) func()) *Network { return &Network{step: step} }

// Listen is net.Listen for the networks "tcp" and "unix".
func (n *Network) Listen(network, address string) (net.Listener, error) {
	l := &listener{network: n, awaitTurn: n.step(func() {})}
	n.mu.Lock()
	defer n.mu.Unlock()
	var err error
	l.addr, err = n.bind(network, address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: l.addr, Err: err}
	}
	n.listeners = append(n.listeners, l)
	return l, nil
}

func (n *Network) bind(network, address string) (net.Addr, error) {
	if n.broken {
		return nil, syscall.ENETDOWN
	}
	if network == "unix" {
		addr := &net.UnixAddr{Net: network, Name: address}
		if slices.ContainsFunc(n.listeners, func(l *listener) bool { return l.addr.String() == address }) {
			return addr, syscall.EADDRINUSE
		}
		return addr, nil
	}
	addr, err := parse(address)
	if err != nil {
		return nil, err
	}
	if addr.IP == nil {
		addr.IP = loopback
	}
	if addr.Port == 0 {
		for range freePorts {
			addr.Port = firstFreePort + n.bound%freePorts
			n.bound++
			if n.find(addr) == nil {
				break
			}
		}
	}
	if n.find(addr) != nil {
		return addr, syscall.EADDRINUSE
	}
	return addr, nil
}

// parse looks nothing up. A host name gives a nil IP.
func parse(address string) (*net.TCPAddr, error) {
	host, service, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addr := &net.TCPAddr{IP: net.ParseIP(host)}
	if host == "" {
		addr.IP = net.IPv6unspecified
	}
	switch service {
	case "":
	case "http":
		addr.Port = 80
	case "https":
		addr.Port = 443
	default:
		port, err := strconv.ParseUint(service, 10, 16)
		if err != nil {
			return nil, fmt.Errorf("the port must be a number up to 65535, not %q", service)
		}
		addr.Port = int(port)
	}
	return addr, nil
}

func (n *Network) find(addr *net.TCPAddr) *listener {
	for _, l := range n.listeners {
		own, ok := l.addr.(*net.TCPAddr)
		if !ok || own.Port != addr.Port {
			continue
		}
		if addr.IP == nil || addr.IP.IsUnspecified() || own.IP.IsUnspecified() || own.IP.Equal(addr.IP) {
			return l
		}
	}
	return nil
}

// Dial connects to a listener's "host:port". It does not wait.
func (n *Network) Dial(address string) (*Conn, error) {
	addr, err := parse(address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: err}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.find(addr)
	if l == nil || n.broken {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: addr, Err: syscall.ECONNREFUSED}
	}
	from := &net.TCPAddr{IP: loopback, Port: firstFreePort + n.dials%freePorts}
	n.dials++
	up, down := n.newPipe(), n.newPipe()
	client := n.newConn(down, up, from, l.addr)
	l.backlog = append(l.backlog, n.newConn(up, down, l.addr, from))
	l.acceptors.WakeAll()
	return client, nil
}

// Break resets every connection, and refuses new ones, as the death of the machine would.
func (n *Network) Break() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.broken = true
	for c := range n.open.All() {
		c.in.reset()
		c.out.reset()
	}
}

type listener struct {
	network   *Network
	addr      net.Addr
	awaitTurn func()

	backlog   []*Conn
	acceptors executor.WaitList[struct{}]
	closed    bool
}

func (l *listener) Addr() net.Addr { return l.addr }

// Accept gives one connection a step, since each starts a goroutine.
func (l *listener) Accept() (net.Conn, error) {
	l.awaitTurn()
	l.network.mu.Lock()
	defer l.network.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, net.ErrClosed
		}
		if err := l.acceptors.Wait(context.Background(), &l.network.mu, struct{}{}); err != nil {
			return nil, errors.Join(net.ErrClosed, err)
		}
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

func (l *listener) Close() error {
	n := l.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l.closed = true
	n.listeners = slices.DeleteFunc(n.listeners, func(other *listener) bool { return other == l })
	for _, c := range l.backlog {
		c.out.reset()
		c.close(net.ErrClosed)
	}
	l.backlog = nil
	l.acceptors.WakeAll()
	return nil
}
