package main

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
)

func TestAFailedPaymentReleasesItsStock(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		s, payments, entries := &stock{left: map[string]int{"tea": 2}}, actortest.NewProbe(k, charge), actortest.Record(k, trail)
		k.Deploy(s)
		k.Deploy(&intake{})
		outcome := place.RequestAsync(k.Context(), order{Item: "tea", Quantity: 2})
		attempt := payments.Next()
		if left := s.left["tea"]; left != 0 {
			t.Errorf("%d are left during the payment, want 0", left)
		}
		attempt.Fail(errors.New("declined"))
		if got, err := outcome.Await(k.Context()); err != nil || got.Note != "the payment failed" {
			t.Errorf("got %v and %v, want a failed payment", got, err)
		}
		if got := entries.Bodies(); len(got) != 2 {
			t.Errorf("the trail is %v, want 2 entries", got)
		}
		if left := s.left["tea"]; left != 2 {
			t.Errorf("%d are left after the payment, want 2", left)
		}
	})
}

func TestTheFrontTurnsReceiptsIntoResponses(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		actortest.Stub(k, place, func(_ context.Context, o order) (receipt, error) { return receipt{o, o.Item == "tea", ""}, nil })
		for body, want := range map[string]int{
			`{"item": "tea", "quantity": 1}`: http.StatusOK, `{"item": "gin", "quantity": 1}`: http.StatusConflict,
			`{"item": "tea"}`: http.StatusBadRequest, `{`: http.StatusBadRequest,
		} {
			w := httptest.NewRecorder()
			placeOrder(w, httptest.NewRequestWithContext(k.Context(), http.MethodPost, "/orders", strings.NewReader(body)))
			if w.Code != want {
				t.Errorf("%s got status %d, want %d", body, w.Code, want)
			}
		}
	})
}

// The audit's Stop is what knows whether an order was left open.
func TestNoScheduleLeavesAnOrderOpen(t *testing.T) {
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		var out strings.Builder
		k.Deploy(&shop{&out}, deploy.Config(map[string]any{"listen": "", "orderEvery": 10, "crashOneIn": 3, "replaceAfter": 60}))
		k.Advance(100 * time.Millisecond)
		if err := k.Runtime().Close(t.Context()); err != nil {
			t.Fatal(err)
		}
		expectParts(t, out.String(), "10 placed", " 0 open")
	})
}
