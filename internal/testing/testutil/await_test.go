package testutil_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func even(n int) bool { return n%2 == 0 }

func TestAwaitReturnsTheFirstMatchAsSoonAsItIsThere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var list testutil.List[int]
		time.AfterFunc(time.Second, func() { list.Add(1) })
		time.AfterFunc(2*time.Second, func() { list.Add(2) })
		other := make(chan int)
		go func() { other <- list.Await(t, "an even number", even) }()
		testutil.Takes(t, 2*time.Second, func() {
			testutil.Are(t, []int{list.Await(t, "an even number", even), <-other}, 2, 2)
		})
		list.Add(4)
		testutil.Takes(t, 0, func() { testutil.Equal(t, list.Await(t, "an even number", even), 2) })
	})
}

// fatalRecorder keeps the message that would have stopped the test.
type fatalRecorder struct {
	testutil.TB
	message string
}

func (r *fatalRecorder) Fatalf(format string, args ...any) { r.message = fmt.Sprintf(format, args...) }

func TestAwaitGivesUpAndSaysWhatCameInstead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var list testutil.List[int]
		time.AfterFunc(time.Second, func() { list.Add(1) })
		recorder := &fatalRecorder{TB: t}
		testutil.Takes(t, testutil.Patience, func() { list.Await(recorder, "an even number", even) })
		testutil.Has(t, recorder.message, "an even number", "[1]")
	})
}

func TestReceiveReturnsAValueOrGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ch, recorder := make(chan int, 1), &fatalRecorder{TB: t}
		ch <- 1
		testutil.Equal(t, testutil.Receive(t, ch), 1)
		testutil.Takes(t, testutil.Patience, func() { testutil.Receive(recorder, ch) })
		testutil.Has(t, recorder.message, "nothing was received")
	})
}

func TestAwaitLogPassesOverOtherLines(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		r.Ctx.Logger().Info("early")
		time.AfterFunc(time.Second, func() { r.Ctx.Logger().Info("late") })
		testutil.Takes(t, time.Second, func() { r.AwaitLog("late") })
	})
}
