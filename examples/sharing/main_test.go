package main

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
)

// Sockets need a real runtime, so this example is not tested with the kit.
func TestEachInstanceServesItsShare(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	if err := free.Close(); err != nil {
		t.Fatal(err)
	}
	rt, err := vertigo.New(vertigo.WithArgs(free.Addr().String()), vertigo.WithEventLoops(2))
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := rt.Close(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	if _, err := deploy.Verticle(rt.Context(), func() *site { return &site{} }, deploy.Instances(2)); err != nil {
		t.Fatal(err)
	}

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var answers strings.Builder
	for range 4 {
		response, err := client.Get("http://" + free.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		_, err = io.Copy(&answers, response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			t.Fatal(err)
		}
	}
	for _, want := range []string{"instance 1 of 2, request 2", "instance 2 of 2, request 2"} {
		if !strings.Contains(answers.String(), want) {
			t.Errorf("%q is missing from the answers:\n%s", want, answers.String())
		}
	}
}
