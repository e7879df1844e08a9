package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// denials ends the waits that a server's denial has made hopeless. NATS reports one to the error handler
// alone, and the call that caused it succeeds or times out.
type denials struct {
	waits    sync.Map    // from a context.Context to its context.CancelCauseFunc
	retrying atomic.Bool // a reconnection is scheduled
}

const resubscribeWait = 2 * time.Second

func isDenial(err error) bool {
	return errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrMaxSubscriptionsExceeded)
}

// retryUntilDenied is retry, but the next denial ends it, and is its error.
func (d *denials) retryUntilDenied(ctx context.Context, attempt func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	d.waits.Store(ctx, cancel)
	defer d.waits.Delete(ctx)
	err := retry(ctx, attempt)
	cause := context.Cause(ctx)
	if err != nil && isDenial(cause) {
		return cause
	}
	return err
}

func (d *denials) deny(conn *nats.Conn, cause error) {
	for _, cancel := range d.waits.Range {
		cancel.(context.CancelCauseFunc)(cause)
	}
	// A reload can take a subscription away, and only a reconnection asks for it again.
	if strings.Contains(cause.Error(), "for Subscription") && !d.retrying.Swap(true) {
		time.AfterFunc(resubscribeWait, func() {
			d.retrying.Store(false)
			_ = conn.ForceReconnect() // it fails only if the node has closed
		})
	}
}

// permitted returns the server's denial of what try sends, which comes before the answer to a flush.
func (l *link) permitted(ctx context.Context, try func() error) error {
	before := l.conn.LastError()
	err := try()
	if err == nil {
		err = l.conn.FlushWithContext(ctx)
	}
	if last := l.conn.LastError(); isDenial(last) && !errors.Is(last, before) {
		return last
	}
	return err
}

// checkSubjects sends the node a message. Ids are random, so what holds for its subjects holds for any node's.
func (l *link) checkSubjects(ctx context.Context) error {
	var probes *nats.Subscription
	defer func() { _ = probes.Unsubscribe() }() // it fails only if there is none
	subject := l.subject(l.id, "in")
	if err := l.permitted(ctx, func() (err error) {
		if probes, err = l.conn.SubscribeSync(l.subject(l.id, "*")); err != nil {
			return err
		}
		return l.conn.Publish(subject, nil)
	}); err != nil {
		return err
	}
	// A denial of part of a wildcard subscription is never reported.
	if n, _, err := probes.Pending(); err != nil || n > 0 || l.conn.Opts.NoEcho {
		return err
	}
	return fmt.Errorf("%w: the server delivers nothing on %s", nats.ErrPermissionViolation, subject)
}
