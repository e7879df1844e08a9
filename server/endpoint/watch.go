package endpoint

import (
	"cmp"
	std "context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/fanout"
	"github.com/vertigo/vertigo/internal/httpjson"
	"github.com/vertigo/vertigo/internal/sse"
)

var watchRole = executor.NewRole("watch")

// Watch returns a handler for GET that streams the path's entity as server-sent events, each its state in JSON: now, and
// after each change, as [entity.Kind.Watch] gives it. A slow client skips to the latest state. One that takes nothing for a
// minute is dropped; under server.ListenHTTP that is the server's IdleTimeout.
//
// A stream ends with ctx, as soon as its instance or runtime begins to stop, and at the Shutdown of its http.Server. A
// browser then connects again. It would not after a 503 or a 504, so a request that accepts text/event-stream by name
// gets an empty stream in place of those.
func Watch[S any](ctx std.Context, k entity.Kind[S]) http.Handler {
	servers := new(shutdowns)
	return newHandler(ctx, func(x *exchange) error {
		err := x.allow(http.MethodGet, http.MethodHead)
		if err != nil {
			return err
		}
		task := executor.Current()
		if task != nil {
			task.LeaveSerial() // or nothing else would run for as long as the client stays
		}
		var cancel std.CancelFunc
		x.ctx, cancel = std.WithCancel(x.ctx)
		defer cancel()
		for _, limit := range []std.Context{ctx, intakeOf(x.owner), servers.of(x.r)} {
			if limit.Err() != nil {
				cancel()
			}
			defer x.owner.Runtime().AfterDone(limit, cancel)()
		}
		return x.stream(follow(x, k.Watch(x.ctx, x.key())))
	})
}

// intakeOf returns a context that ends when the owner begins to stop.
func intakeOf(owner *core.Context) std.Context {
	intake, work, isLive := owner.BeginBackground()
	if !isLive {
		return owner.Public()
	}
	work.Done()
	return intake
}

// following is a watch on a goroutine of its own, so that its handler is free to write, or to wait for the client.
type following struct {
	latest *fanout.Queue
	err    error // that goroutine's until it closes the queue
}

func follow[S any](x *exchange, states iter.Seq2[S, error]) *following {
	f := &following{latest: fanout.NewQueue(0, nil)}
	x.owner.Runtime().Go(watchRole, func() {
		core.Guard(func() { f.err = offerEach(states, f.latest) }, func(panicked error) {
			f.err = cmp.Or(panicked, f.err)
			f.latest.Close()
		})
	})
	return f
}

func offerEach[S any](states iter.Seq2[S, error], latest *fanout.Queue) error {
	for state, err := range states {
		if err != nil {
			return err
		}
		data, err := encode(&state)
		if err != nil {
			return err
		}
		latest.Replace(sse.Event(data))
	}
	return nil
}

// stream holds the header back until there is a state, so that a refusal has its status.
func (x *exchange) stream(f *following) error {
	first, err := f.latest.Take(std.Background())
	if errors.Is(err, io.EOF) {
		err = f.err
	}
	if err != nil {
		return x.refuseStream(x.explain(err))
	}
	sse.SetHeader(x.w)
	if x.r.Method == http.MethodHead {
		return nil
	}
	w := newPacedWriter(x)
	defer w.end()
	defer x.owner.Runtime().AfterDone(x.ctx, w.end)()
	err = sse.Stream(w, first, f.latest, sse.Heartbeat)
	switch {
	case errors.Is(err, http.ErrNotSupported):
		_ = x.explain(fmt.Errorf("events cannot be streamed to a writer that does not flush: %w", err))
	case err == io.EOF: //nolint:errorlint // the queue's own, and not a write's
		_ = x.explain(f.err) // for the log; the client is told when it asks again
	}
	return nil
}

func (x *exchange) refuseStream(p *httpjson.Problem) error {
	isPassing := p.Status == http.StatusServiceUnavailable || p.Status == http.StatusGatewayTimeout
	if !isPassing || !sse.IsAskedFor(x.r) {
		return p
	}
	sse.PutOff(x.w)
	return nil
}
