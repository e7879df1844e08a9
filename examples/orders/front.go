package main

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/server"
)

// front takes orders over HTTP:
//
//	curl -d '{"item": "tea", "quantity": 2}' localhost:8080/orders
type front struct {
	addr string
}

func (f *front) Start(ctx *vertigo.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders", placeOrder)
	listener, err := server.ListenHTTP(ctx, f.addr, mux, server.MaxBodySize(4096))
	if err != nil {
		return err
	}
	ctx.Logger().Info("taking orders", "url", fmt.Sprintf("http://%v/orders", listener.Addr()))
	return nil
}

func placeOrder(w http.ResponseWriter, req *http.Request) {
	var o order
	if err := json.NewDecoder(req.Body).Decode(&o); err != nil {
		http.Error(w, "the order is not valid JSON: "+err.Error(), http.StatusBadRequest)
		return
	} else if o.Item == "" || o.Quantity < 1 {
		http.Error(w, `an order needs an "item" and a "quantity" of at least 1`, http.StatusBadRequest)
		return
	}
	r, err := place.Request(req.Context(), o)
	if err != nil {
		vertigo.Current().Logger().Warn("an order got no receipt", "error", err)
		http.Error(w, "the shop could not answer", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if !r.Confirmed {
		w.WriteHeader(http.StatusConflict)
	}
	_ = json.NewEncoder(w).Encode(r) // the order stands, and is in the audit, even if its customer has gone
}
