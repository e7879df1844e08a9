package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/vertigo/vertigo"
)

// collected is Vertigo with the SDK's meter provider, which is read far more often than a real one would be.
type collected struct {
	*verticles
	stop    chan struct{}
	stopped chan error
}

func newCollected() (contender, error) {
	reader := sdkmetric.NewManualReader()
	v, err := newVerticles("", vertigo.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	if err != nil {
		return nil, err
	}
	c := collected{v, make(chan struct{}), make(chan error)}
	go func() {
		var err error
		for ticks := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-ticks:
				err = errors.Join(err, reader.Collect(context.Background(), new(metricdata.ResourceMetrics)))
			case <-c.stop:
				c.stopped <- err
				return
			}
		}
	}()
	return c, nil
}

func (c collected) close() error {
	close(c.stop)
	return errors.Join(<-c.stopped, c.verticles.close())
}

func runMetrics(out io.Writer, opts options) error {
	subjects := []func() (contender, error){func() (contender, error) { return newVerticles("") }, newCollected}
	for _, w := range workloads {
		if !slices.Contains([]string{"stream", "request"}, w.name) {
			continue
		}
		rates, err := compare(opts, subjects, func(subject func() (contender, error)) (float64, error) { return w.once(subject, opts) })
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s, millions a second: %.2f, and %.2f with metrics (%.2fx)\n", w.name, rates[0], rates[1], rates[1]/rates[0])
	}
	return nil
}
