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
	"github.com/vertigo/vertigo/internal/testutil"
)

// Sockets need a real runtime, so this example is not tested with the kit.
func TestEachInstanceServesItsShare(t *testing.T) {
	free := testutil.Must(net.Listen("tcp", "127.0.0.1:0"))
	testutil.OK(t, free.Close())
	r := testutil.New(t, vertigo.WithArgs(free.Addr().String()), vertigo.WithEventLoops(2))
	defer func() { testutil.Is(t, r.Close(t.Context()), nil) }()
	testutil.Must(deploy.Verticle(r.Ctx, func() *site { return &site{} }, deploy.Instances(2)))

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var answers strings.Builder
	for range 4 {
		response, err := client.Get("http://" + free.Addr().String())
		testutil.OK(t, err)
		testutil.OK(t, errors.Join(testutil.Err(io.Copy(&answers, response.Body)), response.Body.Close()))
	}
	testutil.Has(t, answers.String(), "instance 1 of 2, request 2", "instance 2 of 2, request 2")
}
