package main

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
)

func oneAddress(int) eventbus.Topic[*ball] { return forth }

func ignore(eventbus.Event[*ball]) {}

func consumeEach(ctx *vertigo.Context, n int, topic func(int) eventbus.Topic[*ball], handle func(eventbus.Event[*ball]),
	opts ...eventbus.ConsumeOption,
) (consumers []*eventbus.Consumer, err error) {
	consumers = make([]*eventbus.Consumer, n)
	for i := 0; i < n && err == nil; i++ {
		consumers[i], err = topic(i).Consume(ctx, handle, opts...)
	}
	return consumers, err
}

// closeBusyConsumers closes consumers of distinct addresses while their handlers wait, and then lets those finish.
func closeBusyConsumers(ctx *vertigo.Context, n int) (float64, error) {
	var begun, finished sync.WaitGroup
	release := future.NewPromise[bool](nil)
	defer release.Complete(true)
	finished.Add(n)
	consumers, err := consumeEach(ctx, n, numbered, func(eventbus.Event[*ball]) {
		defer finished.Done()
		begun.Done()
		_, _ = release.Future().Await(ctx) // it is never failed
	})
	if err == nil {
		err = sendToEach(ctx, n, numbered, &begun)
	}
	if err != nil {
		return 0, err
	}
	return milliseconds(func() (err error) {
		for _, c := range consumers {
			err = errors.Join(err, c.Close())
		}
		release.Complete(true)
		finished.Wait()
		return err
	})
}

// waitForFullPool has n callers wait for n full consumers of one address, which then make room.
func waitForFullPool(ctx *vertigo.Context, n int) (float64, error) {
	var handled sync.WaitGroup
	handled.Add(2 * n)
	consumers, err := consumeEach(ctx, n, oneAddress, func(eventbus.Event[*ball]) { handled.Done() }, eventbus.Capacity(1))
	if err != nil {
		return 0, err
	}
	for _, c := range consumers {
		c.Pause()
	}
	for range n {
		if err := forth.Send(ctx, nil); err != nil {
			return 0, err
		}
	}
	return milliseconds(func() (err error) {
		sent := make(chan error, n)
		for range n {
			err = errors.Join(err, ctx.Post(func() { sent <- forth.SendWait(ctx, nil) }))
		}
		err = errors.Join(err, ctx.Post(func() { // tasks begin in order, so every caller is waiting
			for _, c := range consumers {
				c.Resume()
			}
		}))
		for i := 0; i < n && err == nil; i++ {
			err = <-sent
		}
		if err == nil {
			handled.Wait()
		}
		return err
	})
}

// refuseBesideSnapshots returns the longest that a full consumer took to refuse a Send, during snapshots of n addresses.
func refuseBesideSnapshots(ctx *vertigo.Context, n int) (float64, error) {
	const snapshots = 3
	if _, err := consumeEach(ctx, n, numbered, ignore); err != nil {
		return 0, err
	}
	eventbus.From(ctx).OnDeadLetter(func(eventbus.DeadLetter) {}) // the message that fills it ends as one
	full, err := forth.Consume(ctx, ignore, eventbus.Capacity(1))
	if err != nil {
		return 0, err
	}
	full.Pause()
	if err := forth.Send(ctx, nil); err != nil {
		return 0, err
	}
	taken := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < snapshots && err == nil; i++ {
			var s *inspect.Snapshot
			if s, err = inspect.Take(ctx); err == nil && len(s.Addresses) != n+1 {
				err = fmt.Errorf("a snapshot has %d addresses of %d", len(s.Addresses), n+1)
			}
		}
		taken <- err
	}()
	var longest time.Duration
	for len(taken) == 0 {
		time.Sleep(50 * time.Microsecond) // a sender that never rests would time its own preemption
		began := time.Now()
		refusal := forth.Send(ctx, nil)
		longest = max(longest, time.Since(began))
		if !errors.Is(refusal, eventbus.ErrFull) {
			return 0, errors.Join(errors.New("a Send was not refused as full"), refusal, <-taken)
		}
	}
	return longest.Seconds() * 1000, <-taken
}
