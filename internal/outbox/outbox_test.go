package outbox_test

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo/internal/outbox"
)

func TestOneClaimDrainsEverythingInOrder(t *testing.T) {
	var box outbox.Outbox
	add := func(text string) {
		if _, err := box.Add([]byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	if add("a"); !box.Claim() {
		t.Fatal("the first claim was refused")
	}
	var written string
	box.Drain(func(p []byte) error {
		if written += string(p); written == "a" {
			if add("b"); box.Claim() {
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
			var box outbox.Outbox
			_, _ = box.Add([]byte("abc")) // a new outbox has no error
			ended := make(chan error, 1)
			go func() { ended <- box.Wait(t.Context(), 2) }()
			if synctest.Wait(); len(ended) > 0 {
				t.Fatal("it did not wait")
			}
			box.Drain(func([]byte) error { return want })
			if _, later := box.Add(nil); !errors.Is(<-ended, want) || !errors.Is(later, want) {
				t.Errorf("the wait or a later write did not give %v", want)
			}
		})
	}
}
