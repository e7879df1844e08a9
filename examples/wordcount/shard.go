package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
)

type tally struct {
	word  string
	count int
}

func countsOf(shard int) eventbus.Topic[[]tally] {
	return eventbus.NewTopic[[]tally](fmt.Sprint("counts.", shard))
}

func topOf(shard int) eventbus.Address[int, []tally] {
	return eventbus.NewAddress[int, []tally](fmt.Sprint("top.", shard))
}

// shard keeps the totals of the words that hash to it.
type shard struct {
	totals map[string]int
}

func (s *shard) Start(ctx *vertigo.Context) error {
	s.totals = map[string]int{}
	index, _ := ctx.Instance()
	if _, err := countsOf(index).Consume(ctx, s.add, eventbus.Capacity(32)); err != nil {
		return err
	}
	_, err := topOf(index).Handle(ctx, s.top)
	return err
}

func (s *shard) add(e eventbus.Event[[]tally]) {
	for _, t := range e.Body() {
		s.totals[t.word] += t.count
	}
}

func (s *shard) top(_ context.Context, n int) ([]tally, error) {
	var best []tally
	for word, count := range s.totals {
		if len(best) < n || count >= best[n-1].count {
			best = commonest(append(best, tally{word, count}), n)
		}
	}
	return best, nil
}

// commonest returns the first n by count, with ties in the order of the words.
func commonest(tallies []tally, n int) []tally {
	slices.SortFunc(tallies, func(a, b tally) int {
		return cmp.Or(cmp.Compare(b.count, a.count), cmp.Compare(a.word, b.word))
	})
	return tallies[:min(n, len(tallies))]
}
