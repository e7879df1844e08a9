package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"
)

// watchIdleFor is longer than a call's default timeout, so a watcher that asked again after each would show.
const watchIdleFor = 32 * time.Second

// watched is a store of tallies that have counted one turn each, and its watchers if it has any.
type watched struct {
	storeMeter
	ctx    context.Context // on the node that watches and calls, which in a cluster is not the host
	sights chan sight
}

// sight is what a watcher was given.
type sight struct {
	key, count int
	at         time.Time
	err        error
}

// runWatchers has two stores idle side by side, one with a watcher for each key, and then times changes. It runs once.
func runWatchers(out io.Writer, opts options, s *servers) error {
	n := opts.size(10_000)
	return s.withTwoSites(func(first, second *site) error {
		without, err := newWatched(first, n)
		if err != nil {
			return err
		}
		with, err := newWatched(second, n)
		if err != nil {
			return err
		}
		stop, err := with.watchAll(n)
		defer stop()
		if err != nil {
			return err
		}
		time.Sleep(time.Duration(opts.size(int(time.Second))))

		for _, w := range []*watched{without, with} {
			w.reads.Store(0)
			w.commits.Store(0)
		}
		idle := time.Duration(opts.size(int(watchIdleFor)))
		time.Sleep(idle)
		fmt.Fprintf(out, "watchers on %s, %d idle for %v: %d reads and %d commits of the store, against %d and %d without them\n",
			s.name, n, idle, with.reads.Load(), with.commits.Load(), without.reads.Load(), without.commits.Load())

		toWatcher, toCaller, err := with.timeChanges(min(n, opts.size(500)))
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "watchers on %s, ms from a commit: to the watcher p50 %.2f, p99 %.2f; to the caller p50 %.2f, p99 %.2f\n",
			s.name, percentile(toWatcher, 50), percentile(toWatcher, 99), percentile(toCaller, 50), percentile(toCaller, 99))
		return nil
	})
}

func newWatched(at *site, keys int) (_ *watched, err error) {
	w := &watched{sights: make(chan sight, keys)}
	at.wrap = w.wrap
	w.ctx, err = at.startNode(hostTallies())
	if err == nil && len(at.brokers) > 0 {
		w.ctx, err = at.startNode()
	}
	if err != nil {
		return nil, err
	}
	return w, forEach(keys, callers, func(key int) error {
		_, err := increment.Request(w.ctx, storedKey(key), 0, patiently)
		return err
	})
}

// watchAll returns when each watcher has had its first state. The caller stops them even if it fails.
func (w *watched) watchAll(keys int) (stop func(), _ error) {
	ctx, cancel := context.WithCancel(w.ctx)
	var watchers sync.WaitGroup
	stop = func() {
		cancel()
		watchers.Wait()
	}
	for key := range keys {
		watchers.Go(func() { w.watch(ctx, key) })
	}
	for range keys {
		_, err := w.expectSight(1)
		if err != nil {
			return stop, err
		}
	}
	return stop, nil
}

func (w *watched) watch(ctx context.Context, key int) {
	for state, err := range tallies.Watch(ctx, storedKey(key)) {
		select {
		case w.sights <- sight{key, state.Count, time.Now(), err}:
		case <-ctx.Done():
		}
	}
}

func (w *watched) expectSight(count int) (sight, error) {
	select {
	case seen := <-w.sights:
		if seen.err == nil && seen.count != count {
			return seen, fmt.Errorf("the watcher of %s was given count %d, not %d", storedKey(seen.key), seen.count, count)
		}
		return seen, seen.err
	case <-time.After(2 * patience):
		return sight{}, errors.New("a watcher has stayed behind")
	}
}

// timeChanges changes so many keys, one at a time.
func (w *watched) timeChanges(keys int) (toWatcher, toCaller []time.Duration, _ error) {
	for key := range keys {
		_, err := increment.Request(w.ctx, storedKey(key), 0, patiently)
		replied := time.Now()
		if err != nil {
			return nil, nil, err
		}
		seen, err := w.expectSight(2)
		if err != nil {
			return nil, nil, err
		}
		committed := *w.lastChange.Load()
		toWatcher = append(toWatcher, seen.at.Sub(committed))
		toCaller = append(toCaller, replied.Sub(committed))
	}
	return toWatcher, toCaller, nil
}
