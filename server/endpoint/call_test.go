package endpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/actor/workflow"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server/endpoint"
)

// serve puts fn behind the path "/" + name.
func serve[Q, R any](s *site, name string, fn func(Q) (R, error)) {
	address := eventbus.NewAddress[Q, R](name)
	s.Deploy(func(ctx *vertigo.Context) error {
		return testutil.Err(address.Handle(ctx, func(_ context.Context, body Q) (R, error) { return fn(body) }))
	})
	s.Handle("/"+name, endpoint.Address(s.ctx, address))
}

func echo[T any](body T) (T, error) { return body, nil }

func TestBodiesAreReadAsClientsSendThem(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		serve(s, "pay", echo[*payment])
		serve(s, "text", echo[string])
		serve(s, "any", echo[map[string]any])
		serve(s, "none", echo[struct{}])
		serve(s, "empty", echo[*emptypb.Empty])
		serve(s, "proto", echo[*durationpb.Duration])
		const json = "application/json"
		for _, c := range []struct{ path, contentType, body, want string }{
			{"/pay", json, `{"amount": 5}`, `{"amount":5}`},
			{"/pay", "", `{"amount": 5}`, `{"amount":5}`},
			{"/pay", `Application/JSON; charset="UTF-8"`, "\uFEFF {\"amount\": 5}\r\n", `{"amount":5}`},
			{"/pay", "application/vnd.pay+json; charset=ISO-8859-1", `{"amount": 5}`, `{"amount":5}`},
			{"/text", json, `"é \ud83d\ude00 \\ud83d"`, `"é 😀 \\ud83d"`},
			{"/any", json, `{"n": 1234567890123456789}`, `{"n":1234567890123456789}`},
			{"/none", "application/x-www-form-urlencoded", "", "{}"},
			{"/none", json, "null", "{}"},
			{"/empty", "", "", "{}"},
			{"/proto", json, `"1.500s"`, `"1.500s"`},
		} {
			got := s.post(c.path, c.body, "Content-Type", c.contentType)
			testutil.Equal(t, got.text, "200 "+c.want)
			testutil.Equal(t, got.header.Get("Content-Type"), json)
		}
		for _, c := range []struct {
			path, contentType, body string
			status                  int
			says                    string
		}{
			{"/pay", json, "", 400, "empty"},
			{"/pay", json, "null", 400, "null"},
			{"/pay", json, `{"amount": 5, "tip": 0}`, 400, "tip"},
			{"/pay", json, `{"amount": 5} {}`, 400, "after top-level value"},
			{"/pay", json, `{"amount": 5}}`, 400, "after top-level value"},
			{"/pay", json, `{"amount": 5`, 400, "unexpected end"},
			{"/pay", json, `{"amount": "5"}`, 400, `\"amount\" has a string where an integer is expected`},
			{"/none", json, `{"a": 1}`, 400, "unknown"},
			{"/empty", json, `{"a": 1}`, 400, "unknown"},
			{"/text", json, "\"\xff\"", 400, "UTF-8"},
			{"/text", json, `"\ud83d"`, 400, "Unicode"},
			{"/text", json, `"\`, 400, "cannot be read"},
			{"/text", json + "; charset=latin1", "\"\xe9\"", 415, "charset"},
			{"/pay", "text/plain", `{"amount": 5}`, 415, "text/plain"},
		} {
			s.post(c.path, c.body, "Content-Type", c.contentType).isProblem(t, c.status, c.says)
		}
		s.post("/pay", "\x1f\x8b", "Content-Encoding", "gzip").isProblem(t, 415, "gzip")
	})
}

func TestALargeBodyIsRefused(t *testing.T) {
	s := newSite(t)
	s.ctx = s.Bind(context.Background())
	serve(s, "text", echo[string])
	note := entity.NewMethod[string, string](wallets, "note")
	s.hostWallets(note.Handle(func(_ *entity.Turn[wallet], text string) (string, error) { return text + text, nil }))
	s.Handle("/notes/{key}", endpoint.Method(s.ctx, note))
	s.Handle("/runs/{key}", endpoint.Workflow(s.ctx, workflow.New[string, int]("long")))
	status := func(path string, size int) int {
		body := io.MultiReader(strings.NewReader(`"` + strings.Repeat("x", size-2) + `"`)) // of no declared length
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequest(http.MethodPost, path, body))
		return w.Code
	}
	testutil.Equal(t, status("/text", 1<<20), 200)
	testutil.Equal(t, status("/text", 1<<20+1), 413)
	testutil.Equal(t, status("/notes/a", 600<<10), 413)
	testutil.Equal(t, status("/runs/a", 600<<10), 413)
	testutil.Equal(t, status("/notes/a", 400<<10), 500) // it is the reply that is too large
}

func TestErrorsAreProblemsThatKeepTheirTextBack(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		cases := []struct {
			err    error
			status int
			says   string
		}{
			{&eventbus.Failure{Code: 409, Message: "sold"}, 409, `"detail":"sold","code":409`},
			{&eventbus.Failure{Code: 599, Message: "odd"}, 599, "odd"},
			{&eventbus.Failure{Code: 200, Message: "no"}, 422, `"detail":"no","code":200`},
			{&eventbus.Failure{Code: 600, Message: "no"}, 422, `"code":600`},
			{entity.ErrPurged, 500, "Internal Server Error"}, // these are about the handler's own calls
			{entity.ErrInvalid, 500, "Internal Server Error"},
			{entity.ErrIDReused, 500, "Internal Server Error"},
			{workflow.ErrNotFound, 500, "Internal Server Error"},
			{errors.Join(eventbus.ErrTimeout, eventbus.ErrFull), 503, "overloaded"},
			{eventbus.ErrGone, 503, "cut off"},
			{entity.ErrNotCommitted, 503, "could not be stored"},
			{eventbus.ErrTimeout, 504, "in time"},
			{context.Canceled, 500, "Internal Server Error"},
		}
		serve(s, "fail", func(i int) (int, error) { return 0, fmt.Errorf("secret %d: %w", i, cases[i].err) })
		for i, c := range cases {
			got := s.post("/fail", fmt.Sprint(i))
			got.isProblem(t, c.status, c.says)
			testutil.Equal(t, strings.Contains(got.text, "secret"), false)
			testutil.Equal(t, strings.Contains(s.Log(), fmt.Sprint("secret ", i)), c.status == 500)
		}
		serve(s, "garbled", func(struct{}) (string, error) { return "\xff", nil })
		s.post("/garbled", "").isProblem(t, 500)
		s.Handle("/nobody", endpoint.Address(s.ctx, greet))
		s.post("/nobody", `"Ada"`).isProblem(t, 503)
	})
}

func TestAnIdempotencyKeyIsTheID(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.Handle("/", routes(s.ctx))
		const path, key = "/wallets/ada/deposits", "Idempotency-Key"
		s.post(path, `{"amount":5}`).isProblem(t, 503)
		s.hostWallets()
		s.get("/wallets/ada").isProblem(t, 404, "no such wallet")
		testutil.Equal(t, s.post(path, `{"amount":5}`, key, "a").text, `200 {"balance":5}`)
		testutil.Equal(t, s.post(path, `{"amount":5}`, key, "b").text, `200 {"balance":10}`)
		testutil.Equal(t, s.post(path, `{ "amount": 5 }`, key, "a").text, `200 {"balance":5}`)
		testutil.Equal(t, testutil.Must(deposit.Request(s.Ctx, "ada", payment{5}, entity.ID("a"))), wallet{5})
		s.post("/wallets/bob/deposits", `{"amount":5}`, key, "a")
		testutil.OK(t, wallets.Purge(s.Ctx, "bob"))
		s.post("/wallets/bob/deposits", `{"amount":5}`, key, "a").isProblem(t, 410, "purged")
		s.post(path, `{"amount":6}`, key, "a").isProblem(t, 422)
		s.post(path, `{"amount":6}`, key, "").isProblem(t, 400)
		s.post(path, `{"amount":6}`, key, strings.Repeat("x", 513)).isProblem(t, 400)
		s.post(path, `{"amount":6}`, key, "c", key, "d").isProblem(t, 400)
		testutil.Equal(t, s.get("/wallets/ada").text, `200 {"balance":10}`)
	})
}

func TestKeysOfAnyBytesSurviveThePath(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		s.hostWallets()
		s.Handle("/", routes(s.ctx))
		s.Handle("POST /rest/{key...}", endpoint.Method(s.ctx, deposit))
		var everyByte []byte
		for b := range 256 {
			everyByte = append(everyByte, byte(b))
		}
		escape := func(key string) string { return strings.ReplaceAll(url.PathEscape(key), ".", "%2E") }
		for _, key := range []string{string(everyByte), "a/b", "a%2Fb", "a+b c", ".", "..", "//", strings.Repeat("é", 256)} {
			testutil.Equal(t, s.post("/wallets/"+escape(key)+"/deposits", `{"amount":1}`).text, `200 {"balance":1}`)
			testutil.Equal(t, testutil.Must(deposit.Request(s.Ctx, key, payment{1})), wallet{2})
		}
		testutil.Equal(t, s.post("/rest/%2F", `{"amount":1}`).text, `200 {"balance":1}`)
		testutil.Equal(t, testutil.Must(deposit.Request(s.Ctx, "/", payment{1})), wallet{2})
		s.post("/rest/", `{"amount":1}`).isProblem(t, 400, "512")
		s.post("/rest/"+strings.Repeat("x", 513), `{"amount":1}`).isProblem(t, 400, "512")
	})
}

func TestGETChangesNothing(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		bump := entity.NewMethod[struct{}, int](wallets, "bump")
		balance := entity.NewMethod[struct{}, int](wallets, "balance")
		s.hostWallets(
			bump.Handle(func(t *entity.Turn[wallet], _ struct{}) (int, error) {
				t.State.Balance++
				return t.State.Balance, nil
			}),
			balance.View(func(t *entity.Turn[wallet], _ struct{}) (int, error) { return t.State.Balance, nil }))
		serve(s, "none", echo[struct{}])
		s.Handle("/bump/{key}", endpoint.Method(s.ctx, bump))
		s.Handle("GET /mistake/{key}", endpoint.Method(s.ctx, bump))
		s.Handle("GET /balance/{key}", endpoint.Method(s.ctx, balance))
		s.Handle("GET /declared", endpoint.Address(s.ctx, eventbus.NewAddress[struct{}, struct{}]("none")))
		for _, path := range []string{"/bump/a", "/mistake/a", "/none"} {
			got := s.get(path)
			got.isProblem(t, 405)
			testutil.Equal(t, got.header.Get("Allow"), "POST, PUT, PATCH, DELETE")
			testutil.Equal(t, s.do(http.MethodHead, path, "").text, "405 ")
		}
		s.do(http.MethodOptions, "/bump/a", "").isProblem(t, 405)
		testutil.Equal(t, s.post("/bump/a", "").text, "200 1")
		testutil.Equal(t, s.get("/balance/a").text, "200 1")
		testutil.Equal(t, s.get("/declared").text, "200 {}")
	})
}

func TestARequestsCancellationAndTraceReachTheCall(t *testing.T) {
	eachServer(t, func(t *testing.T, s *site) {
		const traceID = "0af7651916cd43dd8448eb211c80319c"
		traces := make(chan string, 1)
		eventbus.From(s.Ctx).InterceptOutbound(func(ctx context.Context, _ *eventbus.Delivery) error {
			traces <- trace.SpanContextFromContext(ctx).TraceID().String()
			return nil
		})
		arrived, returned := make(chan struct{}), make(chan struct{})
		s.Deploy(func(ctx *vertigo.Context) error {
			return testutil.Err(greet.Consume(ctx, func(m eventbus.Message[string, string]) { close(arrived) }))
		})
		handler := endpoint.Address(s.ctx, greet)
		s.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
			recorder := httptest.NewRecorder()
			handler.ServeHTTP(recorder, r)
			testutil.Equal(t, recorder.Code, 503) // a timeout would be 504
			close(returned)
		})
		ctx, cancel := context.WithCancel(context.Background())
		go func() {
			<-arrived
			cancel()
		}()
		req := testutil.Must(http.NewRequestWithContext(ctx, http.MethodPost, s.url, strings.NewReader(`"Ada"`)))
		req.Header.Set("Traceparent", "00-"+traceID+"-b7ad6b7169203331-01")
		testutil.Is(t, testutil.Err(s.client.Do(req)), context.Canceled) //nolint:bodyclose // there is none
		<-returned
		testutil.Equal(t, <-traces, traceID)
		testutil.Equal(t, strings.Contains(s.Log(), "a request failed"), false)
	})
}

func TestAContextOfNoRuntimeIsRefusedAtOnce(t *testing.T) {
	testutil.Panics(t, func() { endpoint.Address(context.Background(), greet) })
}
