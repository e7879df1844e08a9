package workflow

import (
	"bytes"
	"cmp"
	std "context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/resident"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// awaitTimeout stands for none.
const awaitTimeout = 365 * 24 * time.Hour

var askAgain = backoff.Policy{First: time.Millisecond, Longest: time.Second}

// caller is one call about a run, from outside its function.
type caller struct {
	ctx    std.Context //nolint:containedctx // it lasts for that call
	def    *definition
	key    string
	from   *core.Context
	inTurn bool
}

// call runs fn for a key that has been checked, and describes its error.
func (d *definition) call(ctx std.Context, key string, fn func(*caller) error) error {
	from, inTurn, err := resident.Caller(ctx)
	err = cmp.Or(err, d.check(key))
	if err == nil {
		err = explain(fn(&caller{ctx, d, key, from, inTurn}))
	}
	return d.describe(key, err)
}

// Start begins a run. It counts once for a key while its run is kept, so it is safe to repeat; another input gives
// entity.ErrIDReused. It returns once the run is stored, even if the workflow has no host yet.
//
// Given a turn, it commits with that turn or not at all. A conflict is then a parked delivery of the workflow's kind.
func (w Workflow[In, Out]) Start(ctx std.Context, key string, in In) error {
	return w.definition().call(ctx, key, func(c *caller) error {
		start, input, err := encodeStart(c.from.Runtime(), &in)
		if err == nil {
			err = input.storeShape(ctx, c.from.Runtime())
		}
		if err != nil {
			return err
		}
		return deliver(c, c.def.start, start, true, nil, func(stored *storev1.Run) error {
			if exists(stored) && !bytes.Equal(stored.GetIdentity(), start.GetIdentity()) {
				return errReused
			}
			return nil
		})
	})
}

// Cancel has the run's function get [ErrCancelled], with the reason in its text, and returns once that is stored. It
// does nothing to a run that has ended, or has been cancelled. A parked run is cancelled when it goes on, as it does
// after a Retry. Given a turn, it commits with that turn.
func (w Workflow[In, Out]) Cancel(ctx std.Context, key, reason string) error {
	return w.definition().call(ctx, key, func(c *caller) error {
		return deliver(c, c.def.cancel, cancellation(reason), true, nil, func(stored *storev1.Run) error {
			if !exists(stored) {
				return errNoRun
			}
			return nil
		})
	})
}

func cancellation(reason string) *storev1.Mail {
	cause := ErrCancelled
	if reason != "" {
		cause = fmt.Errorf("%w: %s", ErrCancelled, reason)
	}
	return &storev1.Mail{Cancel: true, Error: recordError(cause)}
}

// Retry has a run that is parked go on, and a step that is failing be tried now. It does nothing to any other run that
// has not ended. It needs a host.
func (w Workflow[In, Out]) Retry(ctx std.Context, key string) error {
	return w.definition().call(ctx, key, func(c *caller) error {
		_, err := ask(c, c.def.retry, struct{}{}, true, nil)
		return err
	})
}

// Purge removes a run that has ended or is parked, with its journal, and runs no undo. It needs a host.
func (w Workflow[In, Out]) Purge(ctx std.Context, key string) error {
	return w.definition().call(ctx, key, func(c *caller) error {
		for first := true; ; first = false {
			done, err := ask(c, c.def.purge, struct{}{}, false, nil)
			switch {
			case !first && codeOf(err) != 0: // the run's own reminder has done the rest
				return nil
			case done || err != nil:
				return err
			}
		}
	})
}

// Await waits until the run has ended, with its undos, or until ctx does. It returns what the function returned. It
// waits through a time in which the run is parked, or has no host. In a task it suspends only that task.
func (w Workflow[In, Out]) Await(ctx std.Context, key string) (Out, error) {
	var out Out
	var outcome error
	err := w.definition().call(ctx, key, func(c *caller) error {
		report, err := c.awaitEnd()
		if errors.Is(err, std.Canceled) && c.from.Reached(core.Cancel) { // as a request would say
			err = core.ErrClosed
		}
		if err != nil {
			return err
		}
		outcome = restoreError(report.GetError())
		if outcome == nil {
			out, err = decode[Out](ctx, c.from.Runtime(), "result", report.GetResult())
		}
		return err
	})
	return out, cmp.Or(err, outcome)
}

func (c *caller) awaitEnd() (*storev1.RunReport, error) {
	for tries := 1; ; tries++ {
		report, err := c.askForEnd()
		switch {
		case err == nil && report.GetState() == storev1.RunState_RUN_STATE_UNSPECIFIED:
			return nil, errNoRun
		case err == nil && hasEnded(report.GetState()):
			return report, nil
		case err != nil && !isPassing(err) && !errors.Is(err, eventbus.ErrTimeout) && !errors.Is(err, eventbus.ErrFull):
			return nil, err
		}
		err = c.pause(tries)
		if err != nil {
			return nil, err
		}
	}
}

// askForEnd waits for the host's report. It reads the store instead if there is no host, and once the runtime is
// closing, since a close would wait for a request to another node.
func (c *caller) askForEnd() (*storev1.RunReport, error) {
	rt := c.from.Runtime()
	intake, work, isLive := rt.Root().BeginBackground()
	if !isLive {
		return nil, core.ErrClosed
	}
	work.Done()
	if intake.Err() == nil {
		ctx, cancel := std.WithCancel(c.ctx)
		defer cancel()
		defer rt.AfterDone(intake, cancel)()
		report, err := c.def.await.Request(ctx, c.key, struct{}{}, eventbus.Timeout(awaitTimeout))
		isCutShort := err != nil && intake.Err() != nil
		if !isCutShort && !errors.Is(err, eventbus.ErrNoHandlers) {
			return report, err
		}
	}
	stored, err := c.readRun()
	return reportOf(stored), err
}

// isPassing reports whether a request that is safe to repeat may do better in a moment.
func isPassing(err error) bool {
	if errors.Is(err, core.ErrClosed) {
		return false
	}
	return codeOf(err) == codeBusy || isHostLost(err) || errors.Is(err, entity.ErrNotCommitted) ||
		errors.Is(err, storeclient.ErrUnknown) || errors.Is(err, storeclient.ErrUnavailable)
}

// isHostLost reports whether the key's host has ended before it answered, or its node or the link to that has.
func isHostLost(err error) bool {
	return errors.Is(err, eventbus.ErrGone) || errors.Is(err, peers.ErrUnreachable) || errors.Is(err, peers.ErrDisconnected)
}

// pause precedes another try.
func (c *caller) pause(tries int) error {
	err := core.Sleep(c.ctx, askAgain.Pause(tries))
	if errors.Is(err, std.DeadlineExceeded) {
		return fmt.Errorf("%w: %w", eventbus.ErrTimeout, err)
	}
	return err
}

// ask is a request that waits for a key which is busy, for as long as a request may take. If it is repeatable, it is
// also made again when the key's host has gone.
func ask[Q, R any](c *caller, m method[Q, R], body Q, repeatable bool, opts []eventbus.SendOption) (R, error) {
	rt := c.from.Runtime()
	deadline := rt.Now().Add(packet.DefaultTimeout)
	for tries := 1; ; tries++ {
		reply, err := m.Request(c.ctx, c.key, body, opts...)
		isLost := repeatable && isHostLost(err) && isPassing(err)
		if codeOf(err) != codeBusy && !isLost || rt.Now() >= deadline {
			return reply, err
		}
		err = c.pause(tries)
		if err != nil {
			return reply, err
		}
	}
}

// deliver gets a message to a run: with the caller's turn, or else as a request. If there is no host it is stored for
// one, unless check refuses it by what the store has of the run.
func deliver[Q any](c *caller, m method[Q, struct{}], body Q, repeatable bool, opts []eventbus.SendOption, check func(*storev1.Run) error) error {
	if c.inTurn {
		return m.Send(c.ctx, c.key, body, opts...)
	}
	_, err := ask(c, m, body, repeatable, opts)
	if !errors.Is(err, eventbus.ErrNoHandlers) {
		return err
	}
	stored, err := c.readRun()
	if err == nil {
		err = check(stored)
	}
	if err != nil {
		return err
	}
	return m.Send(c.ctx, c.key, body, opts...)
}
