package workflow

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"math"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/entity/room"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// spareRuns is how many runs a host keeps in memory beyond its MaxSteps. The rest wait in the store.
	spareRuns = 4096
	// replaysAtOnce bounds the journals that are being read.
	replaysAtOnce = 16
)

var role = executor.NewRole("workflow")

// host is one life of an instance, as it serves one workflow. It does not change once it is serving.
type host struct {
	settings
	observers
	def   *definition
	ctx   *core.Context
	rt    *core.Runtime
	store *storeclient.Client
	life  []byte // random
	// function decodes the input, calls the user's function, and encodes its result.
	function       func(*Run, *storev1.Value) (encoded, error)
	steps, replays room.Gate
}

// Host makes the instance run the workflow until it ends. Each run belongs to one of the instances that host it, on any
// node. fn is a task of that instance, and so may read the verticle's fields, but must do the same whenever it is run
// with the same results. A panic parks its run, and is reported; it does not fail the instance.
//
// Host tries the parked runs again. The first Host on a store raises that store's format to 2, so a program built with
// a version of this module that has no workflows can no longer open it.
func (w Workflow[In, Out]) Host(ctx *context.Context, fn func(*Run, In) (Out, error), opts ...Option) error {
	h := &host{def: w.definition(), ctx: (*core.Context)(ctx), settings: settings{keep: defaultKeep, maxSteps: defaultMaxSteps}}
	h.function = func(r *Run, input *storev1.Value) (encoded, error) {
		in, err := decode[In](h.ctx.Public(), h.rt, "input", input)
		r.require(err)
		out, err := fn(r, in)
		if err != nil {
			return encoded{}, err
		}
		result, err := encode(h.rt, "result", &out)
		r.require(err)
		return result, nil
	}
	misfit := cmp.Or(codec.For[In]().Err(), codec.For[Out]().Err())
	var err error
	switch {
	case ctx == nil:
		err = core.ErrNilContext
	case fn == nil:
		err = errors.New("the function is nil")
	case misfit != nil:
		err = fmt.Errorf("%w: %w", eventbus.ErrType, misfit)
	default:
		err = h.serve(opts)
	}
	return h.def.describe("", err)
}

func (h *host) serve(opts []Option) error {
	d := h.def
	err := cmp.Or(d.err, option.Apply(&h.settings, opts))
	if err != nil {
		return err
	}
	h.rt, h.life = h.ctx.Runtime(), []byte(rand.Text())
	h.store, err = storeclient.Of(h.ctx.Public(), h.rt)
	if err != nil {
		return err
	}
	err = h.store.RequireFormat(h.ctx.Public(), records.WorkflowFormat)
	if err != nil {
		return err
	}
	h.observers = observersOf(h.rt, d)
	start := func(fn func()) { h.rt.Go(role, fn) }
	h.steps.Init(int64(h.maxSteps), start)
	h.replays.Init(replaysAtOnce, start)
	return d.kind.Host((*context.Context)(h.ctx),
		resident.Allow(min(h.maxSteps, math.MaxInt32/4)+spareRuns).(entity.Option),
		entity.IdleAfter(minLinger),
		d.start.Handle(h.onStart),
		d.signal.Handle(h.onSignal),
		d.cancel.Handle(h.onCancel),
		d.answer.Handle(h.onAnswer),
		d.await.View(h.onAwait),
		d.report.View(h.onReport),
		d.retry.Handle(h.onRetry),
		d.wake.Handle(h.onWake),
		d.work.Handle(h.onWork),
		d.purge.Handle(h.onPurge),
	)
}
