package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/server"
)

var (
	work = eventbus.NewAddress[*ticket, *ticket]("work")
	news = eventbus.NewTopic[*ticket]("news")
)

// worker answers with what it was sent. The race detector sees it if two of its tasks overlap.
type worker struct {
	counts *accounting
	seen   int
}

func (w *worker) Start(ctx *vertigo.Context) error {
	opts := []eventbus.ConsumeOption{eventbus.Capacity(64)}
	if index, _ := ctx.Instance(); index == 1 {
		opts = append(opts, eventbus.MaxInFlight(1))
	}
	_, err := work.Handle(ctx, func(handling context.Context, t *ticket) (*ticket, error) {
		w.counts.settle(t, handled)
		if ctx.Kind() != vertigo.MultiThreadedWorker {
			w.seen++
		}
		if t.panics {
			panic(errPlanned)
		}
		if t.waits {
			return future.Blocking(handling, func(context.Context) (*ticket, error) { return t, nil }).Await(handling)
		}
		return t, nil
	}, opts...)
	return err
}

// reader checks that each sender's news comes in order.
type reader struct{ counts *accounting }

func (r reader) Start(ctx *vertigo.Context) error {
	last := map[int]int{}
	consumer, err := news.Consume(ctx, func(e eventbus.Event[*ticket]) {
		t := e.Body()
		r.counts.settle(t, handled)
		if t.number <= last[t.sender] {
			r.counts.fault(fmt.Errorf("news %d of sender %d came after %d", t.number, t.sender, last[t.sender]))
		}
		last[t.sender] = t.number
	}, eventbus.Capacity(32))
	if err != nil {
		return err
	}
	ctx.Every(100*time.Millisecond, func() {
		consumer.Pause()
		ctx.After(10*time.Millisecond, consumer.Resume)
	})
	return nil
}

// front passes HTTP requests to the workers, and serves clients that stall.
type front struct {
	counts *accounting
	addr   chan<- string
}

func (f front) Start(ctx *vertigo.Context) error {
	mux := http.NewServeMux()
	mux.HandleFunc("/work", func(w http.ResponseWriter, r *http.Request) {
		t := f.counts.issue(new(ticket), 1)
		reply, err := work.Request(r.Context(), t)
		f.counts.noteError(t, err)
		if err == nil && reply != t {
			f.counts.fault(errors.New("a task's request got the reply to another"))
		}
		fmt.Fprint(w, r.URL.RawQuery)
	})
	mux.HandleFunc("/upload", f.upload)
	mux.HandleFunc("/long", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, longBody) // its client is meant to go
	})
	if err := f.mountWeb(ctx, mux); err != nil {
		return err
	}
	s, err := server.ListenHTTP(ctx, "127.0.0.1:0", mux, server.ShareAs("soak"), server.HeaderTimeout(time.Second))
	if err == nil {
		select {
		case f.addr <- s.Addr().String():
		default: // another instance has said it
		}
	}
	return err
}

var longBody = strings.Repeat("long ", 1<<20)

// unlessClosing is for the errors of calls that race with the close.
func unlessClosing(closing context.Context, err error) error {
	if closing.Err() != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}
