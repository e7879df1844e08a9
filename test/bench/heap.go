package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"runtime/metrics"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

const (
	mebibyte        = 1 << 20
	defaultMaxBytes = 256 * mebibyte // what entity.MaxBytes is unless set
	parcelBytes     = 256 << 10
	parcels         = 600 * mebibyte / parcelBytes
	parcelsPerKey   = 4
	parcelWait      = 200 * time.Millisecond // in each send's turn, so that reading can run ahead of the turns
	parcelWriters   = 16
)

var (
	keepParcel   = entity.NewMethod[string, none](tallies, "keep-parcel")
	handleParcel = entity.NewMethod[string, none](tallies, "handle-parcel")
)

// runHeap has one runtime store more than MaxBytes, and measures the live heap of the next as it reads that. It runs once.
func runHeap(out io.Writer, opts options, s *servers) error {
	n := opts.size(parcels)
	subjects := []struct {
		name    string
		measure func(*site, options, int) (float64, error)
	}{
		{"sends being delivered", heapOfSends},
		{"states being viewed", heapOfStates},
	}
	for _, subject := range subjects {
		err := s.withSite(func(at *site) error {
			peak, err := subject.measure(at, opts, n)
			if err == nil {
				fmt.Fprintf(out, "heap on %s, with %d MiB of %s: at most %.0f MiB live (%.2fx MaxBytes)\n",
					s.name, n*parcelBytes/mebibyte, subject.name, peak/mebibyte, peak/defaultMaxBytes)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func heapOfSends(at *site, opts options, n int) (float64, error) {
	keys := max(1, n/parcelsPerKey)
	parcel := randomText(parcelBytes)
	ctx, err := at.startNode() // with no host, so the sends stay in the store
	if err != nil {
		return 0, err
	}
	err = forEach(n, parcelWriters, func(i int) error { return handleParcel.Send(ctx, storedKey(i%keys), parcel, patiently) })
	err = errors.Join(err, at.closeNodes())
	if err != nil {
		return 0, err
	}
	handled := make(chan none, n)
	host := func(ctx *vertigo.Context) error {
		return tallies.Host(ctx, serveRead, handleParcel.Handle(func(t *tallyTurn, body string) (none, error) {
			err := vertigo.Sleep(t, time.Duration(opts.size(int(parcelWait))))
			if body == parcel {
				t.State.Count++
			}
			t.AfterCommit(func(context.Context) { handled <- none{} })
			return none{}, err
		}))
	}
	return peakHeap(func() error {
		ctx, err := at.startNode(host)
		for i := 0; i < n && err == nil; i++ {
			_, err = receive(handled)
		}
		if err != nil {
			return err
		}
		return expectTotal(ctx, keys, n)
	})
}

func heapOfStates(at *site, _ options, n int) (float64, error) {
	parcel := randomText(parcelBytes)
	host := func(ctx *vertigo.Context) error {
		return tallies.Host(ctx, serveRead, keepParcel.Handle(func(t *tallyTurn, body string) (none, error) {
			*t.State = tally{len(body), body}
			return none{}, nil
		}))
	}
	ctx, err := at.startNode(host)
	if err != nil {
		return 0, err
	}
	err = forEach(n, parcelWriters, func(key int) error {
		_, err := keepParcel.Request(ctx, storedKey(key), parcel, patiently)
		return err
	})
	err = errors.Join(err, at.closeNodes())
	if err != nil {
		return 0, err
	}
	return peakHeap(func() error {
		ctx, err := at.startNode(host)
		if err != nil {
			return err
		}
		return forEach(n, 1, func(key int) error {
			length, err := readCount.Request(ctx, storedKey(key), none{}, patiently)
			if err == nil && length != parcelBytes {
				err = fmt.Errorf("%s has lost its state", storedKey(key))
			}
			return err
		})
	})
}

// peakHeap returns the most bytes that collections, ten a second, found live during fn, beyond those before it.
func peakHeap(fn func() error) (float64, error) {
	runtime.GC() // the next takes what pools held
	before := liveHeap()
	peak := before
	ended := make(chan error)
	go func() { ended <- fn() }()
	for {
		select {
		case err := <-ended:
			return max(peak, liveHeap()) - before, err
		case <-time.After(100 * time.Millisecond):
			peak = max(peak, liveHeap())
		}
	}
}

func liveHeap() float64 {
	runtime.GC()
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	return float64(samples[0].Value.Uint64())
}
