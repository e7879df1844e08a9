package fanout_test

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo/internal/fanout"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

type source struct {
	deliver        func(int, bool)
	starts, closes int
}

func (s *source) start(deliver func(int, bool)) (io.Closer, error) {
	s.deliver, s.starts = deliver, s.starts+1
	return s, nil
}

func (s *source) Close() error {
	s.closes++
	return nil
}

func TestSubscribersShareASourceUntilTheLastLeaves(t *testing.T) {
	var hub fanout.Hub[string, int]
	var s source
	var first, second testutil.List[int]
	leaveFirst := testutil.Must(hub.Subscribe(t.Context(), "a", s.start, first.Add))
	leaveSecond := testutil.Must(hub.Subscribe(t.Context(), "a", s.start, second.Add))
	s.deliver(1, true)
	s.deliver(2, false)
	s.deliver(3, false)
	leaveFirst()
	s.deliver(4, true)
	testutil.Are(t, first.All(), 1, 2)
	testutil.Are(t, second.All(), 1, 3, 4)
	testutil.Are(t, []int{s.starts, s.closes}, 1, 0)
	leaveSecond()
	testutil.Must(hub.Subscribe(t.Context(), "a", s.start, first.Add))
	testutil.Are(t, []int{s.starts, s.closes}, 2, 1)
}

func TestAFailedStartFailsThoseWhoWaitedAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hub fanout.Hub[string, int]
		refusal, waited := errors.New("no"), make(chan error)
		_, err := hub.Subscribe(t.Context(), "a", func(func(int, bool)) (io.Closer, error) {
			go func() { waited <- testutil.Err(hub.Subscribe(t.Context(), "a", nil, nil)) }()
			synctest.Wait()
			return nil, refusal
		}, nil)
		testutil.Are(t, []error{err, <-waited}, refusal, refusal)
		testutil.Must(hub.Subscribe(t.Context(), "a", new(source).start, nil))
	})
}

func TestAQueueGivesWhatItHasBeforeItsEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := fanout.NewQueue(4, func() { t.Error("it overflowed") })
		take := func() string { return string(bytes.Join(testutil.Must(q.Take(t.Context())), []byte(","))) }
		go q.Push([]byte("larger than the limit"))
		testutil.Equal(t, take(), "larger than the limit")
		q.Push([]byte("a"))
		q.Push([]byte("b"))
		q.Close()
		q.Push([]byte("c"))
		testutil.Equal(t, take(), "a,b")
		testutil.Is(t, testutil.Err(q.Take(t.Context())), io.EOF)
	})
}

func TestAQueueGivesUpOnASlowReaderOnce(t *testing.T) {
	overflows := 0
	q := fanout.NewQueue(4, func() { overflows++ })
	for range 10 {
		q.Push([]byte("abc"))
	}
	testutil.Equal(t, overflows, 1)
	testutil.Is(t, testutil.Err(q.Take(t.Context())), fanout.ErrOverflow)
}
