package actortest

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/memnet"
)

// Client returns an HTTP client for the test's own servers, which listen in memory and keep virtual time. Give it the
// port that a verticle passed to server.ListenHTTP, or the server's Addr. Every host name leads to those servers, so it
// never reaches a real one, and a port on which none listens refuses the connection.
//
// Each request has an HTTP/1.1 connection of its own, and any certificate is accepted. In a task a request suspends
// only that task. [Kit.Reboot] breaks the connections, and the same client then reaches the new runtime's servers.
func (k *Kit) Client() *http.Client { return &http.Client{Transport: transport{k}} }

func (b *boot) Listen(network, address string) (net.Listener, error) {
	return b.network.Listen(network, address)
}

// transport stands in for http.Transport, whose pool and goroutines no seed could replay.
type transport struct{ kit *Kit }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	sent := req.Clone(req.Context())
	sent.Close = req.Header.Get("Upgrade") == ""
	x := &roundTrip{kit: t.kit, request: sent, detach: func() bool { return false }}
	if req.Body != nil && req.Body != http.NoBody {
		x.body = &requestBody{Reader: req.Body, close: sync.OnceValue(req.Body.Close)}
		sent.Body = x.body
	}
	resp, err := x.run()
	if err != nil {
		x.end(err)
		return nil, err
	}
	resp.Request = req
	return resp, nil
}

// roundTrip is one request and its connection. Its fields are set before any other goroutine has it.
type roundTrip struct {
	kit     *Kit
	request *http.Request
	body    *requestBody // nil if there is none
	conn    *memnet.Conn
	stream  net.Conn    // conn, or TLS over it
	detach  func() bool // from the request's context
}

func (x *roundTrip) run() (*http.Response, error) {
	if err := x.connect(); err != nil {
		return nil, err
	}
	ctx := x.request.Context()
	x.detach = context.AfterFunc(ctx, x.kit.scheduler.Callback(func() { x.abort(context.Cause(ctx)) }))

	var secured *tls.ConnectionState
	if x.request.URL.Scheme == "https" {
		// The peer can only be one of the test's own servers, and the bubble's date is outside most certificates'.
		stream := tls.Client(x.conn, &tls.Config{ServerName: x.request.URL.Hostname(), InsecureSkipVerify: true})
		if err := stream.Handshake(); err != nil {
			return nil, err
		}
		x.stream = stream
		secured = new(stream.ConnectionState())
	}
	if x.body == nil {
		x.send()
	} else { // the answer may come before the body's end
		x.kit.scheduler.Go(nil, x.send)
	}
	resp, err := x.receive()
	if err == nil {
		resp.TLS = secured
	}
	return resp, err
}

func (x *roundTrip) connect() (err error) {
	if err := checkRequest(x.request); err != nil {
		return err
	}
	url := x.request.URL
	if caller := core.Current(); caller != nil && caller.Runtime().Killed.Load() {
		return errKilled
	}
	if err := context.Cause(x.request.Context()); err != nil {
		return err
	}
	b := x.kit.boot.Load()
	if err := b.sending("requests", url.String(), cmp.Or(x.request.Method, http.MethodGet)); err != nil {
		return err
	}
	x.conn, err = b.network.Dial(net.JoinHostPort(url.Hostname(), cmp.Or(url.Port(), url.Scheme)))
	x.stream = x.conn
	return err
}

// checkRequest refuses what http.Transport does. Request.Write would change or drop a bad header in silence.
func checkRequest(req *http.Request) error {
	switch {
	case req.URL == nil:
		return errors.New("actortest: the request has no URL")
	case req.URL.Scheme != "http" && req.URL.Scheme != "https":
		return fmt.Errorf("actortest: the scheme must be http or https, not %q", req.URL.Scheme)
	case req.URL.Host == "":
		return errors.New("actortest: the URL has no host")
	}
	for name, values := range req.Header {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("actortest: %q cannot be the name of a header", name)
		}
		for _, value := range values {
			if !httpguts.ValidHeaderFieldValue(value) {
				return fmt.Errorf("actortest: the value of the header %q has a control character", name)
			}
		}
	}
	return nil
}

func (x *roundTrip) send() {
	out := &notingWriter{Writer: x.stream}
	err := x.request.Write(out)
	if err != nil && !out.failed { // a server that has stopped reading may still have answered
		x.abort(err)
	}
}

func (x *roundTrip) receive() (*http.Response, error) {
	in := bufio.NewReader(x.stream)
	for {
		if _, err := in.Peek(1); err != nil { // which keeps the cause, as ReadResponse may not
			return nil, err
		}
		resp, err := http.ReadResponse(in, x.request)
		switch {
		case err != nil:
			return nil, err
		case resp.StatusCode == http.StatusSwitchingProtocols:
			x.detach()
			resp.Body = upgradedBody{&responseBody{trip: x, source: in}, x.stream}
		case resp.StatusCode < http.StatusOK:
			continue
		case resp.Body == http.NoBody:
			x.release()
		default:
			resp.Body = &responseBody{trip: x, source: resp.Body}
		}
		return resp, nil
	}
}

// release leaves it to the server to close the connection, since a handler may go on after its whole answer.
func (x *roundTrip) release() {
	x.detach()
	x.closeBody()
}

func (x *roundTrip) end(cause error) {
	x.detach()
	x.abort(cause)
}

func (x *roundTrip) abort(cause error) {
	if x.conn != nil {
		x.conn.CloseWith(cause)
	}
	x.closeBody()
}

func (x *roundTrip) closeBody() {
	if x.body != nil {
		_ = x.body.Close() // the request has its outcome
	}
}

// requestBody is closed once, by whoever is first.
type requestBody struct {
	io.Reader
	close func() error
}

func (b *requestBody) Close() error { return b.close() }

// notingWriter tells a failure of the connection from one of the request or its body.
type notingWriter struct {
	io.Writer
	failed bool
}

func (w *notingWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	w.failed = w.failed || err != nil
	return n, err
}

// responseBody closes without reading on, as net/http's own would do to an endless stream.
type responseBody struct {
	trip   *roundTrip
	source io.Reader
	whole  bool // guarded by the kit's mutex
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	if errors.Is(err, io.EOF) {
		b.trip.kit.locked(func() { b.whole = true })
		b.trip.release()
	}
	return n, err
}

func (b *responseBody) Close() error {
	var whole bool
	b.trip.kit.locked(func() { whole = b.whole })
	if !whole {
		b.trip.end(http.ErrBodyReadAfterClose)
	}
	return nil
}

// upgradedBody is the connection after a status 101.
type upgradedBody struct {
	*responseBody
	io.Writer
}

func (b upgradedBody) CloseWrite() error { return b.trip.conn.CloseWrite() }

func (b upgradedBody) Close() error { return b.trip.conn.Close() }
