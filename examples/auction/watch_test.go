package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/actor/actortest"
)

// slowReader takes no event until reading is closed.
type slowReader struct {
	*httptest.ResponseRecorder
	reading chan struct{}
}

func (r slowReader) Flush() { <-r.reading }

func TestASlowReaderHoldsUpNoBidAndSkipsToTheLatest(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		openShop(k)
		ctx, leave := context.WithCancel(k.Context())
		reader, ended := slowReader{httptest.NewRecorder(), make(chan struct{})}, make(chan struct{})
		go func() {
			defer close(ended)
			watch(reader, httptest.NewRequestWithContext(ctx, http.MethodGet, "/watch?wallet=ada&lot=clock", nil))
		}()
		for amount := range int64(40) {
			must(placeBid.Request(k.Context(), "clock", bid{"ada", amount + 1}))
			k.Settle()
		}
		close(reader.reading)
		k.Advance(checkAfter)
		leave()
		<-ended

		got := reader.Body.String()
		if !strings.Contains(got, `"amount":40},"deadline"`) || !strings.Contains(got, `"available":60,`) || strings.Count(got, "event: lot") > 5 {
			t.Errorf("want few events, with the bid of 40 and the 60 that it leaves, but got:\n%s", got)
		}
	})
}
