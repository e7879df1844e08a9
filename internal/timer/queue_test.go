package timer_test

import (
	"cmp"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo/internal/timer"
)

// clock counts the Go timers that it has made.
type clock struct {
	epoch  time.Time
	timers int
}

func (c *clock) Now() timer.Instant { return timer.Instant(time.Since(c.epoch)) }

func (c *clock) AfterFunc(d time.Duration, fn func()) *time.Timer {
	c.timers++
	return time.AfterFunc(d, fn)
}

type handler func(error)

func (h handler) OnTimer(err error) { h(err) }

func newQueue(t testing.TB) (*timer.Queue, *clock) {
	q, c := new(timer.Queue), &clock{epoch: time.Now()}
	q.Init(c)
	t.Cleanup(func() { q.Close(io.EOF) })
	return q, c
}

func TestEntriesFireOnTimeAndInOrderFromOneTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, c := newQueue(t)
		random := rand.New(rand.NewPCG(1, 1))
		entries, due := make([]timer.Entry, 3000), make([]timer.Instant, 3000)
		fired := make(chan int, len(entries))
		for i := range entries {
			due[i] = timer.Instant(1+random.IntN(50)) * timer.Instant(time.Second)
			q.Set(&entries[i], due[i], handler(func(err error) {
				if err != nil || c.Now() != due[i] {
					t.Errorf("an entry for %v fired at %v with %v", due[i], c.Now(), err)
				}
				fired <- i
			}))
		}
		var want []int
		for i := range entries {
			if i%3 != 0 || !q.Clear(&entries[i]) {
				want = append(want, i)
			}
		}
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(due[a], due[b]) })
		time.Sleep(time.Minute)
		if len(fired) != 2000 || c.timers != 1 {
			t.Fatalf("%d entries fired, from %d timers", len(fired), c.timers)
		}
		for _, i := range want {
			if got := <-fired; got != i || q.Clear(&entries[i]) {
				t.Fatalf("entry %d fired in place of %d, or could still be cleared", got, i)
			}
		}
	})
}

func TestAHandlerMaySetItsOwnEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, c := newQueue(t)
		var entry timer.Entry
		var again handler
		ticks := make(chan timer.Instant, 3)
		again = func(error) {
			ticks <- c.Now()
			if len(ticks) < cap(ticks) {
				q.Set(&entry, c.Now()+10, again)
			}
		}
		q.Set(&entry, 10, again)
		time.Sleep(time.Second)
		if got := []timer.Instant{<-ticks, <-ticks, <-ticks}; !slices.Equal(got, []timer.Instant{10, 20, 30}) {
			t.Errorf("it fired at %v", got)
		}
	})
}

func TestCloseTellsEachEntryOnceAndRefusesMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := newQueue(t)
		var entry timer.Entry
		told := make(chan error, 2)
		tell := handler(func(err error) { told <- err })
		q.Set(&entry, 10, tell)
		q.Close(io.ErrClosedPipe)
		if q.Clear(&entry) || q.Set(&entry, 10, tell) {
			t.Error("a closed queue still takes calls")
		}
		time.Sleep(time.Second)
		if err := <-told; !errors.Is(err, io.ErrClosedPipe) || len(told) != 0 {
			t.Errorf("it was told %v, and %d times more", err, len(told))
		}
	})
}

func TestAnInstantDoesNotOverflow(t *testing.T) {
	if got := timer.Instant(5).Add(math.MaxInt64); got != math.MaxInt64 {
		t.Errorf("got %d", got)
	}
}

// BenchmarkSetClear is what a request that is answered in time pays, beside that many other timeouts.
func BenchmarkSetClear(b *testing.B) {
	for _, others := range []int{0, 100_000} {
		b.Run(strconv.Itoa(others), func(b *testing.B) {
			q, _ := newQueue(b)
			entries, when, nothing := make([]timer.Entry, others+1), timer.Instant(time.Hour), handler(func(error) {})
			for i := range others {
				q.Set(&entries[i], when, nothing)
			}
			for b.Loop() {
				when++
				q.Set(&entries[others], when, nothing)
				q.Clear(&entries[others])
			}
		})
	}
}
