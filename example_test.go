package vertigo_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
)

var add = eventbus.NewAddress[int, int]("counter.add")

type counter struct{ total int }

func (c *counter) Start(ctx *vertigo.Context) error {
	_, err := add.Handle(ctx, func(_ context.Context, n int) (int, error) {
		c.total += n
		return c.total, nil
	})
	return err
}

func Example() {
	rt, err := vertigo.New()
	if err != nil {
		log.Fatal(err)
	}
	if _, err := deploy.Verticle(rt.Context(), func() *counter { return &counter{} }); err != nil {
		log.Fatal(err)
	}
	fmt.Println(add.Request(rt.Context(), 2))
	fmt.Println(rt.Close(context.Background()))
	// Output:
	// 2 <nil>
	// <nil>
}

func ExampleWithMeterProvider() {
	meters, tracers := sdkmetric.NewMeterProvider(), sdktrace.NewTracerProvider() // give each an exporter
	rt, err := vertigo.New(vertigo.WithMeterProvider(meters), vertigo.WithTracerProvider(tracers))
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	fmt.Println(errors.Join(rt.Close(ctx), meters.Shutdown(ctx), tracers.Shutdown(ctx)))
	// Output: <nil>
}
