package server

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/option"
)

type protocol string

const (
	protocolHTTP protocol = "an HTTP server"
	protocolTCP  protocol = "a TCP server"
	protocolDial protocol = "a dialled connection"
)

// Option is a setting for a server or, where it says so, for Dial. All members of a socket must give the
// same ones, except for Middleware.
type Option func(*settings) error

type settings struct {
	limits
	protocol   protocol
	shareAs    string
	tls        *tls.Config
	middleware []func(http.Handler) http.Handler
}

// limits has exported fields so that a difference between two can be printed by name.
type limits struct {
	HeaderTimeout, IdleTimeout, Grace time.Duration
	BodyTimeout                       time.Duration
	MaxBodySize                       int64
	MaxConnections, WriteBuffer       int
	DropSlowReaders                   bool
}

func settingsFor(owner *core.Context, p protocol, opts []Option) (settings, error) {
	s := settings{protocol: p, limits: limits{
		HeaderTimeout: 10 * time.Second, IdleTimeout: 15 * time.Minute, Grace: 500 * time.Millisecond,
		BodyTimeout: time.Hour, MaxBodySize: 32 << 20, MaxConnections: 65_536, WriteBuffer: 1 << 20,
	}}
	if p == protocolHTTP {
		s.IdleTimeout, s.WriteBuffer = 2*time.Minute, 256<<10
	}
	switch {
	case owner == nil:
		return s, core.ErrNilContext
	case owner.Reached(core.Cancel):
		return s, core.ErrClosed
	case owner.Group().Kind == core.MultiThreadedWorker:
		return s, fmt.Errorf("a multi-threaded worker cannot own %s", p)
	case owner.Runtime().TestScheduler != nil && p == protocolDial:
		return s, errors.New("the test kit cannot dial, because sockets do not keep virtual time: use a real runtime")
	}
	err := option.Apply(&s, opts)
	return s, err
}

func (s *settings) only(name string, protocols ...protocol) error {
	if !slices.Contains(protocols, s.protocol) {
		return fmt.Errorf("%s does not apply to %s", name, s.protocol)
	}
	return nil
}

// ShareAs makes the listeners on port 0 that give this name, and the same host, share one free port.
// Without it, each listener on port 0 gets a port of its own.
func ShareAs(name string) Option {
	return func(s *settings) error {
		s.shareAs = name
		if name == "" {
			return errors.New("the name for ShareAs is empty")
		}
		return s.only("ShareAs", protocolHTTP, protocolTCP)
	}
}

// TLS encrypts the connections. It applies to Dial too. The callbacks of config run on the connection's
// goroutine: they may block, and must leave the verticle's state alone.
func TLS(config *tls.Config) Option {
	return func(s *settings) error {
		if config == nil {
			return errors.New("the TLS configuration is nil")
		}
		if s.protocol != protocolDial && len(config.Certificates) == 0 &&
			config.GetCertificate == nil && config.GetConfigForClient == nil {
			return errors.New("the TLS configuration has no certificate")
		}
		s.tls = config.Clone()
		return nil
	}
}

// Middleware wraps an HTTP server's handler in code that runs on the connection's goroutine, before the
// request hops to the context. That code may block, and must leave the verticle's state alone. The request
// that it passes on must have a context derived from the one that it was given.
// The first given is the outermost. wrap itself is called once, by ListenHTTP.
func Middleware(wrap func(http.Handler) http.Handler) Option {
	return func(s *settings) error {
		s.middleware = append(s.middleware, wrap)
		if wrap == nil {
			return errors.New("the middleware is nil")
		}
		return s.only("Middleware", protocolHTTP)
	}
}

// HeaderTimeout bounds the time for a request's headers and for a TLS handshake, and for Dial to connect.
// The default is 10 s.
func HeaderTimeout(d time.Duration) Option {
	return func(s *settings) error { return option.Positive("HeaderTimeout", &s.HeaderTimeout, d) }
}

