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
	"github.com/vertigo/vertigo/internal/rig"
)

func version(name string, published *rig.List[int], startErr error) scripted {
	return scripted{start: func(ctx *vertigo.Context) error {
		var suffix string
		rig.Must(ask.Handle(ctx, func(handling context.Context, _ int) (string, error) {
			return name + suffix, vertigo.Sleep(handling, time.Millisecond)
		}))
		if index, _ := ctx.Instance(); index == 0 {
			rig.Must(jobs.Consume(ctx, func(e eventbus.Event[int]) { published.Add(e.Body()) }))
		}
		return errors.Join(ctx.Config(&suffix), vertigo.Sleep(ctx, 5*time.Millisecond), startErr)
	}}
}

func TestReplaceUnderLoadFailsNoRequestAndDoublesNoPublish(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var published rig.List[int]
		var answers rig.List[string]
		d := rig.Must(version("v0", &published, nil).deploy(r.Ctx, deploy.Instances(3), deploy.Config("!")))
		var load sync.WaitGroup
		load.Go(func() {
			for i := range 200 {
				rig.Is(t, askAndPublish(&answers, r, i), nil)
			}
		})
		id := d.ID()
		rig.Is(t, deploy.Replace(r.Ctx, d, version("broken", &published, io.EOF).build), io.EOF)
		for i := range 10 {
			opts := [][]deploy.Option{{deploy.Worker()}, {deploy.LoopGroup("g")}}[i%2]
			rig.OK(t, deploy.Replace(r.Ctx, d, version(fmt.Sprint("v", i+1), &published, nil).build, opts...))
		}
		load.Wait()
		synctest.Wait()
		rig.Are(t, slices.Compact(answers.All()), "v0!", "v1!", "v2!", "v3!", "v4!", "v5!", "v6!", "v7!", "v8!", "v9!", "v10!")
		rig.Are(t, slices.Sorted(slices.Values(published.All())), rig.Count(200)...)
		rig.Are(t, deploy.From(r.Ctx).List(), d)
		rig.Equal(t, fmt.Sprint(d.ID(), d.Err(), r.Dead.Len()), id+"<nil> 0")

		rig.OK(t, d.Undeploy(r.Ctx))
		rig.Is(t, deploy.Replace(r.Ctx, d, scripted{}.build), deploy.ErrUndeployed)
	})
}

func askAndPublish(answers *rig.List[string], r *rig.Rig, i int) error {
	answer, err := ask.Request(r.Ctx, i)
	answers.Add(answer)
	return errors.Join(err, jobs.Publish(r.Ctx, i))
}

func TestReplacementsTakeTurnsAndMayComeFromInside(t *testing.T) {
	rig.Run(t, func(t *testing.T, r *rig.Rig) {
		var events rig.List[string]
		slow := scripted{events: &events, start: func(ctx *vertigo.Context) error { return vertigo.Sleep(ctx, time.Second) }}
		ctx, d := r.Instance()
		rig.Must(ask.Handle(ctx, func(handling context.Context, _ int) (string, error) {
			return "", deploy.Replace(handling, d, slow.build)
		}))
		rig.Takes(t, time.Second, func() { rig.Must(ask.Request(r.Ctx, 0)) })

		var replacements sync.WaitGroup
		for range 2 {
			replacements.Go(func() { rig.Is(t, deploy.Replace(r.Ctx, d, slow.build), nil) })
		}
		rig.Takes(t, 2*time.Second, replacements.Wait)
		replacements.Go(func() { rig.Is(t, deploy.Replace(r.Ctx, d, slow.build), deploy.ErrUndeployed) })
		synctest.Wait()
		rig.OK(t, d.Undeploy(r.Ctx))
		replacements.Wait()
		rig.Are(t, sorted(&events), slices.Concat(slices.Repeat([]string{"close "}, 4),
			slices.Repeat([]string{"start "}, 4), slices.Repeat([]string{"stop "}, 4))...)
	})
}
