package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	pingInterval  = time.Second // the watchdog gives a silent link up after four
	reconnectWait = 250 * time.Millisecond
	// maxPingsOutstanding ends a link on which data still moves and the server has long answered nothing.
	maxPingsOutstanding = 300
)

func (l *link) connect(servers string) (err error) {
	l.conn, err = nats.Connect(servers, slices.Concat(
		[]nats.Option{
			nats.Name("vertigo " + l.id), nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(3),
			nats.FlusherTimeout(0), nats.ReconnectWait(reconnectWait),
		},
		l.client,
		[]nats.Option{
			func(o *nats.Options) error { o.AllowReconnect = true; return nil },
			nats.MaxReconnects(-1), nats.ReconnectBufSize(-1), nats.IgnoreAuthErrorAbort(), nats.RetryOnFailedConnect(false),
			nats.DisconnectErrHandler(func(conn *nats.Conn, err error) {
				if last := conn.LastError(); conn.IsClosed() && last != nil { // as over WebSocket, where no errorScanner can look
					err = fmt.Errorf("the client has closed for good: %w", last)
				}
				l.setConnected(false, err)
			}),
			nats.ReconnectHandler(func(*nats.Conn) { l.setConnected(true, nil) }),
			nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) {
				if isDenial(err) {
					l.deny(conn, err)
				}
				l.logger().Error("NATS reports an error", "error", err)
			}),
			wrapDialer(servers),
		},
	)...)
	if bad, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("the URL is not valid: %w", bad.Err) // without the URL, which may hold a password
	} else if err != nil {
		return fmt.Errorf("connecting to NATS: %w", err)
	}
	l.setConnected(true, nil)

	limit, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	if err = retry(limit, l.checkSubjects); err != nil {
		err = fmt.Errorf("trying the subjects %s: %w", l.subject("*", "*"), err)
	} else if l.js, err = jetstream.New(l.conn); err == nil {
		l.membership.KeyValue, l.membership.stream, err = l.Bucket(limit, "nodes", membershipTTL)
	}
	if err != nil {
		l.conn.Close()
	}
	return err
}
