package endpoint_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/testutil"
	"github.com/vertigo/vertigo/server"
	"github.com/vertigo/vertigo/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// site is a mux on a server, in a runtime that has a store.
type site struct {
	*testutil.Runtime
	*http.ServeMux
	t      *testing.T
	ctx    context.Context // for handlers
	url    string
	client *http.Client
	stop   func() error // the server, gracefully
}

// eachServer runs a test on net/http's server and on ours, whose grace is too long to be waited out.
func eachServer(t *testing.T, test func(*testing.T, *site)) {
	t.Run("net/http", func(t *testing.T) {
		s := newSite(t)
		plain := httptest.NewServer(s)
		t.Cleanup(plain.Close)
		s.ctx, s.url = s.Bind(context.Background()), plain.URL
		s.stop = func() error { return plain.Config.Shutdown(testutil.Within(t, context.Background(), 20*time.Second)) }
		test(t, s)
	})
	t.Run("ours", func(t *testing.T) {
		s := newSite(t)
		ctx, d := s.Instance(deploy.Serial())
		listener := testutil.Must(server.ListenHTTP(ctx, "127.0.0.1:0", s, server.Grace(time.Hour)))
		s.ctx, s.url = ctx, "http://"+listener.Addr().String()
		s.stop = func() error { return d.Undeploy(testutil.Within(t, context.Background(), 20*time.Second)) }
		test(t, s)
	})
}

func newSite(t *testing.T) *site {
	r := testutil.New(t, vertigo.WithStore(store.Memory()))
	t.Cleanup(func() { testutil.OK(t, r.Close(context.Background())) })
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	return &site{Runtime: r, ServeMux: http.NewServeMux(), t: t, client: client}
}

func (s *site) hostWallets(opts ...entity.Option) *deploy.Deployment {
	return s.Deploy(func(ctx *vertigo.Context) error { return wallets.Host(ctx, append(opts, deposit.Handle(addMoney))...) })
}

// open takes headers as names and values. The response is closed with the test.
func (s *site) open(method, path, body string, headers ...string) *http.Response {
	req := testutil.Must(http.NewRequest(method, s.url+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	resp, err := s.client.Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

type answer struct {
	header http.Header
	text   string // the status and the body
}

func (s *site) do(method, path, body string, headers ...string) answer {
	resp := s.open(method, path, body, headers...)
	defer func() { _ = resp.Body.Close() }()
	text := strings.TrimSpace(string(testutil.Must(io.ReadAll(resp.Body))))
	return answer{resp.Header, fmt.Sprint(resp.StatusCode, " ", text)}
}

func (s *site) post(path, body string, headers ...string) answer {
	return s.do(http.MethodPost, path, body, headers...)
}

func (s *site) get(path string, headers ...string) answer {
	return s.do(http.MethodGet, path, "", headers...)
}

func (a answer) isProblem(t *testing.T, status int, parts ...string) {
	t.Helper()
	testutil.Has(t, a.text, append(parts, fmt.Sprint(status, " {"), fmt.Sprint(`"status":`, status))...)
	testutil.Equal(t, a.header.Get("Content-Type"), "application/problem+json")
	testutil.Equal(t, a.header.Get("Retry-After") != "", status == http.StatusServiceUnavailable)
}
