package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
)

// follower is a feed of tallies that checks that it gets each count of each key, in order.
type follower struct {
	wanted int
	done   chan error // gets the first fault, or nil when it has had the wanted number of changes

	mu     sync.Mutex // guards the rest
	counts map[string]int
	had    int
}

func newFollower(wanted int) *follower {
	return &follower{wanted: wanted, done: make(chan error, 1), counts: map[string]int{}}
}

func (f *follower) follow(_ context.Context, changes []entity.Change[tally]) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, change := range changes {
		last := f.counts[change.Key]
		switch {
		case change.State == nil:
			f.finish(fmt.Errorf("the feed has a deletion of %s", change.Key))
		case change.State.Count > last+1:
			f.finish(fmt.Errorf("the feed has count %d of %s after %d", change.State.Count, change.Key, last))
		case change.State.Count == last+1: // a lower one is a repeat
			f.counts[change.Key]++
			f.had++
		}
	}
	if f.had >= f.wanted {
		f.finish(nil)
	}
	return nil
}

func (f *follower) finish(err error) {
	select {
	case f.done <- err:
	default:
	}
}

func (f *follower) progress() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.had
}

// await waits for the last change, as long as others keep coming.
func (f *follower) await() error {
	for {
		before := f.progress()
		select {
		case err := <-f.done:
			return err
		case <-time.After(patience):
		}
		if f.progress() == before {
			return fmt.Errorf("the feed has stopped at %d changes of %d", before, f.wanted)
		}
	}
}
