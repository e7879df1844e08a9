package future_test

import (
	"context"
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type valueKey struct{}

// contextOfCall returns what a call with ctx is given, after that has watched it as a database driver would.
func contextOfCall(ctx context.Context) context.Context {
	return testutil.Must(future.Blocking(ctx, func(call context.Context) (context.Context, error) {
		call.Done()
		return call, nil
	}).Await(ctx))
}

func TestACallsContextLastsAsLongAsItsCallersAndTheInstance(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		ctx, d := r.Instance()
		caller, cancel := context.WithCancelCause(ctx)
		first, second := contextOfCall(context.WithValue(caller, valueKey{}, 1)), contextOfCall(caller)
		timed := contextOfCall(testutil.Within(t, ctx, time.Hour))
		detached := contextOfCall(testutil.Within(t, context.WithoutCancel(ctx), 2*time.Hour))
		unwatched := testutil.Must(future.Go(context.WithoutCancel(ctx), func(call context.Context) (context.Context, error) {
			return call, nil
		}).Await(ctx))
		child := testutil.Within(t, first, time.Hour)
		time.Sleep(time.Minute)
		testutil.Are(t, []error{first.Err(), second.Err(), timed.Err(), detached.Err(), unwatched.Err()}, nil, nil, nil, nil, nil)
		testutil.Are(t, []any{first.Value(valueKey{}), second.Value(valueKey{})}, 1, nil)

		cancel(io.EOF)
		testutil.Are(t, []error{second.Err(), child.Err(), context.Cause(first)}, context.Canceled, context.Canceled, io.EOF)
		testutil.Takes(t, 59*time.Minute, func() { <-timed.Done() })
		testutil.Is(t, timed.Err(), context.DeadlineExceeded)
		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Takes(t, 0, func() { <-detached.Done(); <-unwatched.Done() })
		testutil.Are(t, []error{detached.Err(), unwatched.Err()}, context.Canceled, context.Canceled)
	})
}

func TestCallsLeaveNothingOnAContextThatLivesLong(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		longLived := testutil.Within(t, r.Ctx, time.Hour)
		var values []weak.Pointer[[64]byte]
		for range 100 {
			shortLived, cancel := context.WithCancel(r.Ctx)
			for _, ctx := range []context.Context{longLived, context.WithoutCancel(r.Ctx), shortLived} {
				value := new([64]byte)
				values = append(values, weak.Make(value))
				contextOfCall(context.WithValue(ctx, valueKey{}, value))
			}
			cancel()
		}
		synctest.Wait()
		runtime.GC()
		kept := 0
		for _, value := range values {
			if value.Value() != nil {
				kept++
			}
		}
		testutil.Equal(t, kept <= 2, true) // one for each that is still open
	})
}
