package deploy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func version(name string, published *testutil.List[int], startErr error) scripted {
	return scripted{start: func(ctx *vertigo.Context) error {
		var suffix string
		testutil.Must(ask.Handle(ctx, func(handling context.Context, _ int) (string, error) {
			return name + suffix, vertigo.Sleep(handling, time.Millisecond)
		}))
		if index, _ := ctx.Instance(); index == 0 {
			testutil.Must(jobs.Consume(ctx, func(e eventbus.Event[int]) { published.Add(e.Body()) }))
		}
		return errors.Join(ctx.Config(&suffix), vertigo.Sleep(ctx, 5*time.Millisecond), startErr)
	}}
}

func TestReplaceUnderLoadFailsNoRequestAndDoublesNoPublish(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var published testutil.List[int]
		var answers testutil.List[string]
		d := testutil.Must(version("v0", &published, nil).deploy(r.Ctx, deploy.Instances(3), deploy.Config("!")))
		var load sync.WaitGroup
		load.Go(func() {
			for i := range 200 {
				testutil.Is(t, askAndPublish(&answers, r, i), nil)
			}
		})
		id := d.ID()
		testutil.Is(t, deploy.Replace(r.Ctx, d, version("broken", &published, io.EOF).build), io.EOF)
		for i := range 10 {
			opts := [][]deploy.Option{{deploy.Worker()}, {deploy.LoopGroup("g")}}[i%2]
			testutil.OK(t, deploy.Replace(r.Ctx, d, version(fmt.Sprint("v", i+1), &published, nil).build, opts...))
		}
		load.Wait()
		synctest.Wait()
		testutil.Are(t, slices.Compact(answers.All()), "v0!", "v1!", "v2!", "v3!", "v4!", "v5!", "v6!", "v7!", "v8!", "v9!", "v10!")
		testutil.Are(t, slices.Sorted(slices.Values(published.All())), testutil.Count(200)...)
		testutil.Are(t, deploy.From(r.Ctx).List(), d)
		testutil.Equal(t, fmt.Sprint(d.ID(), d.Err(), r.Dead.Len()), id+"<nil> 0")

		testutil.OK(t, d.Undeploy(r.Ctx))
		testutil.Is(t, deploy.Replace(r.Ctx, d, scripted{}.build), deploy.ErrUndeployed)
	})
}

func askAndPublish(answers *testutil.List[string], r *testutil.Runtime, i int) error {
	answer, err := ask.Request(r.Ctx, i)
	answers.Add(answer)
	return errors.Join(err, jobs.Publish(r.Ctx, i))
}

func TestReplacementsTakeTurnsAndMayComeFromInside(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		var events testutil.List[string]
		slow := scripted{events: &events, start: func(ctx *vertigo.Context) error { return vertigo.Sleep(ctx, time.Second) }}
		ctx, d := r.Instance()
		testutil.Must(ask.Handle(ctx, func(handling context.Context, _ int) (string, error) {
			return "", deploy.Replace(handling, d, slow.build)
		}))
		testutil.Takes(t, time.Second, func() { testutil.Must(ask.Request(r.Ctx, 0)) })

		var replacements sync.WaitGroup
		for range 2 {
			replacements.Go(func() { testutil.Is(t, deploy.Replace(r.Ctx, d, slow.build), nil) })
		}
		testutil.Takes(t, 2*time.Second, replacements.Wait)
		replacements.Go(func() { testutil.Is(t, deploy.Replace(r.Ctx, d, slow.build), deploy.ErrUndeployed) })
		synctest.Wait()
		testutil.OK(t, d.Undeploy(r.Ctx))
		replacements.Wait()
		testutil.Are(t, sorted(&events), slices.Concat(slices.Repeat([]string{"close "}, 4),
			slices.Repeat([]string{"start "}, 4), slices.Repeat([]string{"stop "}, 4))...)
	})
}

func TestCloseDoesNotWaitLongForAReplacementsStart(t *testing.T) {
	testutil.Run(t, func(t *testing.T, r *testutil.Runtime) {
		_, d := r.Instance()
		stuck := scripted{start: func(ctx *vertigo.Context) error { return vertigo.Sleep(ctx, time.Hour) }}
		replaced := make(chan error)
		go func() { replaced <- deploy.Replace(t.Context(), d, stuck.build) }()
		synctest.Wait()
		testutil.Takes(t, time.Second, func() { testutil.OK(t, r.Close(t.Context())) })
		testutil.Is(t, <-replaced, deploy.ErrUndeployed)
	})
}
