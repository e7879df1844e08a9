package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

const (
	relayKeys = 32
	relayFor  = 10 * time.Second // at most, since one slow send may take seconds
)

var (
	forwarders = entity.NewKind[int]("forwarder")
	forward    = entity.NewMethod[string, none](forwarders, "forward") // to that key, unless it is empty
	arrive     = entity.NewMethod[none, none](tallies, "arrive")
)

// runRelay times sends, one at a time, from a node to keys on two others: from the call until the receiver's turn begins.
// A commit's time is that of a request to a key on the sender's own node.
func runRelay(out io.Writer, opts options, s *servers) error {
	if len(s.brokers) == 0 {
		fmt.Fprintf(out, "relay on %s is not measured: it serves one node\n", s.name)
		return nil
	}
	return s.withSite(func(at *site) error { return timeRelay(out, opts, at) })
}

func hostForwarders(ctx *vertigo.Context) error {
	return forwarders.Host(ctx, forward.Handle(func(t *entity.Turn[int], to string) (none, error) {
		*t.State++
		if to == "" {
			return none{}, nil
		}
		return none{}, arrive.Send(t, to, none{})
	}))
}

func timeRelay(out io.Writer, opts options, at *site) error {
	arrivals := make(chan time.Time, 1)
	hostReceivers := func(ctx *vertigo.Context) error {
		return tallies.Host(ctx, serveRead, arrive.Handle(func(t *tallyTurn, _ none) (none, error) {
			began := time.Now()
			t.State.Count++
			t.AfterCommit(func(context.Context) { arrivals <- began })
			return none{}, nil
		}))
	}
	ctx, nearErr := at.startNode(hostForwarders)
	_, secondErr := at.startNode(hostReceivers)
	_, thirdErr := at.startNode(hostReceivers)
	err := errors.Join(nearErr, secondErr, thirdErr)
	if err != nil {
		return err
	}
	time.Sleep(time.Duration(opts.size(int(time.Second)))) // for the shards to move
	fromTurn := func(key string) error {
		_, err := forward.Request(ctx, "near", key, patiently)
		return err
	}
	err = errors.Join(fromTurn(""), expectTotal(ctx, relayKeys, 0))
	if err != nil {
		return err
	}

	ways := []struct {
		name string
		send func(key string) error
	}{
		{"a turn", fromTurn},
		{"outside a turn", func(key string) error { return arrive.Send(ctx, key, none{}, patiently) }},
	}
	sent := 0
	for _, way := range ways {
		var commits, sends []time.Duration
		for end := time.Now().Add(relayFor); len(sends) < opts.size(500) && time.Now().Before(end); sent++ {
			began := time.Now()
			err = fromTurn("")
			committed := time.Now()
			err = errors.Join(err, way.send(storedKey(sent%relayKeys)))
			if err != nil {
				return err
			}
			arrived, err := receive(arrivals)
			if err != nil {
				return err
			}
			commits = append(commits, committed.Sub(began))
			sends = append(sends, arrived.Sub(committed))
		}
		commit := percentile(commits, 50)
		fmt.Fprintf(out, "relay on %s, %d sends from %s, in ms: a commit p50 %.1f, p99 %.1f; a send p50 %.1f, p99 %.1f (%.1f median commits), worst %.1f\n",
			at.name, len(sends), way.name, commit, percentile(commits, 99),
			percentile(sends, 50), percentile(sends, 99), percentile(sends, 99)/commit, percentile(sends, 100))
	}
	return expectTotal(ctx, relayKeys, sent)
}
