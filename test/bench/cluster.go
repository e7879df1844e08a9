package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
)

// reading is the body of every message between nodes. Both contenders send it as JSON.
type reading struct {
	Sensor string
	Value  int
}

var (
	measured = eventbus.NewAddress[reading, reading]("measured")
	batched  = eventbus.NewTopic[reading]("batched")
)

// wire is two ends on one NATS server. The far end answers requests and counts one-way messages.
type wire struct {
	request func(reading) (reading, error)
	send    func(reading) error
	close   func() error
}

type wireMaker func(url string, received func()) (wire, error)

func bareWire(url string, received func()) (wire, error) {
	near, nearErr := nats.Connect(url)
	far, farErr := nats.Connect(url)
	if err := errors.Join(nearErr, farErr); err != nil {
		return wire{}, err
	}
	_, err := far.Subscribe("bare", func(m *nats.Msg) {
		var r reading
		if json.Unmarshal(m.Data, &r) != nil { // the count then falls short
			return
		} else if m.Reply == "" {
			received()
		} else if data, err := json.Marshal(r); err == nil {
			_ = m.Respond(data) // or the request times out
		}
	})
	return wire{
		request: func(r reading) (reply reading, err error) {
			data, _ := json.Marshal(r) // it has nothing that could fail
			m, err := near.Request("bare", data, patience)
			if err == nil {
				err = json.Unmarshal(m.Data, &reply)
			}
			return reply, err
		},
		send: func(r reading) error {
			data, _ := json.Marshal(r) // nor here
			return near.Publish("bare", data)
		},
		close: func() error { near.Close(); far.Close(); return nil },
	}, errors.Join(err, far.Flush())
}

func twoNodes(url string) (near, far *verticles, err error) {
	var ends [2]*verticles
	for i := range ends {
		node, err := cluster.Connect(url)
		if err == nil {
			ends[i], err = newVerticles("", vertigo.WithCluster(node))
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return ends[0], ends[1], nil
}

func busWire(url string, received func()) (wire, error) {
	near, far, err := twoNodes(url)
	if err != nil {
		return wire{}, err
	}
	_, err = deploy.Func(far.rt.Context(), func(ctx *vertigo.Context) error {
		_, answering := measured.Handle(ctx, func(_ context.Context, r reading) (reading, error) { return r, nil })
		_, counting := batched.Consume(ctx, func(eventbus.Event[reading]) { received() })
		return errors.Join(answering, counting)
	})
	ctx := near.rt.Context()
	return wire{
		request: func(r reading) (reading, error) { return measured.Request(ctx, r) },
		send:    func(r reading) error { return batched.Send(ctx, r) },
		close:   func() error { return errors.Join(near.close(), far.close()) },
	}, err
}

func runCluster(out io.Writer, opts options) (err error) {
	dir, err := os.MkdirTemp("", "vertigo-bench")
	if err != nil {
		return err
	}
	broker, err := embedded.Start(dir)
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	defer func() { err = errors.Join(err, broker.Close(), os.RemoveAll(dir)) }()

	for _, oneWay := range []bool{false, true} {
		rates, err := compare(opts, []wireMaker{bareWire, busWire}, func(connect wireMaker) (float64, error) {
			return wireRate(connect, broker.URL(), opts, oneWay)
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "between nodes, %s: nats.go %.0f a second, vertigo %.0f (%.2fx)\n",
			map[bool]string{false: "request and reply", true: "one way"}[oneWay], rates[0], rates[1], rates[1]/rates[0])
	}
	for _, n := range []int{1000, 10_000, 100_000} {
		if err := manyAddresses(out, broker.URL(), opts.size(n)); err != nil {
			return err
		}
	}
	return nil
}

func wireRate(connect wireMaker, url string, opts options, oneWay bool) (_ float64, err error) {
	const inFlight = 10_000 // in each of two windows, so that neither end overflows
	seen, windowDone := 0, make(chan struct{}, 2)
	w, err := connect(url, func() {
		seen++
		if seen%inFlight == 0 {
			windowDone <- struct{}{}
		}
	})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, w.close()) }()
	began, n := time.Now(), opts.size(5000)
	for i := 0; i < n && !oneWay; i++ {
		if reply, err := w.request(reading{"boiler", i}); err != nil || reply.Value != i {
			return 0, fmt.Errorf("request %d got %v: %w", i, reply, err)
		}
	}
	if oneWay {
		windows := opts.size(20)
		for i := range windows + 1 {
			for j := 0; j < inFlight && i < windows; j++ {
				if err := w.send(reading{"boiler", j}); err != nil {
					return 0, err
				}
			}
			if i == 0 {
				continue
			}
			select {
			case <-windowDone:
			case <-time.After(patience):
				return 0, errors.New("messages were lost")
			}
		}
		n = windows * inFlight
	}
	return float64(n) / time.Since(began).Seconds(), nil
}

func manyAddresses(out io.Writer, url string, n int) (err error) {
	near, far, err := twoNodes(url)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, near.close(), far.close()) }()
	t := &trial{n: n, finished: make(chan error, 1)}
	far.deploy(t, 1, func(*vertigo.Context) error { return nil })
	before := memory()
	t.begin(n)
	far.deploy(t, 1, func(ctx *vertigo.Context) (err error) {
		for i := 0; i < n && err == nil; i++ {
			_, err = eventbus.NewTopic[reading](strconv.Itoa(i)).Consume(ctx, func(eventbus.Event[reading]) { t.report(1) })
		}
		return err
	})
	for i := range n {
		t.check(eventbus.NewTopic[reading](strconv.Itoa(i)).Send(near.rt.Context(), reading{}))
	}
	rate, err := t.rate()
	if err == nil {
		fmt.Fprintf(out, "%d addresses, each registered in turn and sent to from another node: %.0f µs and %.0f bytes each\n",
			n, 1/rate, (inUse(memory())-inUse(before))/float64(n))
	}
	return err
}
