package main

import "net/http"

func routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /books/{title}", func(w http.ResponseWriter, r *http.Request) {
		b, err := borrow.Request(r.Context(), loan{Title: r.PathValue("title"), Reader: r.FormValue("reader")})
		answer(w, b, err)
	})
	return mux
}
