package deploy_test

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

func TestMain(m *testing.M) {
	testutil.SeedProperties()
	goleak.VerifyTestMain(m)
}

// world applies random operations, many at once, and keeps the books.
type world struct {
	*testutil.Runtime
	lives       testutil.List[*life]
	fates       testutil.List[int] // one entry each time that a message is handled, refused or dead
	deployments testutil.List[*deploy.Deployment]
}

type life struct {
	world         *world
	failsToStart  bool
	stops, closes atomic.Int32
}

func (l *life) Start(ctx *vertigo.Context) error {
	l.world.lives.Add(l)
	ctx.OnClose(func(context.Context) error { l.closes.Add(1); return nil })
	_, err := ask.Handle(ctx, func(_ context.Context, id int) (string, error) {
		l.world.fates.Add(id)
		switch id % 11 {
		case 0:
			panic(io.EOF)
		case 1:
			_, _ = deploy.Func(ctx, func(*vertigo.Context) error { return nil }) // a child, if there is still time
		case 2, 3:
			return "", vertigo.Sleep(ctx, 3*time.Millisecond)
		}
		return "", nil
	}, eventbus.Capacity(4))
	if l.failsToStart {
		return errors.Join(vertigo.Sleep(ctx, time.Millisecond), io.ErrClosedPipe)
	}
	return err
}

func (l *life) Stop(context.Context) error {
	l.stops.Add(1)
	return nil
}

func (w *world) operation(t *rapid.T, nextID func() int) func() {
	fails := rapid.IntRange(0, 5).Draw(t, "fails") == 5
	construct := func() *life { return &life{world: w, failsToStart: fails} }
	pick := rapid.IntRange(0, 99).Draw(t, "pick")
	onOne := func(act func(*deploy.Deployment) error) func() {
		return func() {
			if all := w.deployments.All(); len(all) > 0 && errors.Is(act(all[pick%len(all)]), context.DeadlineExceeded) {
				t.Errorf("a stop ran into its deadline")
			}
		}
	}
	sending := func(send func(int) error) func() {
		id := nextID()
		return func() {
			if failure, ok := errors.AsType[*eventbus.Error](send(id)); ok && !failure.Delivered {
				w.fates.Add(id)
			}
		}
	}
	switch kind := rapid.IntRange(0, 15).Draw(t, "operation"); {
	case kind < 3:
		opts := []deploy.Option{
			deploy.Instances(1 + pick%2), []deploy.Option{deploy.Config(1), deploy.Worker(), deploy.MultiThreadedWorker()}[kind],
			deploy.Supervise([]actor.Policy{actor.Restart(2, time.Minute), actor.Restart(9, time.Minute), actor.Resume(), actor.Stop(), actor.Escalate()}[pick%5]),
		}
		return func() {
			if d, err := deploy.Verticle(w.Ctx, construct, opts...); err == nil {
				w.deployments.Add(d)
			}
		}
	case kind == 3:
		return onOne(func(d *deploy.Deployment) error { return d.Undeploy(w.Ctx) })
	case kind == 4:
		return onOne(func(d *deploy.Deployment) error { return deploy.Replace(w.Ctx, d, construct) })
	case kind < 11:
		return sending(func(id int) error { return ask.Send(w.Ctx, id) })
	default:
		return sending(func(id int) error { return testutil.Err(ask.Request(w.Ctx, id)) })
	}
}

func TestEveryLifeEndsOnceAndEveryMessageIsAccountedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w, sent, start := &world{Runtime: testutil.New(t, vertigo.WithEventLoops(2))}, 0, time.Now()
			eventbus.From(w.Ctx).OnDeadLetter(func(letter eventbus.DeadLetter) {
				if !letter.Reply && !errors.Is(letter.Reason, io.EOF) { // what panicked was handled too
					w.fates.Add(letter.Body.(int))
				}
			})
			var running sync.WaitGroup
			for range rapid.IntRange(20, 120).Draw(t, "steps") {
				running.Go(w.operation(t, func() int { sent++; return sent - 1 }))
				time.Sleep(time.Duration(max(0, rapid.IntRange(-8, 4).Draw(t, "pause"))) * time.Millisecond)
			}
			testutil.OK(t, w.Close(context.Background()))
			running.Wait()
			if took := time.Since(start); took > 10*time.Second {
				t.Errorf("it took %v, so something timed out", took)
			}
			testutil.Are(t, slices.Sorted(slices.Values(w.fates.All())), testutil.Count(sent)...)
			for _, l := range w.lives.All() {
				if l.closes.Load() != 1 || l.stops.Load() > 1 || l.failsToStart && l.stops.Load() > 0 {
					t.Errorf("a life had %d closes and %d stops", l.closes.Load(), l.stops.Load())
				}
			}
		})
	})
}

func TestAnUndeployedVerticleIsCollected(t *testing.T) {
	testutil.EachKind(t, func(t *testing.T, r *testutil.Runtime, kind []deploy.Option) {
		var state weak.Pointer[[1024]byte]
		d := r.Deploy(func(ctx *vertigo.Context) error {
			own := new([1024]byte)
			state = weak.Make(own)
			ctx.Put("state", own)
			ctx.Every(time.Hour, func() { own[0]++ })
			return testutil.Err(ask.Handle(ctx, func(context.Context, int) (string, error) { return string(own[:1]), nil }))
		}, kind...)
		testutil.Must(ask.Request(r.Ctx, 0))
		testutil.OK(t, d.Undeploy(r.Ctx))
		time.Sleep(2 * time.Hour)
		runtime.GC()
		testutil.Equal(t, state.Value(), nil)
		runtime.KeepAlive(d)
	})
}
