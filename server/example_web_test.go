package server_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/server"
)

var client = &http.Client{Transport: server.Transport(nil)}

func fetchRate(ctx context.Context, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := client.Do(req) // other tasks run meanwhile
	if err != nil {
		return "", err
	}
	defer func() { _ = resp.Body.Close() }()
	rate, err := io.ReadAll(resp.Body) // and here
	return string(rate), err
}

func ExampleTransport() {
	bank := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "1.08") }))
	defer bank.Close()
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		rate, err := fetchRate(ctx, bank.URL)
		fmt.Println(rate)
		return err
	})
	fmt.Println(err, rt.Close(context.Background()))
	// Output:
	// 1.08
	// <nil> <nil>
}

func ExampleEvents() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	scores := eventbus.NewTopic[[]int]("scores")
	mux := http.NewServeMux()
	mux.HandleFunc("GET /scores", func(w http.ResponseWriter, r *http.Request) {
		if err := server.Events(w, r, scores); err != nil {
			log.Print(err)
		}
	})
	var site *server.Server
	if _, err := deploy.Func(rt.Context(), func(ctx *vertigo.Context) (err error) {
		site, err = server.ListenHTTP(ctx, "127.0.0.1:0", mux)
		return err
	}); err != nil {
		log.Fatal(err)
	}

	resp, err := http.Get(fmt.Sprintf("http://%v/scores", site.Addr()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(scores.Publish(rt.Context(), []int{2, 1}))
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() && len(lines.Text()) < 2 { // past the first heartbeat
	}
	fmt.Println(lines.Text())
	fmt.Println(resp.Body.Close(), rt.Close(context.Background()))
	// Output:
	// <nil>
	// data: [2,1]
	// <nil> <nil>
}
