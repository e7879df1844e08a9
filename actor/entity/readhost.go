package entity

import (
	std "context"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/telemetry"
	"github.com/vertigo/vertigo/proto/storev1"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// What a host does with a state outside a turn. Its interceptors and its Schema's function may use the verticle's
// fields, and so run as its tasks. All else runs beside those, so that a turn which blocks does not hold it up.

// stateEncoding is that of a value which is a wirev1.StateReply.
const stateEncoding codec.Encoding = -2

// committed is a state that has been read for some calls.
type committed struct {
	state  *storev1.State // nil if there is none
	digest string

	// The reply that host has made of it, or why there is none.
	host  *host
	reply value
	err   error
}

// answerRead ends c, now or in a task. The caller holds no lock, and may wait.
func (h *host) answerRead(c *call, found *committed) {
	if c.race.Has(reply.Ended) {
		c.endRead(value{}, errSenderGone)
		return
	}
	if c.to.method == showMethod { // which no interceptor guards, since an operator may read the store
		c.endRead(h.stateReply(found, h.state.toJSON))
		return
	}
	if found.host != h {
		found.host = h
		found.reply, found.err = h.stateReply(found, func(state *encodedState) ([]byte, error) { return state.data, nil })
	}
	answer, err := found.reply, found.err
	if len(h.interceptors) == 0 {
		c.race.Begin()
		c.endRead(answer, err)
	} else if !h.ctx.Post(func() { h.interceptRead(c, answer, err) }) {
		c.endRead(value{}, errHostGone)
	}
}

func (h *host) stateReply(found *committed, encode func(*encodedState) ([]byte, error)) (value, error) {
	answer := &wirev1.StateReply{Digest: []byte(found.digest)}
	if found.state != nil {
		err := h.apart(func() error {
			return h.withUpgrade(found.state, func() error {
				adopted, err := h.state.adopt(found.state)
				if err == nil {
					answer.Encoding = int32(h.state.encoding())
					answer.Data, err = encode(adopted)
				}
				return err
			})
		})
		if err != nil && !isPanic(err) {
			return value{}, readFailure(err)
		}
		if err != nil {
			return value{}, err
		}
	}
	return value{data: records.Encode(answer), encoding: stateEncoding}, nil
}

// interceptRead is a task.
func (h *host) interceptRead(c *call, answer value, err error) {
	if !c.race.Begin() {
		c.endRead(value{}, errSenderGone)
		return
	}
	ctx, cancel := std.WithTimeout(h.ctx.Public(), h.turnLimit)
	defer cancel()
	core.Guard(func() {
		outcome := err
		err = c.intercept(telemetry.Extract(ctx, &c.headers), h.interceptors, func() error { return outcome })
	}, func(panicked error) {
		if panicked != nil {
			err = panicked
			h.ctx.ReportHarmless(panicked)
		} else if err != nil && h.ctx.Reached(core.Cancel) {
			err = errHostGone
		}
		c.endRead(answer, err)
	})
}

// endRead answers a read that its host has counted. The caller holds no lock.
func (c *call) endRead(answer value, err error) {
	if err == nil {
		c.turn.reply = answer
	}
	c.turn.err = err
	c.host.reads.Add(-1)
	c.answer()
}

// loadState returns a stored state as a *S. The caller is within apart.
func (h *host) loadState(record *storev1.State) (state any, err error) {
	err = h.withUpgrade(record, func() (err error) {
		state, err = h.state.load(record)
		return err
	})
	return state, err
}

// withUpgrade calls fn, as a task if reading the record needs the Schema's function.
func (h *host) withUpgrade(record *storev1.State, fn func() error) error {
	if h.state.upgrades(record) {
		return h.ctx.Call(fn)
	}
	return fn()
}

// apart runs users' code on a goroutine of its own, and waits for it. A panic or runtime.Goexit is reported and returned.
func (h *host) apart(fn func() error) (err error) {
	var done executor.Signal
	h.kind.registry.start(func() {
		core.Enter(h.ctx)
		defer core.Leave()
		core.Guard(func() { err = fn() }, func(panicked error) {
			if panicked != nil {
				err = panicked
				h.ctx.Enqueue(func() { h.ctx.Report(panicked) })
			}
			done.Fire()
		})
	})
	done.WaitRegardless()
	return err
}
