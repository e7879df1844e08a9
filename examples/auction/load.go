package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const (
	loadClients = 64
	loadWallets = 100
	lotsAtOnce  = 64
	bidsPerLot  = 20
	lotSeconds  = 2
)

// load is one run of the load generator. It is an ordinary HTTP client, which outlasts restarts of the house.
type load struct {
	client
	run  string       // begins each name, so that runs can share a house
	bids atomic.Int64 // that have been begun

	mu           sync.Mutex
	acknowledged map[string]map[int]bid // by lot and number
	count        int                    // of those
}

// generateLoad bids for a while, reports the rate, and then checks the house against what it acknowledged.
func generateLoad(ctx context.Context, url string, d time.Duration, out io.Writer) error {
	connections := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: loadClients}}
	defer connections.CloseIdleConnections()
	l := &load{client: client{connections, url}, run: rand.Text()[:8], acknowledged: map[string]map[int]bid{}}

	fmt.Fprintf(out, "filling wallets at %s; if the house is down, waiting up to %v for it\n", url, patience)
	for n := range int64(loadWallets) {
		if err := l.call(ctx, http.MethodPost, "/wallets/"+l.name(n)+"/deposits", "first", credit{maxAmount}, new(wallet)); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "bidding at %s for %v\n", url, d)
	began := time.Now()
	if err := l.bidUntil(ctx, began.Add(d)); err != nil {
		return err
	}
	took := time.Since(began).Seconds()
	fmt.Fprintf(out, "%d bids in %.1f s, %.0f a second: %d accepted, the rest too low or too late\n",
		l.bids.Load(), took, float64(l.bids.Load())/took, l.count)

	time.Sleep(lotSeconds * time.Second) // until the last lots have closed
	if err := l.verifyBids(ctx); err != nil {
		return err
	}
	b, err := l.awaitBalance(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "every acknowledged bid is there, and the money adds up: %d deposited + %d earned = %d available + %d held + %d paid\n",
		b.Deposited, b.Earned, b.Available, b.Held, b.Paid)
	return nil
}

func (l *load) name(n int64) string { return fmt.Sprintf("%s-%d", l.run, n) }

func (l *load) bidUntil(ctx context.Context, end time.Time) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var clients sync.WaitGroup
	for range loadClients {
		clients.Go(func() {
			for ctx.Err() == nil && time.Now().Before(end) {
				if err := l.bid(ctx, l.bids.Add(1)-1); err != nil {
					fail(err)
				}
			}
		})
	}
	clients.Wait()
	return context.Cause(ctx)
}

// bid makes the nth bid, and opens its lot if need be. Bids go round a set of lots, higher each time, and then on to
// the next set.
func (l *load) bid(ctx context.Context, n int64) error {
	round := n / lotsAtOnce
	name := l.name(round/bidsPerLot*lotsAtOnce + n%lotsAtOnce)
	b := bid{Bidder: l.name(n % loadWallets), Amount: 1 + round%bidsPerLot}

	var reply accepted
	switch err := l.call(ctx, http.MethodPost, "/lots/"+name+"/bids", l.name(n), b, &reply); {
	case statusOf(err) == http.StatusNotFound:
		if err := l.call(ctx, http.MethodPut, "/lots/"+name, "open", listing{Seller: "seller", Seconds: lotSeconds}, new(lot)); err != nil {
			return err
		}
		return l.bid(ctx, n)
	case statusOf(err) == http.StatusConflict:
		return nil
	case err != nil:
		return err
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.acknowledged[name] == nil {
		l.acknowledged[name] = map[int]bid{}
	}
	if other, taken := l.acknowledged[name][reply.Number]; taken {
		return fmt.Errorf("lot %s gave number %d to both %v and %v", name, reply.Number, other, b)
	}
	l.acknowledged[name][reply.Number] = b
	l.count++
	return nil
}

// verifyBids checks that each lot has the bids that it acknowledged, and no others.
func (l *load) verifyBids(ctx context.Context) error {
	for name, want := range l.acknowledged {
		var found lot
		if err := l.get(ctx, "/lots/"+name, &found); err != nil {
			return err
		}
		got := map[int]bid{}
		for i, b := range found.Bids {
			got[i+1] = b
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("lot %s has the bids %v, but acknowledged %v", name, got, want)
		}
	}
	return nil
}

func (l *load) awaitBalance(ctx context.Context) (b books, err error) {
	for end := time.Now().Add(patience); time.Now().Before(end); time.Sleep(200 * time.Millisecond) {
		if err := l.get(ctx, "/audit", &b); err != nil || b.Balanced {
			return b, err
		}
	}
	return b, fmt.Errorf("the books do not balance: %+v", b)
}
