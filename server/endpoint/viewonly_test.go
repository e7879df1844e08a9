package endpoint_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/internal/testing/testbroker"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server/endpoint"
)

func TestGETChangesNothingThroughANodeThatHostsNothing(t *testing.T) {
	broker := testbroker.Start(t)
	node := func() *testutil.Runtime {
		r := testutil.New(t, vertigo.WithCluster(testutil.Must(cluster.Connect(broker.URL()))))
		t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })
		return r
	}
	host := node()
	front := node()
	for _, kind := range []entity.Kind[int]{entity.NewKind[int]("counter"), entity.NewVolatileKind[int]("tally")} {
		bump := entity.NewMethod[struct{}, int](kind, "bump")
		count := entity.NewMethod[struct{}, int](kind, "count")
		host.Deploy(func(ctx *vertigo.Context) error {
			return kind.Host(ctx,
				bump.Handle(func(turn *entity.Turn[int], _ struct{}) (int, error) {
					*turn.State++
					return *turn.State, nil
				}),
				count.View(func(turn *entity.Turn[int], _ struct{}) (int, error) { return *turn.State, nil }))
		})
		mux := http.NewServeMux()
		mux.Handle("GET /bump/{key}", endpoint.Method(front.Ctx, bump))
		mux.Handle("POST /bump/{key}", endpoint.Method(front.Ctx, bump))
		mux.Handle("GET /count/{key}", endpoint.Method(front.Ctx, count))
		do := func(method, path string) *httptest.ResponseRecorder {
			w := httptest.NewRecorder()
			mux.ServeHTTP(w, httptest.NewRequest(method, path, nil))
			return w
		}

		testutil.Equal(t, do(http.MethodPost, "/bump/a").Code, http.StatusOK)
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			refused := do(method, "/bump/a")
			testutil.Equal(t, refused.Code, http.StatusMethodNotAllowed)
			testutil.Equal(t, refused.Header().Get("Allow"), "POST, PUT, PATCH, DELETE")
		}
		testutil.Equal(t, strings.TrimSpace(do(http.MethodGet, "/count/a").Body.String()), "1")
	}
}
