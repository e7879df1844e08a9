package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type recorder struct {
	*tracetest.SpanRecorder
	provider *sdktrace.TracerProvider
}

func newRecorder() recorder {
	spans := tracetest.NewSpanRecorder()
	return recorder{spans, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}
}

func (r recorder) option() vertigo.Option { return vertigo.WithTracerProvider(r.provider) }

// paths returns, for each ended span that has no child, the names from its root down. They are sorted, and leave out
// the spans with the ignored names.
func (r recorder) paths(ignored ...string) (paths []string) {
	byID, parents := map[trace.SpanID]sdktrace.ReadOnlySpan{}, map[trace.SpanID]bool{}
	for _, span := range r.Ended() {
		if slices.Contains(ignored, span.Name()) {
			continue
		}
		byID[span.SpanContext().SpanID()], parents[span.Parent().SpanID()] = span, true
	}
	for id, span := range byID {
		path := span.Name()
		for up := byID[span.Parent().SpanID()]; up != nil; up = byID[up.Parent().SpanID()] {
			path = up.Name() + " > " + path
		}
		if !parents[id] {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

func TestTracesThatOverlapOnOneContextNeverMix(t *testing.T) {
	spans := newRecorder()
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		spans.Reset()
		ctx, _ := r.Instance(kind...)
		topic := func(n int) eventbus.Topic[int] { return eventbus.NewTopic[int](fmt.Sprint("done.", n)) }
		testutil.Must(price.Handle(ctx, func(handling context.Context, n int) (int, error) {
			testutil.Is(t, vertigo.Sleep(handling, time.Duration(10-n)*time.Second), nil)
			testutil.Is(t, ctx.Post(func() { testutil.Is(t, jobs.Publish(ctx, n), nil) }), nil)
			return n, topic(n).Publish(ctx, n) // the verticle's context, which has no span of its own
		}))
		var want []string
		var callers sync.WaitGroup
		for n := range 3 {
			testutil.Must(topic(n).Consume(r.Ctx, func(eventbus.Event[int]) {}))
			want = append(want, fmt.Sprintf("caller %d > request price > process price > publish done.%[1]d > process done.%[1]d", n))
			callers.Go(func() {
				ctx, span := spans.provider.Tracer("test").Start(r.Ctx, fmt.Sprint("caller ", n))
				defer span.End()
				testutil.Must(price.RequestAsync(ctx, n).Await(ctx))
			})
		}
		callers.Wait()
		synctest.Wait()
		testutil.Are(t, spans.paths(), append(want, "publish jobs", "publish jobs", "publish jobs")...)
	}, spans.option())
}

func TestEveryFailureEndsItsSpansAndSaysWhy(t *testing.T) {
	spans := newRecorder()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Is(t, jobs.SendWait(r.Ctx, 1), eventbus.ErrNoHandlers)
		testutil.Must(price.Handle(r.Ctx, func(ctx context.Context, n int) (int, error) {
			if n == 0 {
				panic("no price")
			}
			return future.Blocking(ctx, func(context.Context) (int, error) { return 0, errors.New("no database") }).Await(ctx)
		}))
		testutil.Says(t, testutil.Err(price.Request(r.Ctx, 0)), "no price")
		testutil.Says(t, testutil.Err(price.Request(r.Ctx, 1)), "no database")
		var got []string
		for _, span := range spans.Ended() {
			attributes := attribute.NewSet(span.Attributes()...)
			kind, _ := attributes.Value("error.type")
			got = append(got, span.Name()+": "+kind.AsString())
			testutil.Equal(t, span.Status().Code, codes.Error)
		}
		testutil.Are(t, got, "send jobs: no_handlers", "process price: panic", "request price: panic",
			"blocking call: _OTHER", "process price: _OTHER", "request price: _OTHER")
		testutil.Equal(t, len(spans.Started()), len(got))
	}, spans.option())
}

func TestAnErrorThatCannotBeUnwrappedStillEndsItsSpans(t *testing.T) {
	spans := newRecorder()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		testutil.Must(price.Handle(r.Ctx, func(ctx context.Context, _ int) (int, error) {
			return future.Blocking(ctx, func(context.Context) (int, error) { return 0, (*fs.PathError)(nil) }).Await(ctx)
		}))
		testutil.OK(t, price.Send(r.Ctx, 1))
		synctest.Wait()
		testutil.Are(t, spans.paths(), "send price > process price > blocking call")
	}, spans.option())
}

func TestWithNoProviderAMessageStillCarriesTheSendersTraceAndBaggage(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, span := newRecorder().provider.Tracer("test").Start(r.Ctx, "caller")
		ctx = baggage.ContextWithBaggage(ctx, testutil.Must(baggage.Parse("tenant=acme")))
		check := func(ctx context.Context) {
			testutil.Equal(t, trace.SpanContextFromContext(ctx).SpanID(), span.SpanContext().SpanID())
			testutil.Equal(t, baggage.FromContext(ctx).Member("tenant").Value(), "acme")
		}
		testutil.Must(price.Consume(r.Ctx, func(m eventbus.Message[int, int]) {
			check(m.Context())
			m = testutil.Must(m.Converse(1))
			check(m.Context())
			m.Reply(2)
		}))
		reply := testutil.Must(price.Converse(ctx, 0))
		check(reply.Context())
		testutil.Equal(t, testutil.Must(reply.Converse(0)).Body(), 2)
	})
}

func TestAListenerStaysInTheTraceThatAddedIt(t *testing.T) {
	spans := newRecorder()
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		promise := future.NewPromise[int](r.Ctx)
		testutil.Must(jobs.Consume(r.Ctx, func(eventbus.Event[int]) {
			promise.Future().OnComplete(func(int, error) { testutil.Is(t, eventbus.NewTopic[int]("done").Publish(r.Ctx, 1), nil) })
		}))
		testutil.Must(price.Consume(r.Ctx, func(m eventbus.Message[int, int]) {
			promise.Complete(1)
			m.Fail(errors.New("no price"))
		}))
		testutil.OK(t, jobs.Send(r.Ctx, 1))
		testutil.Says(t, testutil.Err(price.Request(r.Ctx, 1)), "no price")
		synctest.Wait()
		testutil.Are(t, spans.paths(), "request price > process price", "send jobs > process jobs > publish done")
		for _, span := range spans.Ended() {
			testutil.Equal(t, span.Status().Code == codes.Error, strings.HasSuffix(span.Name(), "price"))
		}
	}, spans.option())
}
