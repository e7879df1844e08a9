package endpoint_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server/endpoint"
)

func TestARunIsStartedAndShown(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.Handle("/api/", http.StripPrefix("/api", routes(s.ctx)))
		const path = "/api/checkouts/a%2Fb"
		s.get(path).isProblem(t, 404)
		s.do(http.MethodDelete, path, "").isProblem(t, 405)
		s.post(path, `{"sum":1}`).isProblem(t, 400)
		s.post("/api/checkouts/"+strings.Repeat("x", 513), `{}`).isProblem(t, 400)
		s.Deploy(func(ctx *vertigo.Context) error {
			return checkout.Host(ctx, func(r *workflow.Run, p payment) (int, error) {
				switch p.Amount {
				case 1:
					return 0, &eventbus.Failure{Code: 402, Message: "declined"}
				case 2:
					return 0, errors.New("secret")
				case 3:
					return 0, r.Sleep("long", time.Hour)
				}
				return 2 * p.Amount, nil
			})
		})
		for range 2 {
			started := s.post(path, `{"amount":21}`)
			testutil.Equal(t, started.text, "202 {}")
			testutil.Equal(t, started.header.Get("Location"), path)
		}
		s.post(path, `{"amount":22}`).isProblem(t, 422)
		testutil.Equal(t, testutil.Must(checkout.Await(s.Ctx, "a/b")), 42)
		testutil.Has(t, s.get(path).text, `200 {"state":"succeeded","started":"`, `"ended":"`, `"result":42}`)

		for _, key := range []string{"1", "2", "3"} {
			testutil.Equal(t, s.post("/api/checkouts/"+key, `{"amount":`+key+`}`).text, "202 {}")
		}
		testutil.Has(t, s.get("/api/checkouts/3").text, `200 {"state":"running"`)
		testutil.OK(t, checkout.Cancel(s.Ctx, "3", "secret"))
		for key, want := range map[string][]string{
			"1": {`200 {"state":"failed"`, `"status":402,"detail":"declined"`},
			"2": {`200 {"state":"failed"`, `"status":500}`},
			"3": {`200 {"state":"cancelled"`, `"status":409`},
		} {
			testutil.Equal(t, testutil.Err(checkout.Await(s.Ctx, key)) != nil, true)
			text := s.get("/api/checkouts/" + key).text
			testutil.Has(t, text, want...)
			testutil.Equal(t, strings.Contains(text, "secret") || strings.Contains(text, "result"), false)
		}
	})
}

func TestTheErrorsThatKeepTheirIdentityHaveAStatusAndOthersAreLogged(t *testing.T) {
	s := newSite(t)
	handler := routes(s.Bind(context.Background()))
	causes := map[int]error{
		404: workflow.ErrNotFound, 409: workflow.ErrCancelled, 422: entity.ErrIDReused, 500: errors.New("disk on fire"),
	}
	s.Deploy(func(ctx *vertigo.Context) error {
		return checkout.Host(ctx, func(r *workflow.Run, p payment) (int, error) {
			_, timeout := approved.Wait(r, 0)
			return 0, fmt.Errorf("secret: %w", cmp.Or(causes[p.Amount], timeout))
		})
	})
	for _, status := range []int{404, 409, 422, 500, 504} {
		key := strconv.Itoa(status)
		testutil.OK(t, checkout.Start(s.Ctx, key, payment{status}))
		testutil.Says(t, testutil.Err(checkout.Await(s.Ctx, key)), "secret")
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/checkouts/"+key, nil))
		text := w.Body.String()
		testutil.Has(t, text, `"state":"failed"`, `"status":`+key)
		testutil.Equal(t, strings.Contains(text, `"detail"`), status != 500)
		testutil.Equal(t, strings.Contains(text, "secret"), false)
	}
	testutil.Has(t, s.Log(), "disk on fire")
}

func TestASignalIsSentOnce(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.Handle("/checkouts/", routes(s.ctx))
		s.Handle("/any/{key}", endpoint.Signal(s.ctx, approved))
		s.Deploy(func(ctx *vertigo.Context) error {
			return checkout.Host(ctx, func(r *workflow.Run, _ payment) (noes int, _ error) {
				for ; ; noes++ {
					yes, err := approved.Wait(r, time.Hour)
					if yes || err != nil {
						return noes, err
					}
				}
			})
		})
		const path, id = "/checkouts/a/approval", "Idempotency-Key"
		s.post(path, "true").isProblem(t, 404)
		testutil.OK(t, checkout.Start(s.Ctx, "a", payment{}))
		s.get("/any/a").isProblem(t, 405)
		s.post(path, `"yes"`).isProblem(t, 400, "the body has a string where true or false is expected")
		s.post(path, "true", id, strings.Repeat("x", 513)).isProblem(t, 400)
		for _, key := range []string{"one", `"one"`, "two"} {
			testutil.Equal(t, s.post(path, "false", id, key).text, "202 {}")
		}
		s.post(path, "true", id, "one").isProblem(t, 422)
		testutil.Equal(t, s.post(path, "true", id, "last").text, "202 {}")
		testutil.Equal(t, testutil.Must(checkout.Await(s.Ctx, "a")), 2)
		testutil.Equal(t, s.post(path, "true", id, "last").text, "202 {}")
		s.post(path, "true").isProblem(t, 404, "ended")
	})
}
