package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/vertigo/vertigo/shareddata"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// lossNotice is how long a node that reaches the store has to notice that it has lost its lease.
const lossNotice = 30 * time.Second

var (
	values = shareddata.NewMap[int64]("values")
	guards = shareddata.NewMap[uint64]("guards") // the highest token of each lock
)

func callSharedData(ctx context.Context, c control.Call) control.Answer {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	var value int64
	var wrote bool
	var err error
	counter := shareddata.NewCounter(c.Key)
	switch c.Action {
	case control.MapGet:
		value, _, err = values.Get(ctx, c.Key)
	case control.MapPut:
		err = values.Put(ctx, c.Key, c.ID)
	case control.MapPutIfAbsent:
		if value, wrote, err = values.PutIfAbsent(ctx, c.Key, c.ID); wrote {
			value = 0
		}
	case control.MapUpdate:
		_, err = values.Update(ctx, c.Key, func(old int64, _ bool) (int64, error) {
			value = old
			return c.ID, nil
		})
	case control.MapDelete:
		err = values.Delete(ctx, c.Key)
	case control.CounterAdd:
		value, err = counter.Add(ctx, 1)
	case control.CounterGet:
		value, err = counter.Get(ctx)
	case control.CounterSwap:
		if wrote, err = counter.CompareAndSet(ctx, c.N, c.N+1); wrote {
			value = 1
		}
	default:
		log.Fatalf("there is no action %q", c.Action)
	}
	if err != nil {
		return failure(err, !errors.Is(err, shareddata.ErrOutcomeUnknown))
	}
	return control.Answer{Outcome: control.Done, Value: value}
}

// holdLock gives the timeout to the wait alone, so that only a lost lease or a close ends the holder's context.
func holdLock(ctx context.Context, c control.Call) control.Answer {
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	timeout := time.AfterFunc(c.Timeout, cancel)
	defer timeout.Stop()
	a := control.Answer{Outcome: control.Done}
	if err := shareddata.NewLock(c.Key).Do(waiting, func(held context.Context, token uint64) error {
		timeout.Stop()
		a.Value, a.Shared = int64(token), isShared(held, c.Key, token)
		return nil
	}); err != nil {
		return failure(err, true)
	}
	return a
}

// isShared reports whether a later holder comes while this one's context lasts.
func isShared(held context.Context, lock string, token uint64) bool {
	if _, err := guards.Update(held, lock, func(seen uint64, _ bool) (uint64, error) { return max(seen, token), nil }); err != nil {
		return false
	}
	time.Sleep(10 * time.Millisecond)
	if seen, _, err := guards.Get(held, lock); err != nil || seen <= token {
		return false
	}
	select {
	case <-held.Done():
		return false
	case <-time.After(lossNotice):
		return true
	}
}
