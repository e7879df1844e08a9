package admin_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/vertigo/vertigo/deploy/admin"
	"github.com/vertigo/vertigo/internal/livepage"
	"github.com/vertigo/vertigo/internal/testing/short"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func reads(verb, kind, key string) admin.Action {
	return admin.Action{Verb: verb, Kind: kind, Key: key}
}

func writes(verb, kind, key string) admin.Action {
	return admin.Action{Write: true, Verb: verb, Kind: kind, Key: key}
}

var actions = map[string]admin.Action{
	"GET /":                               reads("page", "", ""),
	"GET /?overview=":                     reads("page", "", ""),
	"GET /snapshot.json":                  reads("page", "", ""),
	"GET /readyz":                         reads("page", "", ""),
	"GET /livez":                          reads("page", "", ""),
	"GET /kinds":                          reads("list", "", ""),
	"GET /kinds/wallet":                   reads("list", "wallet", ""),
	"GET /kinds/wallet/a":                 reads("read", "wallet", "a"),
	"HEAD /kinds/wallet/a":                reads("read", "wallet", "a"),
	"GET /kinds/wallet/a?key=b":           reads("read", "wallet", "a"),
	"GET /kinds/-/-?kind=wallet&key=..":   reads("read", "wallet", ".."),
	"PUT /kinds/wallet/a":                 writes("replace", "wallet", "a"),
	"DELETE /kinds/wallet/a":              writes("purge", "wallet", "a"),
	"GET /kinds/wallet/a/reminders":       reads("read", "wallet", "a"),
	"GET /kinds/wallet/a/inbox":           reads("read", "wallet", "a"),
	"GET /kinds/wallet/a/stuck":           reads("read", "wallet", "a"),
	"POST /kinds/wallet/a/stuck/00/retry": writes("retry", "wallet", "a"),
	"POST /kinds/wallet/a/stuck/00/drop":  writes("drop", "wallet", "a"),
	"GET /stuck/wallet":                   reads("read", "wallet", ""),
	"POST /stuck/wallet/retry?key=a":      writes("retry", "wallet", "a"),
	"POST /stuck/wallet/drop?all=true":    writes("drop", "wallet", ""),
	"GET /feeds/wallet":                   reads("list", "wallet", ""),
	"DELETE /feeds/wallet/copy":           writes("drop-feed", "wallet", ""),
	"GET /workflows":                      reads("list", "", ""),
	"GET /workflows/ship":                 reads("list", "workflow/ship", ""),
	"GET /workflows/ship/a":               reads("read", "workflow/ship", "a"),
	"GET /workflows/ship/a/steps":         reads("read", "workflow/ship", "a"),
	"POST /workflows/ship/a/retry":        writes("retry", "workflow/ship", "a"),
	"POST /workflows/ship/a/cancel":       writes("cancel", "workflow/ship", "a"),
	"DELETE /workflows/ship/a":            writes("purge", "workflow/ship", "a"),
	"GET /backup":                         reads("backup", "", ""),
	"GET /nothing":                        reads("unknown", "", ""),
	"POST /kinds":                         writes("unknown", "", ""),
}

func TestAuthorizeIsNeeded(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		testutil.Says(t, testutil.Err(admin.Handler(f.Ctx, nil)), "authorize is nil")
		if _, err := admin.Handler(context.Background(), allow); err == nil {
			t.Error("a context of no runtime was taken")
		}
	})
}

func TestARefusalServesAndChangesNothing(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		testutil.Must(deposit.Request(f.Ctx, "a", 5))
		testutil.OK(t, charge.Send(f.Ctx, "a", "x"))
		settle()
		before := f.expect(200, "GET /kinds/wallet/a", "")
		var asked []admin.Action
		refusing := testutil.Must(admin.Handler(f.Ctx, func(_ *http.Request, a admin.Action) error {
			asked = append(asked, a)
			return errors.New("a private reason")
		}))
		for request, want := range actions {
			asked = nil
			w := send(refusing, request, `{"balance":1}`, "If-Match", before.Header().Get("ETag"))
			testutil.Equal(t, w.Code, 403)
			testutil.Equal(t, w.Body.String(), `{"type":"about:blank","title":"Forbidden","status":403,"detail":"the request is not authorized"}`+"\n")
			testutil.Are(t, asked, want)
		}
		testutil.Equal(t, f.expect(200, "GET /kinds/wallet/a", "").Body.String(), before.Body.String())
		testutil.Has(t, f.Log(), `failed" verb=purge kind=wallet key=a`, `refusal="a private reason" status=403`)
	})
}

func TestAnotherSiteGetsOnlyThePage(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		testutil.Must(deposit.Request(f.Ctx, "a", 5))
		for request, action := range actions {
			for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "https://other.example"}} {
				if action.Verb != "page" {
					testutil.Has(t, f.expect(403, request, "", header...).Body.String(), "another site")
				}
			}
		}
		testutil.Equal(t, f.balance("a"), 5)
		f.expect(200, "GET /", "", "Sec-Fetch-Site", "cross-site")
		f.expect(200, "GET /kinds", "", "Origin", "http://example.com")
		f.expect(200, "DELETE /kinds/wallet/a", "", "Sec-Fetch-Site", "same-origin")
	})
}

