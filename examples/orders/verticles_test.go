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
	"github.com/vertigo/vertigo/internal/testutil"
)

func TestAFailedPaymentReleasesItsStock(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		s, payments, entries := &stock{left: map[string]int{"tea": 2}}, actortest.NewProbe(k, charge), actortest.Record(k, trail)
		k.Deploy(s)
		k.Deploy(&intake{})
		outcome := place.RequestAsync(k.Context(), order{Item: "tea", Quantity: 2})
		attempt := payments.Next()
		testutil.Equal(t, s.left["tea"], 0)
		attempt.Fail(errors.New("declined"))
		testutil.Equal(t, testutil.Must(outcome.Await(k.Context())).Note, "the payment failed")
		testutil.Equal(t, len(entries.Bodies()), 2)
		testutil.Equal(t, s.left["tea"], 2)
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
			testutil.Equal(t, w.Code, want)
		}
	})
}

// The audit's Stop is what knows whether an order was left open.
func TestNoScheduleLeavesAnOrderOpen(t *testing.T) {
	actortest.Explore(t, 100, func(t *testing.T, k *actortest.Kit) {
		var out strings.Builder
		k.Deploy(&shop{&out}, deploy.Config(map[string]any{"listen": "", "orderEvery": 10, "crashOneIn": 3, "replaceAfter": 60}))
		k.Advance(100 * time.Millisecond)
		testutil.OK(t, k.Runtime().Close(t.Context()))
		testutil.Has(t, out.String(), "10 placed", " 0 open")
	})
}
