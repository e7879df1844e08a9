package main

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/actortest"
)

const frontAddr = "localhost:8080" // in the kit's memory

type exchange struct {
	route, key, body string
	status           int
	answer           string // a part of it
}

func (e exchange) check(t *testing.T, k *actortest.Kit) {
	t.Helper()
	method, path, _ := strings.Cut(e.route, " ")
	req := must(http.NewRequestWithContext(t.Context(), method, "http://"+frontAddr+path, strings.NewReader(e.body)))
	if e.key != "" {
		req.Header.Set("Idempotency-Key", e.key)
	}
	resp := must(k.Client().Do(req)) //nolint:bodyclose // it is closed below
	defer resp.Body.Close()          //nolint:errcheck // it has been read
	if got := string(must(io.ReadAll(resp.Body))); resp.StatusCode != e.status || !strings.Contains(got, e.answer) {
		t.Errorf("%s %.60s: got %d %s, want %d with %s", e.route, e.body, resp.StatusCode, got, e.status, e.answer)
	}
}

func TestAnAuctionOverHTTP(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		deployHouse(k)
		k.Deploy(&front{frontAddr, io.Discard})
		for _, e := range []exchange{
			{"POST /wallets/ada/deposits", "d", `{"amount": 500}`, 200, `"available":500`},
			{"POST /wallets/ada/deposits", "d", `{"amount": 500}`, 200, `"available":500`},
			{"PUT /lots/clock", "", `{"seller": "grace", "seconds": 60}`, 200, `"closed":false`},
			{"POST /lots/clock/bids", "b", `{"bidder": "ada", "amount": 120}`, 200, `{"number":1}`},
			{"POST /lots/clock/bids", "b", `{"bidder": "ada", "amount": 120}`, 200, `{"number":1}`},
			{"POST /lots/clock/bids", "b", `{"bidder": "ada", "amount": 130}`, 422, "another body"},
			{"POST /lots/clock/bids", "", `{"bidder": "ada", "amount": 120}`, 409, "above 120"},
			{"GET /wallets/ada", "", "", 200, `"available":380`},
			{"GET /lots", "", "", 200, `"lot":"clock"`},
			{"GET /readyz", "", "", 200, "ok"},
			{"GET /livez", "", "", 200, "ok"},
		} {
			e.check(t, k)
		}
		k.Advance(time.Minute)
		for _, e := range []exchange{
			{"POST /lots/clock/bids", "", `{"bidder": "ada", "amount": 200}`, 409, "has closed"},
			{"POST /lots/clock/bids", "b", `{"bidder": "ada", "amount": 120}`, 200, `{"number":1}`},
			{"GET /lots/clock", "", "", 200, `"closed":true,"payment":`},
			{"GET /payments", "", "", 200, `"to":"grace","amount":120`},
			{"GET /wallets/grace", "", "", 200, `"available":120`},
			{"GET /audit", "", "", 200, `"balanced":true`},
		} {
			e.check(t, k)
		}
	})
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		openShop(k)
		k.Deploy(&front{frontAddr, io.Discard})
		const deposits, bids = "POST /wallets/ada/deposits", "POST /lots/clock/bids"
		for _, e := range []exchange{
			{deposits, "", `{}`, 400, "from 1 to"},
			{deposits, "", `{"amuont": 1}`, 400, "amuont"},
			{deposits, "", `{"amount": -1}`, 400, "from 1 to"},
			{deposits, "", `{"amount": 1.5}`, 400, "1.5"},
			{deposits, "", `{"amount": 9223372036854775807}`, 400, "from 1 to"},
			{deposits, "", `{"amount": 9223372036854775808}`, 400, "amount"},
			{deposits, "", `{"amount": 1000000000}`, 409, "in all"},
			{"POST /wallets/a%20b/deposits", "", `{"amount": 1}`, 400, "name"},
			{"PUT /lots/a%20b", "", `{"seller": "x", "seconds": 1}`, 400, "name"},
			{"GET /lots/vase", "", "", 404, "no such lot"},
			{"GET /lots?after=%21", "", "", 400, "cursor"},
			{"GET /watch?lot=a%0Ab", "", "", 400, "name"},
			{"GET /watch?wallet=", "", "", 400, "name"},
			{"GET /watch?wallet=ada&wallet=bob", "", "", 400, "one wallet"},
			{"GET /watch?" + strings.Repeat("lot=a&", pageSize+1), "", "", 400, "20 lots"},
			{"PUT /lots/vase", "", `{"seconds": 1}`, 400, "seller"},
			{"PUT /lots/vase", "", `{"seller": "x", "seconds": 99999999999}`, 400, "seconds"},
			{"PUT /lots/clock", "", `{"seller": "x", "seconds": 1}`, 409, "exists"},
			{"POST /lots/vase/bids", "", `{"bidder": "ada", "amount": 1}`, 404, "no such lot"},
			{bids, "", `{"amount": 1}`, 400, "bidder"},
			{bids, "", `{"bidder": "ada", "amount": -5}`, 400, "from 1 to"},
			{bids, "", `{"bidder": "grace", "amount": 1}`, 403, "own lot"},
			{bids, "", `{"bidder": "ada", "amount": 101}`, 402, "only 100"},
		} {
			e.check(t, k)
		}
		wantBooks(t, k, books{Balanced: true, Deposited: 200, Available: 200, OpenLots: 1})
	})
}
