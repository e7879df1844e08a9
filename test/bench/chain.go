package main

import (
	"context"
	"fmt"
	"io"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
)

// chainKeys is how many keys each chain goes round.
const chainKeys = 8

// link is one turn of a chain. It sends the next, until that would be the one numbered End.
type link struct{ Chain, Number, End int }

func (l link) key() string { return storedKey(l.Chain*chainKeys + l.Number%chainKeys) }

var passOn = entity.NewMethod[link, none](tallies, "pass-on")

// runChain compares turns that each send the next with the same turns as requests, made one after another.
func runChain(out io.Writer, opts options, s *servers) error {
	for _, load := range []struct{ chains, links int }{{1, opts.size(300)}, {opts.size(callers), opts.size(40)}} {
		err := s.withSite(func(at *site) error { return compareChains(out, opts, at, load.chains, max(2, load.links)) })
		if err != nil {
			return err
		}
	}
	return nil
}

func compareChains(out io.Writer, opts options, at *site, chains, links int) error {
	ended := make([]chan none, chains)
	for i := range ended {
		ended[i] = make(chan none, 1)
	}
	ctx, err := at.startNode(func(ctx *vertigo.Context) error {
		return tallies.Host(ctx, serveRead, passOn.Handle(func(t *tallyTurn, l link) (none, error) {
			*t.State = tally{t.State.Count + 1, padding}
			l.Number++
			if l.Number < l.End {
				return none{}, passOn.Send(t, l.key(), l)
			}
			if l.Number == l.End {
				t.AfterCommit(func(context.Context) { ended[l.Chain] <- none{} })
			}
			return none{}, nil
		}))
	})
	if err != nil {
		return err
	}
	request := func(l link) error {
		_, err := passOn.Request(ctx, l.key(), l, patiently)
		return err
	}
	byRequests := func(chain, number int) error { return request(link{Chain: chain, Number: number}) }
	bySends := func(chain, _ int) error {
		err := request(link{Chain: chain, End: links})
		if err == nil {
			_, err = receive(ended[chain])
		}
		return err
	}
	_, err = perSecond(chains, chainKeys, byRequests) // which loads the keys
	if err != nil {
		return err
	}
	rates, err := compare(opts, []bool{false, true}, func(sends bool) (float64, error) {
		if !sends {
			return perSecond(chains, links, byRequests)
		}
		rate, err := perSecond(chains, 1, bySends)
		return rate * float64(links), err
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "chain on %s, %d at a time: %.0f requests a second, and %.0f stored sends (%.2fx)\n",
		at.name, chains, rates[0], rates[1], rates[1]/rates[0])
	return expectTotal(ctx, chains*chainKeys, chains*(chainKeys+2*opts.rounds*links))
}
