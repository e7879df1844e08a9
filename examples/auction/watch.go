package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
)

// event is an entity's state on its way to a page, or the error that ended its watch.
type event struct {
	kind string
	data any
	err  error
}

// watch streams ?wallet=ada&lot=clock&lot=vase as server-sent events: each state as it is now, and then as it changes.
// endpoint.Watch does that for one entity, but a page shows many, and a browser opens only six connections to a site.
func watch(w http.ResponseWriter, req *http.Request) {
	walletNames, lotNames := req.URL.Query()["wallet"], req.URL.Query()["lot"]
	if len(walletNames) > 1 || len(lotNames) > pageSize {
		http.Error(w, fmt.Sprintf("a stream may watch one wallet and %d lots", pageSize), http.StatusBadRequest)
		return
	}
	if err := checkName("a name", slices.Concat(walletNames, lotNames)...); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}

	ctx, cancel := context.WithCancel(req.Context())
	defer cancel()
	events := make(chan event) // no buffer: while a slow reader holds a watch up, that skips to the latest state
	go forward(ctx, events, openings, "all", func(n int) any { return n })
	for _, name := range walletNames {
		go forward(ctx, events, wallets, name, func(w wallet) any { return w })
	}
	for _, name := range lotNames {
		go forward(ctx, events, lots, name, func(l lot) any { return priceOf(name, l) })
	}

	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	for {
		e, _, err := future.Recv(ctx, events) // other requests are served meanwhile
		if err == nil {
			err = e.writeTo(w)
		}
		if err != nil {
			return // a page that is still there connects again
		}
	}
}

func forward[S any](ctx context.Context, events chan<- event, kind entity.Kind[S], key string, show func(S) any) {
	for state, err := range kind.Watch(ctx, key) {
		if err != nil && ctx.Err() == nil {
			slog.Warn("a watch has failed", "kind", kind.Name(), "key", key, "error", err)
		}
		select {
		case events <- event{kind.Name(), show(state), err}:
		case <-ctx.Done():
			return
		}
	}
}

func (e event) writeTo(w http.ResponseWriter) error {
	if e.err != nil {
		return e.err
	}
	data, err := json.Marshal(e.data)
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", e.kind, data) // Flush reports a client that has gone
	return http.NewResponseController(w).Flush()
}
