package jetstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/subjects"
)

const (
	// askEvery is how long a call is in trouble before it asks for a cause, and how often the backend asks.
	askEvery = 100 * time.Millisecond
	// takeOver is how long a call waits for other servers to take over from one that has failed. An election is shorter.
	takeOver = 12 * time.Second
	// faultLasts is how long an answer is believed. A server that is still failing has said so again by then.
	faultLasts = longestSilence + time.Second
)

var errFault = errors.New("a NATS server cannot write to its disk")

// faultWatch learns why calls get nowhere. JetStream is silent when its disk fails, but an embedded server tells.
// Calls go on trying while they ask, since no answer comes in an ordinary election.
type faultWatch struct {
	conn    *nats.Conn
	subject string
	sub     *nats.Subscription

	asked  atomic.Pointer[time.Time]
	latest atomic.Pointer[fault] // only the subscription writes it
}

type fault struct {
	err   error
	heard time.Time
	alone bool
}

func (f *faultWatch) start(conn *nats.Conn, namespace string) (err error) {
	f.conn = conn
	f.subject = subjects.Fault(namespace)
	f.sub, err = conn.Subscribe(conn.NewInbox(), func(msg *nats.Msg) {
		if statusOf(msg) != "" {
			return
		}
		f.latest.Store(&fault{
			err:   fmt.Errorf("%w: %.1000s", errFault, msg.Data),
			heard: time.Now(),
			alone: msg.Header.Get(subjects.FaultAlone) != "",
		})
	})
	return err
}

func (f *faultWatch) close() {
	_ = f.sub.Unsubscribe() // it fails only if there is no subscription left
}

func (f *faultWatch) ask() {
	now := time.Now()
	last := f.asked.Load()
	if last != nil && now.Sub(*last) < askEvery || !f.asked.CompareAndSwap(last, &now) {
		return
	}
	_ = f.conn.PublishRequest(f.subject, f.sub.Subject, nil) // the next try asks again
}

// heardSince ignores what was said before a call began, since the server may have recovered.
func (f *faultWatch) heardSince(began time.Time) *fault {
	latest := f.latest.Load()
	if latest == nil || latest.heard.Before(began) || time.Since(latest.heard) > faultLasts {
		return nil
	}
	return latest
}

// since returns the fault that has been reported during a call, or nil.
func (f *faultWatch) since(began time.Time) error {
	latest := f.heardSince(began)
	if latest == nil {
		return nil
	}
	return latest.err
}

// explain is since for a commit whose answer is lost. It gives a lone server a moment to tell. In a cluster the usual
// cause is a change of leader, after which the caller is not to be held up.
func (f *faultWatch) explain(ctx context.Context, began time.Time) error {
	if f.conn.ConnectedClusterName() == "" {
		ctx, cancel := context.WithTimeout(ctx, readSilence)
		defer cancel()
		_ = retryPauses.Retry(ctx, func(int) (done bool) { // there may be no fault
			f.ask()
			return f.heardSince(began) != nil
		})
	}
	return f.since(began)
}

// verdict is for a call whose try has failed. It returns the fault with which to end the call, or nil to go on.
func (f *faultWatch) verdict(began time.Time) error {
	waited := time.Since(began)
	if waited < askEvery {
		return nil
	}
	f.ask()
	latest := f.heardSince(began)
	if latest == nil || !latest.alone && waited < takeOver {
		return nil
	}
	return latest.err
}
