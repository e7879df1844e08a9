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
	"github.com/vertigo/vertigo/internal/rig"
)

// Sockets need a real runtime, so this example is not tested with the kit.
func TestEachInstanceServesItsShare(t *testing.T) {
	free := rig.Must(net.Listen("tcp", "127.0.0.1:0"))
	rig.OK(t, free.Close())
	r := rig.New(t, vertigo.WithArgs(free.Addr().String()), vertigo.WithEventLoops(2))
	defer func() { rig.Is(t, r.Close(t.Context()), nil) }()
	rig.Must(deploy.Verticle(r.Ctx, func() *site { return &site{} }, deploy.Instances(2)))

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	var answers strings.Builder
	for range 4 {
		response, err := client.Get("http://" + free.Addr().String())
		rig.OK(t, err)
		rig.OK(t, errors.Join(rig.Err(io.Copy(&answers, response.Body)), response.Body.Close()))
	}
	rig.Has(t, answers.String(), "instance 1 of 2, request 2", "instance 2 of 2, request 2")
}
