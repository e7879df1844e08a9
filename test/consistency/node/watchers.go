package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/vertigo/vertigo/test/consistency/control"
)

const (
	slowSightsIn = 10 // a watcher dawdles after one state in so many
	dawdleFor    = 200 * time.Millisecond
)

var errWatchEnded = errors.New("the watch ended with no error")

// watch returns the stamp of a new watcher's first state. That watcher goes on if the key has no other.
func (s *stockroom) watch(ctx context.Context, c control.Call) (int64, error) {
	ctx, cancel := context.WithCancel(ctx)
	limit := time.AfterFunc(c.Timeout, cancel)
	var stamp int64 // the watcher's, until it sends on began
	began := make(chan error, 1)
	go func() {
		defer cancel()
		who := control.Watcher{Node: s.node, Key: c.Key}
		lasting := false
		ended := errWatchEnded
		for item, err := range items.Watch(ctx, c.Key) {
			if err != nil {
				ended = err
				break
			}
			if !lasting && !limit.Stop() {
				ended = context.DeadlineExceeded
				break
			}
			if !lasting {
				stamp = item.Stamp
				lasting = s.claim(c.Key)
				began <- nil
			}
			if !lasting {
				return
			}
			s.sights.Append(control.Sight{Watcher: who, Item: item})
			if rand.IntN(slowSightsIn) == 0 {
				time.Sleep(dawdleFor)
			}
		}
		if !lasting {
			began <- ended
		} else if open.Err() == nil {
			s.sights.Append(control.Sight{Watcher: who, Error: ended.Error()})
		}
	}()
	err := <-began
	return stamp, err
}

func (s *stockroom) claim(key string) bool {
	_, taken := s.watched.LoadOrStore(key, none{})
	return !taken
}
