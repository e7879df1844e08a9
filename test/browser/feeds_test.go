package browser

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

var (
	parcels = entity.NewKind[string]("parcel")
	route   = entity.NewMethod[string, string](parcels, "route")
)

// startParcels returns a runtime that hosts them.
func startParcels(kept store.Store, options ...entity.Option) *vertigo.Runtime {
	rt := testutil.Must(vertigo.New(vertigo.WithStore(kept), vertigo.WithLogger(slog.New(slog.DiscardHandler))))
	testutil.Must(deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		return parcels.Host(ctx, append(options, route.Handle(func(t *entity.Turn[string], depot string) (string, error) {
			*t.State = depot
			return depot, nil
		}))...)
	}))
	return rt
}

// TestTheLivePageListsFeedsAndIndexes serves the page of a kind whose feeds are in trouble. The script drops one.
func TestTheLivePageListsFeedsAndIndexes(t *testing.T) {
	needBrowser(t)
	kept := store.Memory()
	feed := func(name string, problem error) entity.Option {
		return entity.Feed(name, func(context.Context, []entity.Change[string]) error { return problem })
	}
	synctest.Test(t, func(t *testing.T) { // whose clock is years behind, so that this feed has been abandoned since
		rt := startParcels(kept, feed("warehouse", nil))
		testutil.Must(route.Request(rt.Context(), "old", "lost"))
		synctest.Wait()
		testutil.OK(t, rt.Close(t.Context()))
	})

	byDepot := entity.NewIndex(parcels, markup, func(depot string) (string, int64) { return depot, 0 })
	rt := startParcels(kept, byDepot.Maintain(),
		entity.Schema(1, func(int, []byte) (string, error) { return "", errors.New("no such depot") }),
		feed("search", errors.New("the catalogue is full")), feed(markup, errors.New(markup)),
		feed(strings.Repeat("0123456789", 10), errors.New(strings.Repeat("x", 500))))
	defer func() { testutil.OK(t, rt.Close(t.Context())) }()
	ctx := rt.Context()
	testutil.Must(route.Request(ctx, "new", "depot 4111"))

	mux := http.NewServeMux()
	mux.Handle("/debug/vertigo/", testutil.Must(inspect.Handler(ctx)))
	mux.HandleFunc("POST /drop", func(http.ResponseWriter, *http.Request) {
		if err := parcels.DropFeed(ctx, "warehouse"); err != nil {
			t.Error(err)
		}
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	runScript(t, "feeds.mjs", server.URL)
}
