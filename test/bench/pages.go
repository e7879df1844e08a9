package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
)

const (
	pageSize    = 50
	pageStarts  = 20 // places, spread over the index, at which a page begins
	pageFillers = 2000
)

var setCount = entity.NewMethod[int, none](tallies, "set-count")

// catalogue is a store whose tallies have the counts from 1 to its size, each under the key of that number.
type catalogue struct {
	size  int
	ctx   context.Context
	marks []entity.Entry[tally] // for their cursors
}

// runPages times pages of an index among many entities, and among a hundredth as many.
func runPages(out io.Writer, opts options, s *servers) error {
	return s.withTwoSites(func(first, second *site) error {
		few, err := newCatalogue(first, max(pageStarts, opts.size(10_000)))
		if err != nil {
			return err
		}
		many, err := newCatalogue(second, max(pageStarts, opts.size(1_000_000)))
		if err != nil {
			return err
		}
		for _, direction := range []struct {
			name string
			step int
		}{{"ascending", 1}, {"descending", -1}} {
			times, err := compare(opts, []*catalogue{few, many}, func(c *catalogue) (float64, error) { return c.timePages(direction.step) })
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "pages on %s, %d entries %s: %.2f ms among %d entities, and %.2f among %d (%.2fx)\n",
				s.name, pageSize, direction.name, times[1], many.size, times[0], few.size, times[1]/times[0])
		}
		return nil
	})
}

// newCatalogue leaves a new runtime on the store, so that the filling has left nothing in memory.
func newCatalogue(at *site, size int) (*catalogue, error) {
	serveSet := setCount.Handle(func(t *tallyTurn, count int) (none, error) {
		*t.State = tally{count, padding}
		return none{}, nil
	})
	ctx, err := at.startNode(hostTallies(serveSet, byCount.Maintain(), entity.MaxActive(4*pageFillers)))
	if err != nil {
		return nil, err
	}
	c := &catalogue{size: size}
	err = errors.Join(c.fill(ctx), at.closeNodes())
	if err != nil {
		return nil, err
	}
	c.ctx, err = at.startNode(hostTallies(byCount.Maintain()))
	return c, err
}

// fill goes in parts, and notes the last entry after each: that finds cursors without listing all that is between them.
func (c *catalogue) fill(ctx context.Context) error {
	for part := range pageStarts {
		from := c.size * part / pageStarts
		to := c.size * (part + 1) / pageStarts
		err := forEach(to-from, pageFillers, func(i int) error {
			_, err := setCount.Request(ctx, storedKey(from+i+1), from+i+1, patiently)
			return err
		})
		if err != nil {
			return err
		}
		page, err := readPage(ctx, entity.Descending())
		if err == nil {
			err = c.expectPage(page, to, -1)
		}
		if err != nil {
			return err
		}
		c.marks = append(c.marks, page[0])
	}
	return nil
}

// timePages returns the median milliseconds of the first page, and of those after each mark but the last.
func (c *catalogue) timePages(step int) (float64, error) {
	var times []time.Duration
	for i := range pageStarts {
		var opts []entity.ListOption
		first := 1
		if step < 0 {
			opts = append(opts, entity.Descending())
			first = c.size
		}
		if i > 0 {
			opts = append(opts, entity.After(c.marks[i-1].Cursor))
			first = c.marks[i-1].State.Count + step
		}
		began := time.Now()
		page, err := readPage(c.ctx, opts...)
		times = append(times, time.Since(began))
		if err == nil {
			err = c.expectPage(page, first, step)
		}
		if err != nil {
			return 0, err
		}
	}
	return percentile(times, 50), nil
}

func readPage(ctx context.Context, opts ...entity.ListOption) (page []entity.Entry[tally], _ error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for entry, err := range byCount.List(ctx, everyTally, opts...) {
		if err != nil {
			return nil, err
		}
		page = append(page, entry)
		if len(page) == pageSize {
			break
		}
	}
	return page, nil
}

func (c *catalogue) expectPage(page []entity.Entry[tally], first, step int) error {
	left := first
	if step > 0 {
		left = c.size - first + 1
	}
	if len(page) != min(left, pageSize) {
		return fmt.Errorf("the page from count %d has %d entries, not %d", first, len(page), min(left, pageSize))
	}
	for i, entry := range page {
		want := first + i*step
		if entry.Key != storedKey(want) || entry.State.Count != want {
			return fmt.Errorf("a page has %s with count %d, where count %d belongs", entry.Key, entry.State.Count, want)
		}
	}
	return nil
}
