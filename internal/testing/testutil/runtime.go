package testutil

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

// Runtime is a runtime that records its panics, dead letters and log.
type Runtime struct {
	*vertigo.Runtime
	Ctx    *vertigo.Context
	Panics List[error]
	Dead   List[eventbus.DeadLetter]

	t   TB
	log List[string]
}

// Run runs test in a bubble with a new runtime, and closes that afterwards.
func Run(t *testing.T, test func(*testing.T, *Runtime), opts ...vertigo.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := New(t, opts...)
		defer func() {
			_ = r.Close(context.Background()) // a test that cares has closed it already
			time.Sleep(time.Second)           // protoactor's dead-letter throttle ends
		}()
		test(t, r)
	})
}

// New returns a runtime that the caller must close.
func New(t TB, opts ...vertigo.Option) *Runtime {
	t.Helper()
	r := &Runtime{t: t}
	rt, err := vertigo.New(append([]vertigo.Option{
		vertigo.WithPanicHandler(r.Panics.Add),
		vertigo.WithLogger(slog.New(slog.NewTextHandler(logWriter{&r.log}, nil))),
	}, opts...)...)
	OK(t, err)
	r.Runtime, r.Ctx = rt, rt.Context()
	eventbus.From(r.Ctx).OnDeadLetter(r.Dead.Add)
	return r
}

type logWriter struct{ lines *List[string] }

func (w logWriter) Write(line []byte) (int, error) {
	w.lines.Add(string(line))
	return len(line), nil
}

// Log returns all that the runtime has logged.
func (r *Runtime) Log() string { return strings.Join(r.log.All(), "") }

// AwaitLog waits until the runtime has logged a line that has part.
func (r *Runtime) AwaitLog(part string) {
	r.t.Helper()
	r.log.Await(r.t, "a log line with "+strconv.Quote(part), func(line string) bool { return strings.Contains(line, part) })
}

// Deploy deploys a start function, which must succeed.
func (r *Runtime) Deploy(start func(*vertigo.Context) error, opts ...deploy.Option) *deploy.Deployment {
	r.t.Helper()
	d, err := deploy.Func(r.Ctx, start, opts...)
	OK(r.t, err)
	return d
}

// Instance deploys a verticle that does nothing, and returns its context.
func (r *Runtime) Instance(opts ...deploy.Option) (ctx *vertigo.Context, d *deploy.Deployment) {
	r.t.Helper()
	d = r.Deploy(func(c *vertigo.Context) error {
		ctx = c
		return nil
	}, opts...)
	return ctx, d
}

// In runs fn as a task of ctx and waits for it.
func (r *Runtime) In(ctx *vertigo.Context, fn func()) {
	r.t.Helper()
	done := make(chan struct{})
	OK(r.t, ctx.Post(func() {
		defer close(done)
		fn()
	}))
	<-done
}

// EachKind runs test once for each kind of context, given the options that choose it.
func EachKind(t *testing.T, test func(*testing.T, *Runtime, []deploy.Option), opts ...vertigo.Option) {
	t.Helper()
	for name, kind := range map[string][]deploy.Option{
		"loop": nil, "worker": {deploy.Worker()}, "multi-threaded": {deploy.MultiThreadedWorker()},
	} {
		t.Run(name, func(t *testing.T) { Run(t, func(t *testing.T, r *Runtime) { test(t, r, kind) }, opts...) })
	}
}
