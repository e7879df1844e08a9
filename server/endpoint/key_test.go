package endpoint_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server/endpoint"
)

func TestAnIdempotencyKeyIsTheSameInQuotes(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.hostWallets()
		s.Handle("POST /{key}", endpoint.Method(s.ctx, deposit))
		for i, spellings := range [][]string{
			{`a`, `"a"`, `"a";v=1`}, {`"b \"c\" \\"`, `b "c" \`}, {`"a`}, {`"a"b`}, {`"\a"`}, {`"\"a\""`},
		} {
			for _, id := range spellings {
				testutil.Equal(t, s.post("/ada", `{"amount":1}`, "Idempotency-Key", id).text, fmt.Sprintf(`200 {"balance":%d}`, i+1))
			}
		}
		s.post("/ada", `{"amount":1}`, "Idempotency-Key", `""`).isProblem(t, 400)
	})
}

func TestARouteWithNoKeyIsTheServersFault(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.hostWallets()
		for route, handler := range map[string]http.Handler{
			"POST /method": endpoint.Method(s.ctx, deposit),
			"GET /get":     endpoint.Get(s.ctx, wallets),
			"GET /watch":   endpoint.Watch(s.ctx, wallets),
			"POST /start":  endpoint.Workflow(s.ctx, checkout),
			"GET /run":     endpoint.Workflow(s.ctx, checkout),
		} {
			s.Handle(route+"/{id}", handler)
			method, path, _ := strings.Cut(route, " ")
			s.do(method, path+"/a", `{"amount":1}`).isProblem(t, 500)
			testutil.Has(t, s.Log(), route+`/{id}\" has no wildcard {key}`)
		}
	})
}

func TestAZeroValueIsTheServersFault(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.Handle("/address", endpoint.Address(s.ctx, eventbus.Address[int, int]{}))
		s.Handle("/method/{key}", endpoint.Method(s.ctx, entity.Method[int, int, int]{}))
		s.Handle("/get/{key}", endpoint.Get(s.ctx, entity.Kind[int]{}))
		s.Handle("/watch/{key}", endpoint.Watch(s.ctx, entity.Kind[int]{}))
		s.Handle("/run/{key}", endpoint.Workflow(s.ctx, workflow.Workflow[int, int]{}))
		for _, path := range []string{"/address", "/method/a", "/run/a"} {
			s.post(path, "1").isProblem(t, 500)
		}
		for _, path := range []string{"/get/a", "/watch/a", "/run/a"} {
			s.get(path).isProblem(t, 500)
		}
		testutil.Equal(t, strings.Count(s.Log(), "a request failed"), 6)
		testutil.Equal(t, strings.Contains(s.Log(), "wildcard"), false)
	})
}
