package browser

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/store"
)

const markup = `<img src=x onerror="alert(1)">`

var fulfil = workflow.New[string, string]("fulfil")

// TestTheLivePageListsRuns serves the page of a workflow whose runs are parked or failing, until the script mends them.
func TestTheLivePageListsRuns(t *testing.T) {
	needBrowser(t)
	rt := testutil.Must(vertigo.New(vertigo.WithStore(store.Memory()), vertigo.WithLogger(slog.New(slog.DiscardHandler))))
	defer func() { testutil.OK(t, rt.Close(t.Context())) }()
	ctx := rt.Context()
	var isMended atomic.Bool
	testutil.Must(deploy.Func(ctx, func(ctx *vertigo.Context) error {
		return fulfil.Host(ctx, func(r *workflow.Run, card string) (string, error) {
			_, _ = workflow.Step(r, "reserve", func(context.Context, string) (string, error) { return card, nil })
			step, problem := "charge", "the bank does not answer"
			if r.Key == markup {
				step, problem = markup, markup
			}
			return workflow.Step(r, step, func(context.Context, string) (string, error) {
				switch {
				case isMended.Load():
					return card, nil
				case r.Key == "order-0":
					panic("the order has no price")
				}
				return "", errors.New(problem)
			})
		})
	}))
	var keys []string
	for i := range 12 {
		keys = append(keys, fmt.Sprint("order-", i))
	}
	keys = append(keys, markup, strings.Repeat("0123456789abcdef", 8)+"\xff")
	for _, key := range keys {
		testutil.OK(t, fulfil.Start(ctx, key, "card 4111"))
	}

	mux := http.NewServeMux()
	mux.Handle("/debug/vertigo/", testutil.Must(inspect.Handler(ctx)))
	mux.HandleFunc("POST /mend", func(http.ResponseWriter, *http.Request) {
		isMended.Store(true)
		for _, key := range keys {
			_ = fulfil.Retry(ctx, key) // it may have ended by itself
		}
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	runScript(t, "runs.mjs", server.URL)
}
