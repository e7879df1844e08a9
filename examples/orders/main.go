// Orders is a small order service in which every order ends confirmed or refused, although its payment
// verticle crashes now and then, is replaced while it runs, and the whole is stopped with Ctrl-C.
//
//	go run ./examples/orders run shop --config examples/orders/shop.yaml
//
// To watch it, add -inspect :8081 for the live page, -metrics localhost:9464 for Prometheus, and
// -traces spans.json for a file of spans.
package main

import (
	"io"
	"os"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/launcher"
)

func verticles(out io.Writer) launcher.Verticles {
	return launcher.Verticles{"shop": func() vertigo.Verticle { return &shop{out: out} }}
}

func main() { launcher.Main(verticles(os.Stdout), new(telemetry).flags()...) }
