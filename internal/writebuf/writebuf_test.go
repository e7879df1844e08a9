package writebuf_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo/internal/writebuf"
)

func TestOneClaimDrainsEverythingInOrder(t *testing.T) {
	var box writebuf.Buffer
	add := func(text string) {
		if _, err := box.Add([]byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	add("a")
	if !box.Claim() {
		t.Fatal("the first claim was refused")
	}
	var written string
	box.Drain(func(p []byte) error {
		written += string(p)
		if written == "a" {
			add("b")
			if box.Claim() {
				t.Error("it was claimed twice")
			}
		}
		return nil
	})
	if written != "ab" || box.Claim() {
		t.Errorf("it wrote %q, or has more to write", written)
	}
}

func TestAWaitEndsWithRoomOrWithTheWritersError(t *testing.T) {
	for _, want := range []error{nil, io.ErrShortWrite} {
		synctest.Test(t, func(t *testing.T) {
			var box writebuf.Buffer
			_, _ = box.Add([]byte("abc")) // a new buffer has no error
			ended := make(chan error, 1)
			go func() { ended <- box.Wait(t.Context(), 2) }()
			synctest.Wait()
			if len(ended) > 0 {
				t.Fatal("it did not wait")
			}
			box.Drain(func([]byte) error { return want })
			if _, later := box.Add(nil); !errors.Is(<-ended, want) || !errors.Is(later, want) {
				t.Errorf("the wait or a later write did not give %v", want)
			}
		})
	}
}

func offer(t *testing.T, box *writebuf.Buffer, p []byte, limit int) *writebuf.Write {
	t.Helper()
	w, err := box.Offer(p, limit)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func TestQueuedWritesGoOutWholeInOrderAndWithinTheLimit(t *testing.T) {
	const limit = 64 << 10
	var box writebuf.Buffer
	var want, got []byte
	var queued []*writebuf.Write
	for i, size := range []int{10, limit, 1, 5 * limit, 7} {
		p := bytes.Repeat([]byte{byte(i)}, size)
		want, queued = append(want, p...), append(queued, offer(t, &box, p, limit))
	}
	box.Drain(func(p []byte) error {
		if size, _ := box.Add(nil); size > limit {
			t.Errorf("%d bytes are held", size)
		}
		got = append(got, p...)
		return nil
	})
	if queued[0] != nil || !bytes.Equal(got, want) {
		t.Fatal("the first write was queued, or the bytes differ")
	}
	for _, w := range queued[1:] {
		if _, err := w.Wait(t.Context()); err != nil {
			t.Error(err)
		}
	}
}

func TestNothingFollowsAWriteThatWasCancelledHalfWay(t *testing.T) {
	var box writebuf.Buffer
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	begun, waiting, behind := offer(t, &box, make([]byte, 1<<20), 10), offer(t, &box, []byte("a"), 10), offer(t, &box, []byte("b"), 10)
	if n, err := waiting.Wait(cancelled); n != 0 || !errors.Is(err, context.Canceled) {
		t.Errorf("one that had not begun gave %d, %v", n, err)
	}
	n, _ := begun.Wait(cancelled)
	_, queuedErr := behind.Wait(t.Context())
	if _, err := box.Offer([]byte("c"), 10); !errors.Is(err, writebuf.ErrTorn) || !errors.Is(queuedErr, writebuf.ErrTorn) {
		t.Errorf("later writes gave %v and %v", queuedErr, err)
	}
	if taken := len(box.Take()); taken != n || n == 0 {
		t.Errorf("%d bytes go out, and the count was %d", taken, n)
	}
}

// The reader may have the last piece, and ask for more, before the write of that piece has returned.
func TestRoomIsFreedAsEachPieceIsWritten(t *testing.T) {
	const limit = 10
	var box writebuf.Buffer
	_, _ = box.Add([]byte("12345678")) // a new buffer has no error
	var written string
	box.DrainInPieces(2, func(p []byte) error {
		written += string(p)
		if written == "12345678" {
			if queued, err := box.Offer([]byte("abcdefgh"), limit); queued != nil || err != nil {
				t.Errorf("a write had to wait for room that the reader had made, or failed: %v", err)
			}
		}
		return nil
	})
	if written != "12345678abcdefgh" {
		t.Errorf("it wrote %q", written)
	}
}
