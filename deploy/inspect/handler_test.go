package inspect_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func ask(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func TestTheHandlerOnlyReadsAndNamesStayText(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		const name = `<img src=x onerror="alert(1)">`
		testutil.Must(eventbus.NewTopic[int](name).Consume(r.Ctx, func(eventbus.Event[int]) {}))
		h := testutil.Must(inspect.Handler(r.Ctx))
		testutil.Equal(t, ask(h, http.MethodPost, "/").Code, http.StatusMethodNotAllowed)

		page := ask(h, http.MethodGet, "/")
		testutil.Has(t, page.Header().Get("Content-Security-Policy"), "default-src 'none'", "script-src 'sha256-")
		testutil.Has(t, page.Body.String(), "Who sends to whom", "function refresh")
		testutil.Equal(t, strings.Contains(page.Body.String(), "innerHTML"), false)

		var s inspect.Snapshot
		data := ask(h, http.MethodGet, "/any/path/snapshot.json")
		testutil.Equal(t, strings.Contains(data.Body.String(), "<img"), false)
		testutil.OK(t, json.Unmarshal(data.Body.Bytes(), &s))
		testutil.Equal(t, s.Addresses[0].Name, name)
	})
}

func get(t *testing.T, url, host string) (int, string) {
	req := testutil.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
	req.Host, req.Close = host, true
	response, err := http.DefaultClient.Do(req)
	testutil.OK(t, err)
	defer func() { testutil.OK(t, response.Body.Close()) }()
	return response.StatusCode, string(testutil.Must(io.ReadAll(response.Body)))
}

func TestListenAnswersOnLoopbackWhileEveryLoopIsBlocked(t *testing.T) {
	r := testutil.New(t, vertigo.WithEventLoops(2))
	addr := testutil.Must(inspect.Listen(r.Ctx, ":0"))
	testutil.Equal(t, addr.(*net.TCPAddr).IP.IsLoopback(), true)
	testutil.Says(t, testutil.Err(inspect.Listen(r.Ctx, "8081")), `"8081"`, `":port"`)

	var blocked, free sync.WaitGroup
	blocked.Add(2)
	free.Add(1)
	r.Deploy(func(ctx *vertigo.Context) error {
		return ctx.Post(func() {
			blocked.Done()
			free.Wait()
		})
	}, deploy.Instances(2))
	blocked.Wait()
	for _, path := range []string{"/snapshot.json", "/?overview"} {
		status, body := get(t, fmt.Sprint("http://", addr, path), "localhost")
		testutil.Equal(t, status, http.StatusOK)
		testutil.Has(t, body, "WhileEveryLoopIsBlocked")
	}
	status, _ := get(t, fmt.Sprint("http://", addr), "rebound.example")
	testutil.Equal(t, status, http.StatusForbidden)

	free.Done()
	testutil.OK(t, r.Close(t.Context()))
	testutil.Is(t, testutil.Err(inspect.Listen(r.Ctx, addr.String())), vertigo.ErrClosed) // and not that the port is taken
}
