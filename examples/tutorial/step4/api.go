package main

import (
	"context"
	"net/http"

	"github.com/vertigo/vertigo/server/endpoint"
)

func routes(ctx context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /books/{key}", endpoint.Method(ctx, borrow))
	mux.Handle("GET /books/{key}", endpoint.Get(ctx, books))
	return mux
}
