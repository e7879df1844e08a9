package server

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/telemetry"
)

// Transport makes an http.Client fit for tasks: the round trip, and each read of the response's body, suspend only
// the caller. Anywhere else they block as usual. A nil base means http.DefaultTransport.
//
// The request carries the caller's trace. It is cancelled with its own context and with the calling instance, and so
// is a response whose body is still open. base runs on another goroutine, where it also reads the request's body, so
// both must leave the verticle's state alone. A panic in base is raised in the caller. Closing the request's body must
// end a read of it that waits, as closing a pipe does.
func Transport(base http.RoundTripper) http.RoundTripper {
	if base == nil {
		base = http.DefaultTransport
	}
	if fit, ok := base.(*transport); ok {
		return fit
	}
	return &transport{base}
}

type transport struct{ base http.RoundTripper }

// CloseIdleConnections is what http.Client's method of that name looks for.
func (t *transport) CloseIdleConnections() {
	if base, ok := t.base.(interface{ CloseIdleConnections() }); ok {
		_ = offloadGuarded(base.CloseIdleConnections, func() {}) // it has finished either way
	}
}

func (t *transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	body := &responseBody{base: t.base, cancel: cancel, detach: func() bool { return false }}
	owner := core.Current()
	if owner != nil && !owner.Reached(core.Cancel) { // a close hook outlasts its instance's context
		body.detach = owner.Runtime().AfterDone(owner.Public(), body.interrupt)
	} else if owner == nil {
		owner, _ = core.From(ctx) // with no runtime there is no tracer
	}
	var resp *http.Response
	defer func() {
		if resp == nil {
			body.release()
		}
	}()

	send, sent := telemetry.Outgoing(ctx, owner, (*notingTransport)(body), req)
	if sent.Body != nil && sent.Body != http.NoBody && sent.GetBody == nil { // one that can be had again is in memory
		sent.Body = closeWith(ctx, sent.Body)
	}
	var err error
	cause := offloadGuarded(func() { resp, err = send.RoundTrip(sent) }, cancel) //nolint:bodyclose // by the caller
	if err != nil || resp == nil {
		resp = nil
		if _, streamed := sent.Body.(*streamedBody); streamed && ctx.Err() != nil { // err may say only that it was closed
			err = context.Cause(ctx)
		}
		return nil, cmp.Or(cause, err)
	}
	resp.Request, resp.Body = req, body.wrap(resp)
	return resp, nil
}

// streamedBody is a request's body that may stall.
type streamedBody struct {
	io.Reader
	close  func() error
	detach func() bool
}

// closeWith closes body when ctx ends, if nobody has by then. net/http gives up a cancelled HTTP/1 request only once
// its read of the body has returned, so an idle pipe would hold the task, and a stop, for ever.
func closeWith(ctx context.Context, body io.ReadCloser) *streamedBody {
	b := &streamedBody{Reader: body, close: sync.OnceValue(body.Close)}
	b.detach = context.AfterFunc(ctx, func() { _ = b.close() }) // the request has an outcome already
	return b
}

func (b *streamedBody) Close() error {
	b.detach()
	return b.close()
}

// offloadGuarded is offload for whoever calls, and for code that is not ours, whose panic it raises in the caller.
func offloadGuarded(call, interrupt func()) (cause error) {
	owner := core.Current()
	if _, mayBlock := core.WaitLimit(); mayBlock || owner == nil {
		call()
		return nil
	}
	var panicked error
	cause = offload(owner.Runtime(), func() { core.Guard(call, func(err error) { panicked = err }) }, interrupt)
	if panicked != nil {
		panic(panicked)
	}
	return cause
}

// responseBody is a response's body for tasks. As with net/http's, Close may be called during a Read.
type responseBody struct {
	base   http.RoundTripper
	cancel context.CancelFunc // of the request
	half   halfCloser         // the body as base gave it, if that is one; set by the round trip
	detach func() bool        // from the instance that made it

	source   io.ReadCloser
	buffer   *bufio.Reader             // so that a small read does not cost a suspension
	upgraded atomic.Pointer[io.Closer] // the connection after a status 101, which no cancellation reaches
	closed   atomic.Bool
}

// notingTransport is base, and sees its body before telemetry wraps that in one which has no CloseWrite.
type notingTransport responseBody

func (t *notingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.base.RoundTrip(req)
	if resp != nil {
		t.half, _ = resp.Body.(halfCloser)
	}
	return resp, err
}

func (b *responseBody) wrap(resp *http.Response) io.ReadCloser {
	if b.source = resp.Body; b.source == nil || b.source == http.NoBody {
		b.release()
		return b.source
	}
	size := int64(readChunk)
	if resp.ContentLength > 0 {
		size = min(size, resp.ContentLength)
	}
	b.buffer = bufio.NewReaderSize((*offloadedReader)(b), int(size))
	if conn, ok := b.source.(io.ReadWriteCloser); ok && resp.StatusCode == http.StatusSwitchingProtocols {
		b.upgraded.Store(new(io.Closer(conn)))
		return upgradedBody{b, conn}
	}
	return b
}

// interrupt makes whatever is under way return. It does not wait.
func (b *responseBody) interrupt() {
	b.cancel()
	if conn := b.upgraded.Swap(nil); conn != nil {
		go (*conn).Close() //nolint:errcheck // whoever uses it gets the error
	}
}

func (b *responseBody) release() {
	b.detach()
	b.cancel()
}

func (b *responseBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.buffer.Read(p)
}

func (b *responseBody) Close() (err error) {
	if b.closed.Swap(true) {
		return nil
	}
	defer b.release()
	_ = offloadGuarded(func() { err = b.source.Close() }, b.interrupt) // it is closed either way
	return err
}

type offloadedReader responseBody

func (r *offloadedReader) Read(p []byte) (n int, err error) {
	b := (*responseBody)(r)
	cause := offloadGuarded(func() { n, err = b.source.Read(p) }, b.interrupt)
	if err == nil {
		return n, nil
	}
	if b.upgraded.Load() == nil { // a body that is read to its end but never closed holds nothing
		b.release()
	}
	if err == io.EOF { // readers return it as it is
		return n, err
	}
	return n, cmp.Or(cause, err)
}

type upgradedBody struct {
	*responseBody
	conn io.Writer
}

func (b upgradedBody) Write(p []byte) (n int, err error) {
	cause := offloadGuarded(func() { n, err = b.conn.Write(p) }, b.interrupt)
	if err != nil {
		err = cmp.Or(cause, err)
	}
	return n, err
}

// CloseWrite tells the peer that no more will come, and leaves its answer to be read.
func (b upgradedBody) CloseWrite() (err error) {
	if b.half == nil {
		return fmt.Errorf("CloseWrite: %w", http.ErrNotSupported)
	}
	cause := offloadGuarded(func() { err = b.half.CloseWrite() }, b.interrupt)
	if err != nil {
		err = cmp.Or(cause, err)
	}
	return err
}
