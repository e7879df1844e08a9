package main

import (
	"context"
	"embed"
	"log/slog"
	"net/http"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/server"
)

// price is a lot as the page shows it.
type price struct {
	Lot      string    `json:"lot"`
	Bids     int       `json:"bids"` // by which the page knows the later of two
	Leading  bid       `json:"leading"`
	Deadline time.Time `json:"deadline"`
	Closed   bool      `json:"closed"`
}

func priceOf(name string, l *lot) price {
	return price{name, len(l.Bids), l.leading(), l.Deadline, l.Closed}
}

var prices = eventbus.NewTopic[price]("prices")

// announce publishes the lot's price once the turn has committed, so nobody sees a bid that a crash then undoes.
func announce(t *entity.Turn[lot]) {
	p := priceOf(t.Key, t.State)
	t.AfterCommit(func(ctx context.Context) {
		_ = prices.Publish(ctx, p) // what cannot be delivered is a dead letter, and the lot's next price replaces it
	})
}

func streamPrices(w http.ResponseWriter, req *http.Request) {
	if err := server.Events(w, req, prices); err != nil {
		slog.Warn("a stream of prices has ended", "error", err)
	}
}

// maxListed bounds the lots that a page looks at as it opens. It learns of the others when they move.
const maxListed = 1000

func openPrices(ctx context.Context) ([]price, error) {
	open, seen := []price{}, 0
	for name, err := range lots.Keys(ctx) {
		seen++
		if err != nil || seen > maxListed {
			return open, err
		}
		l, err := getLot.Request(ctx, name, none{})
		if err != nil {
			return nil, err
		}
		if !l.Closed {
			open = append(open, priceOf(name, &l))
		}
	}
	return open, nil
}

//go:embed page
var page embed.FS

func servePage(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; img-src data:; frame-ancestors 'none'")
		http.ServeFileFS(w, req, page, "page/"+name) // from memory, so it does not block
	}
}
