package main

import (
	"context"
	"net/http"

	"github.com/vertigo/vertigo/server/endpoint"
)

func routes(ctx context.Context) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /loans", endpoint.Address(ctx, borrow))
	return mux
}
