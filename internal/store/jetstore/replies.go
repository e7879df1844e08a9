package jetstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/container"
)

var errSilence = errors.New("JetStream does not answer")

// replies is one subscription for the answers to all requests, of which each may have many.
type replies struct {
	conn   *nats.Conn
	prefix string
	sub    *nats.Subscription

	mu        sync.Mutex // guards the exchanges' queues too
	exchanges map[string]*exchange
	last      uint64
}

// exchange receives, in order, what is sent to its reply subjects. One goroutine uses it.
type exchange struct {
	*replies
	id      string
	queue   container.FIFO[*nats.Msg] // each request bounds its answers
	arrived chan struct{}
}

func subscribe(conn *nats.Conn) (r *replies, err error) {
	r = &replies{conn: conn, prefix: conn.NewInbox() + ".", exchanges: map[string]*exchange{}}
	if r.sub, err = conn.Subscribe(r.prefix+"*.*", r.receive); err != nil {
		return nil, err
	}
	return r, r.sub.SetPendingLimits(-1, -1)
}

func (r *replies) receive(msg *nats.Msg) {
	id, _, _ := strings.Cut(strings.TrimPrefix(msg.Subject, r.prefix), ".")
	r.mu.Lock()
	defer r.mu.Unlock()
	if x := r.exchanges[id]; x != nil {
		x.queue.Push(msg)
		select {
		case x.arrived <- struct{}{}:
		default:
		}
	}
}

func (r *replies) begin() *exchange {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	x := &exchange{replies: r, id: strconv.FormatUint(r.last, 36), arrived: make(chan struct{}, 1)}
	r.exchanges[x.id] = x
	return x
}

func (x *exchange) end() {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.exchanges, x.id)
}

// reply returns a reply subject. The label tells the exchange's requests apart.
func (x *exchange) reply(label string) string { return x.prefix + x.id + "." + label }

func (x *exchange) ask(subject string, request any) error {
	data, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return x.conn.PublishRequest(subject, x.reply("answer"), data)
}

func (x *exchange) next(ctx context.Context, timeout time.Duration) (*nats.Msg, error) {
	if msg := x.pop(); msg != nil {
		return msg, nil
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for {
		select {
		case <-x.arrived:
			if msg := x.pop(); msg != nil {
				return msg, nil
			}
		case <-timer.C:
			return nil, errSilence
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", errSilence, ctx.Err())
		}
	}
}

func (x *exchange) pop() *nats.Msg {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.queue.Len() == 0 {
		return nil
	}
	return x.queue.Pop()
}

// The statuses of answers that carry no message.
const (
	statusEnd          = "204"
	statusNotFound     = "404"
	statusTooMany      = "413"
	statusNoResponders = "503"
)

func statusOf(msg *nats.Msg) string { return msg.Header.Get("Status") }

// decode reads one of JetStream's answers in JSON, and returns the error that it reports, if any.
func decode[T any](msg *nats.Msg, into *T, reported **jetstream.APIError) error {
	if statusOf(msg) == statusNoResponders {
		return nats.ErrNoResponders
	}
	if err := json.Unmarshal(msg.Data, into); err != nil {
		return fmt.Errorf("JetStream's answer is malformed: %w", err)
	}
	if *reported != nil {
		return *reported
	}
	return nil
}

func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}