func TestAnyMountPoint(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		testutil.Must(deposit.Request(f.Ctx, "kinds/x", 5))
		mux := http.NewServeMux()
		mux.Handle("/", f.handler)
		mux.Handle("/ops/admin/", f.handler)
		mux.Handle("/bare", f.handler)
		mux.Handle("GET /workflows/readyz/", f.handler)
		mux.Handle("/tenants/{tenant}/{rest...}", f.handler)
		mux.Handle("/backup/", http.StripPrefix("/backup", f.handler))
		mux.Handle("/feeds/", http.StripPrefix("/feeds/", f.handler))
		for root, h := range map[string]http.Handler{
			"/": mux, "/ops/admin/": mux, "/workflows/readyz/": mux, "/tenants/kinds/": mux, "/backup/": mux, "/feeds/": mux,
			"/another/router/": f.handler,
		} {
			testutil.Has(t, send(h, "GET "+root, "").Body.String(), "<!doctype html>")
			testutil.Has(t, send(h, "GET "+root+"?overview=", "").Body.String(), `"verticles"`)
			testutil.Equal(t, send(h, "GET "+root+"livez", "").Code, 200)
			testutil.Equal(t, send(h, "GET "+root+"kinds", "").Body.String(), `[{"name":"wallet"}]`+"\n")
			testutil.Has(t, send(h, "GET "+root+"kinds/wallet/kinds%2Fx", "").Body.String(), `"state":{"balance":5}`)
			testutil.Equal(t, send(h, "GET "+root+"kind", "").Code, 404)
		}
		testutil.Has(t, send(mux, "GET /bare", "").Body.String(), "<!doctype html>")
	})
}

func TestABadRequestIsToldWhy(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		f.hostWallets()
		for _, c := range []struct {
			status        int
			request, says string
		}{
			{404, "GET /kinds/walet/a", `no kind \"walet\"`},
			{404, "GET /kinds/%FF/a", "no kind"},
			{404, "GET /workflows/ship", "no workflow"},
			{404, "DELETE /kinds/wallet/a/b", "%2F"},
			{404, "DELETE /kinds/wallet/", "no such route"},
			{400, "GET /kinds/wallet/" + strings.Repeat("k", 513), "512 bytes"},
			{400, "DELETE /kinds/wallet/-?key=", "not empty"},
			{400, "GET /kinds/wallet?limit=1001", "1 to 1000"},
			{400, "GET /kinds/wallet?limit=x", "1 to 1000"},
			{400, "GET /kinds/wallet?after=!", "cursor"},
			{400, "GET /kinds/wallet?after=AAD__w", "cursor"},
			{400, "GET /stuck/wallet?parked=maybe", "true or false"},
			{400, "POST /stuck/wallet/drop", "all=true"},
			{400, "POST /stuck/wallet/drop?parked=true&metod=x", "metod"},
			{400, "POST /stuck/wallet/drop?parked=true&key=", "not empty"},
			{400, "POST /stuck/wallet/drop?parked=true&key=%zz", "query"},
			{400, "POST /kinds/wallet/a/stuck/00/drop", "not the id"},
			{501, "GET /backup", "memory store"},
		} {
			w := f.expect(c.status, c.request, "")
			testutil.Has(t, w.Body.String(), c.says)
			testutil.Equal(t, w.Header().Get("Content-Type"), "application/problem+json")
		}
		testutil.Equal(t, f.expect(405, "POST /kinds/wallet/a", "").Header().Get("Allow"), "GET, PUT, DELETE")
	})
}

func TestAnUnknownPathIsNotThePage(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		inner := http.NewServeMux()
		inner.Handle("/{tenant}/admin/", f.handler)
		mux := http.NewServeMux()
		mux.Handle("/", f.handler)
		mux.Handle("/ops/", f.handler)
		mux.Handle("/stripped/", http.StripPrefix("/stripped", f.handler))
		mux.Handle("/outer/", http.StripPrefix("/outer", inner))
		for _, root := range []string{"/", "/ops/", "/stripped/", "/outer/acme/admin/"} {
			testutil.Has(t, send(mux, "GET "+root, "").Body.String(), "<!doctype html>")
			for _, path := range []string{"nothing", "nothing/", "kind/wallet/"} {
				testutil.Has(t, send(mux, "GET "+root+path, "").Body.String(), `"status":404`)
			}
		}
	})
}

func TestAnUnknownPathIsNotThePageOnAPortOfItsOwn(t *testing.T) {
	short.Skip(t, "it starts a server")
	f := newFixture(t, testutil.New(t))
	defer func() { testutil.OK(t, f.Close(context.Background())) }()
	addr := testutil.Must(livepage.Listen(f.Ctx, "admin", ":0", func(net.Addr) http.Handler { return f.handler }))
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for path, want := range map[string]int{"/": 200, "/kinds": 200, "/nothing/": 404} {
		response, err := client.Get("http://" + addr.String() + path)
		testutil.OK(t, err)
		testutil.OK(t, response.Body.Close())
		testutil.Equal(t, response.StatusCode, want)
	}
}

func TestThePatternOfAnotherRouterIsNotTakenForThatOfAServeMux(t *testing.T) {
	run(t, func(t *testing.T, f *fixture) {
		router := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Pattern = "/admin/*"
			f.handler.ServeHTTP(w, r)
		})
		testutil.Has(t, send(router, "GET /admin/", "").Body.String(), "<!doctype html>")
		testutil.Equal(t, send(router, "GET /admin/kinds", "").Body.String(), "[]\n")
	})
}