// IdleTimeout closes a connection that does nothing for this long: one between requests, or one that
// sends no more of a body or reads no more of a response. A TCP connection is idle when no byte moves
// either way. The default is 2 min for HTTP, and 15 min for TCP and Dial.
func IdleTimeout(d time.Duration) Option {
	return func(s *settings) error { return option.Positive("IdleTimeout", &s.IdleTimeout, d) }
}

// BodyTimeout bounds the total time spent waiting for each KiB of a request's body, so that a client cannot hold
// a request by dripping bytes. Past it, the read fails with an error that wraps os.ErrDeadlineExceeded. It does
// not apply once the handler has flushed or has set a read deadline, even a zero one. The default is 1 h.
func BodyTimeout(d time.Duration) Option {
	return func(s *settings) error {
		return cmp.Or(s.only("BodyTimeout", protocolHTTP), option.Positive("BodyTimeout", &s.BodyTimeout, d))
	}
}

// Grace sets how long streams and idle connections may go on once the server is closing, and how long a
// dialled connection has to send what is buffered when its instance ends. The default is 500 ms.
func Grace(d time.Duration) Option {
	return func(s *settings) error { return option.Positive("Grace", &s.Grace, d) }
}

// MaxBodySize sets the largest request body. A larger one gets status 413. The default is 32 MiB.
func MaxBodySize(bytes int64) Option {
	return func(s *settings) error {
		return cmp.Or(s.only("MaxBodySize", protocolHTTP), option.Positive("MaxBodySize", &s.MaxBodySize, bytes))
	}
}

// MaxConnections sets how many connections the socket has at once, over all its members. One more is
// closed at once, with status 503 for HTTP without TLS. The default is 65,536.
func MaxConnections(n int) Option {
	return func(s *settings) error {
		return cmp.Or(s.only("MaxConnections", protocolHTTP, protocolTCP), option.Positive("MaxConnections", &s.MaxConnections, n))
	}
}

// WriteBuffer sets how far writes may run ahead of the peer before one waits. The default is 256 KiB for
// each HTTP response, and 1 MiB for each TCP connection. It applies to Dial too.
func WriteBuffer(bytes int) Option {
	return func(s *settings) error { return option.Positive("WriteBuffer", &s.WriteBuffer, bytes) }
}

// DropSlowReaders makes a write to a TCP connection whose buffer is full close it and return
// ErrSlowReader, where it would wait. Use it to broadcast. It applies to Dial too.
func DropSlowReaders() Option {
	return func(s *settings) error {
		s.DropSlowReaders = true
		return s.only("DropSlowReaders", protocolTCP, protocolDial)
	}
}

// admits says why a joiner with other settings cannot share the socket that has these.
func (s *settings) admits(joiner settings) error {
	if s.protocol != joiner.protocol {
		return fmt.Errorf("the socket belongs to %s, and this is %s", s.protocol, joiner.protocol)
	}
	ours, theirs := reflect.ValueOf(s.limits), reflect.ValueOf(joiner.limits)
	for i := range ours.NumField() {
		if a, b := ours.Field(i), theirs.Field(i); !a.Equal(b) {
			return fmt.Errorf("the socket's members have %s %v, and this has %v", ours.Type().Field(i).Name, a, b)
		}
	}
	if !sameTLS(s.tls, joiner.tls) {
		return errors.New("the socket's members have other TLS settings")
	}
	return nil
}

// sameTLS compares by content, because each instance usually builds its own. Functions cannot be compared.
func sameTLS(a, b *tls.Config) bool {
	if a == nil || b == nil {
		return a == b
	}
	sameChain := func(x, y tls.Certificate) bool { return slices.EqualFunc(x.Certificate, y.Certificate, bytes.Equal) }
	return slices.EqualFunc(a.Certificates, b.Certificates, sameChain) &&
		a.ClientAuth == b.ClientAuth && a.ClientCAs.Equal(b.ClientCAs) &&
		a.MinVersion == b.MinVersion && a.MaxVersion == b.MaxVersion &&
		slices.Equal(a.NextProtos, b.NextProtos) && slices.Equal(a.CipherSuites, b.CipherSuites)
}
