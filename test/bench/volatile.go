package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
)

var (
	rackets = entity.NewVolatileKind[int]("racket")
	hit     = entity.NewMethod[*ball, *ball](rackets, "hit")
)

// runVolatile compares a request to a volatile entity, one of 1,000, with one to an address.
func runVolatile(out io.Writer, opts options) (err error) {
	rt, err := vertigo.New()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, rt.Close(context.Background())) }()
	if _, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		_, err := echo.Handle(ctx, func(_ context.Context, b *ball) (*ball, error) { b.hops++; return b, nil })
		return errors.Join(err, rackets.Host(ctx, hit.Handle(func(t *entity.Turn[int], b *ball) (*ball, error) {
			*t.State++
			b.hops++
			return b, nil
		})))
	}); err != nil {
		return err
	}
	keys := make([]string, 1000)
	for i := range keys {
		keys[i] = "racket-" + strconv.Itoa(i)
	}
	n, caller := opts.size(500_000), rt.NewContext()
	measure := func(toEntity bool) (float64, error) {
		b, began := new(ball), time.Now()
		var err error
		for i := 0; i < n && err == nil; i++ {
			if toEntity {
				_, err = hit.Request(caller, keys[i%len(keys)], b)
			} else {
				_, err = echo.Request(caller, b)
			}
		}
		if err == nil && b.hops != n {
			err = fmt.Errorf("%d requests of %d were handled", b.hops, n)
		}
		return float64(n) / time.Since(began).Seconds() / 1e6, err
	}
	inTask := func(toEntity bool) (float64, error) {
		result := future.NewPromise[float64](nil)
		if err := caller.Post(func() {
			if rate, err := measure(toEntity); err != nil {
				result.Fail(err)
			} else {
				result.Complete(rate)
			}
		}); err != nil {
			return 0, err
		}
		return result.Future().Await(context.Background())
	}
	for i, from := range []func(bool) (float64, error){inTask, measure} {
		rates, err := compare(opts, []bool{false, true}, from)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "requests from %s, millions a second: %.2f to an address, %.2f to volatile entities (%.2fx)\n",
			[]string{"a task", "a goroutine"}[i], rates[0], rates[1], rates[1]/rates[0])
	}
	return nil
}
