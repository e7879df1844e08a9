package admin_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/admin"
)

func ExampleHandler() {
	rt, err := vertigo.New(vertigo.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	roleOf := func(*http.Request) string { return "support" } // a real one checks a session or a certificate
	mux := http.NewServeMux()

	handler, err := admin.Handler(rt.Context(), func(r *http.Request, a admin.Action) error {
		role := roleOf(r)
		if role == "operator" || role == "support" && !a.Write && a.Verb != "backup" {
			return nil
		}
		return errors.New("not allowed")
	})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/admin/", handler)

	for _, r := range []*http.Request{
		httptest.NewRequest(http.MethodGet, "/admin/kinds", nil),
		httptest.NewRequest(http.MethodDelete, "/admin/kinds/order/7", nil),
	} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, r)
		fmt.Println(r.Method, w.Code)
	}
	// Output:
	// GET 200
	// DELETE 403
}
