package main

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"io"
	"net/http"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/server"
)

const welcome = `The auction house is at http://%[1]v
Open that in a browser to watch the prices move, or:

  curl %[1]v/wallets/ada/deposits -d '{"amount": 500}'
  curl %[1]v/lots/clock -X PUT -d '{"seller": "grace", "seconds": 60}'
  curl %[1]v/lots/clock/bids -H 'Idempotency-Key: first' -d '{"bidder": "ada", "amount": 120}'
  curl %[1]v/lots
  curl %[1]v/lots/clock
  curl %[1]v/wallets/ada
  curl '%[1]v/watch?lot=clock&wallet=ada' -N -m 10
  curl %[1]v/payments
  curl %[1]v/audit

Repeat the bid: with that key it counts once. For load, run this program with -listen %[1]v -load 10s.
Kill this process whenever you like, and start it again. The audit balances whenever no money is on its way.
`

// front turns HTTP requests into requests to entities.
type front struct {
	addr string
	out  io.Writer
}

func (f *front) Start(ctx *vertigo.Context) error {
	listener, err := server.ListenHTTP(ctx, f.addr, routes())
	if err != nil {
		return err
	}
	fmt.Fprintf(f.out, welcome, listener.Addr())
	return nil
}

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", servePage("auction.html"))
	mux.Handle("GET /auction.css", servePage("auction.css"))
	mux.Handle("GET /auction.js", servePage("auction.js"))
	mux.HandleFunc("GET /watch", watch)
	mux.Handle("GET /lots", jsonHandler(listLots))
	mux.Handle("POST /wallets/{name}/deposits", command(deposit))
	mux.Handle("GET /wallets/{name}", query(wallets))
	mux.Handle("PUT /lots/{name}", command(openLot))
	mux.Handle("POST /lots/{name}/bids", command(placeBid))
	mux.Handle("GET /lots/{name}", query(lots))
	mux.Handle("GET /payments", report(statement))
	mux.Handle("GET /audit", report(audit))
	return http.MaxBytesHandler(mux, maxBody)
}

//go:embed page
var pageFiles embed.FS

func servePage(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.ServeFileFS(w, req, pageFiles, "page/"+name) // from memory, so it does not block
	}
}

// command gives the request's body to the entity that the path names. With an Idempotency-Key it is safe to repeat.
func command[S, Q, R any](method entity.Method[S, Q, R]) http.Handler {
	return jsonHandler(func(req *http.Request) (reply R, err error) {
		name := req.PathValue("name")
		body, err := readJSON[Q](req)
		if err := cmp.Or(err, checkName("the name in the path", name)); err != nil {
			return reply, err
		}
		var opts []eventbus.SendOption
		if keys := req.Header.Values("Idempotency-Key"); len(keys) > 0 {
			if len(keys) > 1 || keys[0] == "" || len(keys[0]) > 255 {
				return reply, refuse(http.StatusBadRequest, "give one Idempotency-Key, of 1 to 255 bytes")
			}
			opts = append(opts, entity.ID(keys[0]))
		}
		return method.Request(req.Context(), name, body, opts...)
	})
}

// query answers with the state of the entity that the path names.
func query[S any](kind entity.Kind[S]) http.Handler {
	return jsonHandler(func(req *http.Request) (state S, err error) {
		name := req.PathValue("name")
		if err := checkName("the name in the path", name); err != nil {
			return state, err
		}
		state, found, err := kind.Get(req.Context(), name)
		if err == nil && !found {
			err = refuse(http.StatusNotFound, "there is no such %s", kind.Name())
		}
		return state, err
	})
}

func report[R any](compile func(context.Context) (R, error)) http.Handler {
	return jsonHandler(func(req *http.Request) (R, error) { return compile(req.Context()) })
}
