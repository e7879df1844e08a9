package main

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/server"
	"github.com/vertigo/vertigo/server/endpoint"
)

const welcome = `The auction house is at http://%[1]v
Open that in a browser to watch the prices move, or:

  curl %[1]v/wallets/ada/deposits --json '{"amount": 500}'
  curl %[1]v/lots/clock -X PUT --json '{"seller": "grace", "seconds": 60}'
  curl %[1]v/lots/clock/bids -H 'Idempotency-Key: first' --json '{"bidder": "ada", "amount": 120}'
  curl %[1]v/lots
  curl %[1]v/lots/clock
  curl %[1]v/wallets/ada
  curl %[1]v/wallets/grace/events -N -m 70
  curl %[1]v/payments
  curl %[1]v/audit
  curl %[1]v/readyz

Repeat the bid: with that key it counts once. For load, run this program with -listen %[1]v -load 10s.
Kill this process whenever you like, and start it again. The audit balances whenever no money is on its way.
`

// front turns HTTP requests into requests to entities.
type front struct {
	addr string
	out  io.Writer
}

func (f *front) Start(ctx *vertigo.Context) error {
	probes, err := inspect.Handler(ctx)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("POST /wallets/{key}/deposits", endpoint.Method(ctx, deposit))
	mux.Handle("GET /wallets/{key}", endpoint.Method(ctx, getWallet))
	mux.Handle("GET /wallets/{key}/events", endpoint.Watch(ctx, wallets))
	mux.Handle("PUT /lots/{key}", endpoint.Method(ctx, openLot))
	mux.Handle("POST /lots/{key}/bids", endpoint.Method(ctx, placeBid))
	mux.Handle("GET /lots/{key}", endpoint.Method(ctx, getLot))
	mux.Handle("GET /lots", report(func(r *http.Request) (any, error) { return listLots(r.Context(), r.FormValue("after")) }))
	mux.Handle("GET /payments", report(func(r *http.Request) (any, error) { return statement(r.Context()) }))
	mux.Handle("GET /audit", report(func(r *http.Request) (any, error) { return audit(r.Context()) }))
	mux.Handle("GET /readyz", probes)
	mux.Handle("GET /livez", probes)
	mux.Handle("GET /{$}", servePage("auction.html"))
	mux.Handle("GET /auction.css", servePage("auction.css"))
	mux.Handle("GET /auction.js", servePage("auction.js"))
	mux.HandleFunc("GET /watch", watch)

	listener, err := server.ListenHTTP(ctx, f.addr, mux)
	if err != nil {
		return err
	}
	fmt.Fprintf(f.out, welcome, listener.Addr())
	return nil
}

// report answers with what it reads from many entities.
type report func(*http.Request) (any, error)

func (read report) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	switch answer, err := read(req); {
	case errors.Is(err, entity.ErrInvalid): // a cursor that no list gave
		http.Error(w, err.Error(), http.StatusBadRequest)
	case req.Context().Err() != nil: // the client has gone, or the server is stopping
		http.Error(w, "the request was cut off", http.StatusServiceUnavailable)
	case err != nil:
		slog.Warn("a report has failed", "path", req.URL.Path, "error", err)
		http.Error(w, "that cannot be read at the moment", http.StatusServiceUnavailable)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(answer) // it fails if the client has gone
	}
}

//go:embed page
var pageFiles embed.FS

func servePage(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.ServeFileFS(w, req, pageFiles, "page/"+name) // from memory, so it does not block
	}
}
