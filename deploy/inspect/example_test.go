package inspect_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
)

func ExampleTake() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	ctx := rt.Context()
	_ = eventbus.NewTopic[int]("nobody.listens").Send(ctx, 1) // it is refused

	snapshot, err := inspect.Take(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, a := range snapshot.Addresses {
		fmt.Println(a.Name, a.Backlog, a.Refused)
	}
	// Output: nobody.listens 0 1
}

func ExampleHandler() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = rt.Close(context.Background()) }()
	page, err := inspect.Handler(rt.Context())
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux() // of a plain net/http server, behind your own authentication
	mux.Handle("/debug/vertigo/", page)

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/debug/vertigo/snapshot.json", nil))
	fmt.Println(response.Header().Get("Content-Type"))
	// Output: application/json
}
