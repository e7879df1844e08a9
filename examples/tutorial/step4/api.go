package main

import (
	"errors"
	"net/http"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
)

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /books/{title}", func(w http.ResponseWriter, r *http.Request) {
		b, err := look.Request(r.Context(), r.PathValue("title"), struct{}{})
		answer(w, b, err)
	})
	mux.HandleFunc("POST /books/{title}", func(w http.ResponseWriter, r *http.Request) {
		period, err := time.ParseDuration(r.FormValue("for"))
		if err != nil || period <= 0 {
			http.Error(w, "say for how long, as in for=1h", http.StatusBadRequest)
			return
		}
		var opts []eventbus.SendOption
		if id := r.Header.Get("Idempotency-Key"); id != "" {
			opts = append(opts, entity.ID(id))
		}
		b, err := borrow.Request(r.Context(), r.PathValue("title"), loan{Reader: r.FormValue("reader"), For: period}, opts...)
		if errors.Is(err, entity.ErrIDReused) {
			err = &eventbus.Failure{Code: 422, Message: "that Idempotency-Key was used for another loan"}
		}
		answer(w, b, err)
	})
	return mux
}
