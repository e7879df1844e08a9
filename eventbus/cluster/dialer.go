package cluster

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

// dialer puts a watchdog and an errorScanner on each of the client's connections. The scanner needs plain
// text, so the dialer also does the TLS handshake, when the client would. The client calls it under its own lock.
type dialer struct {
	options nats.Options    // as the user left them
	given   map[string]bool // the "host:port" of each server in the URL
	silence time.Duration   // how long no bytes may move
	conn    *serverConn     // the latest
	name    string          // of the last server that was connected to
}

// wrapDialer must be the last option.
func wrapDialer(servers string) nats.Option {
	return func(o *nats.Options) error {
		d := &dialer{options: *o, given: map[string]bool{}, silence: math.MaxInt64}
		if pings := max(1, cmp.Or(o.MaxPingsOut, nats.DefaultMaxPingOut)); o.PingInterval > 0 && int64(pings) < int64(d.silence/o.PingInterval) {
			d.silence = o.PingInterval * time.Duration(pings+1)
		}
		for server := range strings.SplitSeq(servers, ",") {
			if server = strings.TrimSpace(server); !strings.Contains(server, "://") {
				server = "nats://" + server
			}
			if u, err := url.Parse(server); err == nil { // else the client reports it
				d.given[net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "4222"))] = true
			}
		}
		// The dialer looks names up itself, because it needs them to verify certificates.
		o.CustomDialer, o.InProcessServer, o.SkipHostLookup = d, nil, true
		o.MaxPingsOut = max(o.MaxPingsOut, maxPingsOutstanding)
		return nil
	}
}

func (d *dialer) Dial(network, address string) (net.Conn, error) {
	if d.conn != nil {
		if d.conn.scanner.established {
			d.name = d.conn.name
		}
		_ = d.conn.Close() // the client leaves one open whose handshake failed
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	conn, err := d.open(network, host, port)
	if err != nil {
		return nil, err
	}
	// Servers advertise each other by IP address, and their certificates have the name that led to the first.
	if !d.given[address] && net.ParseIP(host) != nil && net.ParseIP(d.name) == nil {
		host = cmp.Or(d.name, host)
	}
	d.conn = &serverConn{Conn: watch(conn, d.silence), name: host}
	return d.conn, nil
}

// open dials as the client would have.
func (d *dialer) open(network, host, port string) (conn net.Conn, err error) {
	o := &d.options
	if o.InProcessServer != nil {
		return o.InProcessServer.InProcessConn()
	}
	hosts := []string{host}
	if !o.SkipHostLookup {
		if found, _ := net.LookupHost(host); len(found) > 0 { // else the dial says why
			hosts = found
		}
	}
	if !o.NoRandomize {
		rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	}
	through := o.CustomDialer
	if through == nil {
		plain := *cmp.Or(o.Dialer, &net.Dialer{Timeout: cmp.Or(o.Timeout, nats.DefaultTimeout)})
		plain.Timeout /= time.Duration(len(hosts))
		if o.AllowMultipathTCP != nil {
			plain.SetMultipathTCP(*o.AllowMultipathTCP)
		}
		through = &plain
	}
	for _, host := range hosts {
		if conn, err = through.Dial(network, net.JoinHostPort(host, port)); err == nil {
			break
		}
	}
	return conn, err
}

// SkipTLSHandshake is asked before the client's handshake. Unless that comes first it is also asked once
// earlier, where false keeps the client from trusting the addresses in an INFO that came in the clear.
// It says true only of a connection that is secured, so a client that asks at other times cannot end up without TLS.
func (d *dialer) SkipTLSHandshake() bool {
	if own, ok := d.options.CustomDialer.(interface{ SkipTLSHandshake() bool }); ok && own.SkipTLSHandshake() {
		return true
	}
	c, due := d.conn, 2
	if d.options.TLSHandshakeFirst {
		due = 1
	}
	c.asked++
	if c.asked != due || c.written {
		return false
	}
	c.failure = c.secure(&d.options) // the client's own attempt then fails with it
	return c.failure == nil
}

// serverConn is a connection as the client sees it. The handshake sets it up on one goroutine;
// after that the scanner and failure belong to the reader.
type serverConn struct {
	net.Conn
	name    string // for its certificate
	asked   int    // calls of SkipTLSHandshake
	secured bool
	written bool
	opaque  bool // the client has put a layer of its own on it, such as WebSocket
	scanner errorScanner
	failure error
}

func (c *serverConn) secure(o *nats.Options) (err error) {
	// The client keeps what it has buffered, and would take it to have come through TLS.
	if c.scanner.lines > 1 || len(c.scanner.line) > 0 {
		return errors.New("the server sent more than its INFO before the handshake")
	}
	config := cmp.Or(o.TLSConfig, &tls.Config{MinVersion: tls.VersionTLS12}).Clone()
	config.ServerName = cmp.Or(config.ServerName, c.name)
	if o.TLSCertCB != nil {
		config.Certificates = make([]tls.Certificate, 1)
		if config.Certificates[0], err = o.TLSCertCB(); err != nil {
			return err
		}
	}
	if o.RootCAsCB != nil {
		if config.RootCAs, err = o.RootCAsCB(); err != nil {
			return err
		}
	}
	secured := tls.Client(c.Conn, config)
	if err = secured.Handshake(); err == nil {
		c.Conn, c.secured = secured, true
	}
	return err
}

func (c *serverConn) Write(p []byte) (int, error) {
	if !c.written {
		if c.failure != nil {
			return 0, c.failure
		}
		c.written, c.opaque = true, !bytes.HasPrefix(p, []byte("CONNECT"))
	}
	return c.Conn.Write(p)
}

// Read keeps an error for the next call, because the client drops the bytes that come with one.
func (c *serverConn) Read(p []byte) (int, error) {
	if c.opaque {
		return c.Conn.Read(p)
	} else if c.failure != nil {
		return 0, c.failure
	}
	n, err := c.Conn.Read(p)
	n, reported := c.scanner.scan(p[:n])
	if errors.Is(err, io.EOF) && c.secured && !c.scanner.established {
		err = fmt.Errorf("%w: the server hung up after the handshake: %w", nats.ErrTLS, err)
	}
	err = cmp.Or(reported, err)
	if n == 0 && reported == nil {
		return 0, err
	}
	c.failure = err
	if n == 0 {
		return 0, err
	}
	return n, nil
}
