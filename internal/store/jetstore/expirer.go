package jetstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// expiryDelay gathers the subjects of many commits into one batch.
	expiryDelay = 100 * time.Millisecond
	expiryPause = time.Second // after a failure
	// abandonedAfter is the age at which a reader takes over a message from its writer, who may have died.
	abandonedAfter = 5 * time.Second
	// Past these bounds, what is left stays until a reader takes it over.
	maxExpiries   = 500_000
	closePatience = 2 * time.Second
)

// expirer has the server remove tombstones and records with a TTL, by replacing each with a copy that expires.
//
// A commit cannot write them so itself. The server stores a message and then removes the one before, and if it is
// killed in between it keeps both. Once the newer had expired, the older would be the record again. The same kill
// during a copy is harmless, since the original reads the same.
//
// Its goroutine runs for as long as there are subjects: whoever finds none running starts it, under mu, and it
// leaves under mu too.
type expirer struct {
	ctx     context.Context
	cancel  context.CancelFunc
	closing chan struct{}
	running sync.WaitGroup

	mu       sync.Mutex
	subjects map[string]struct{} // nil unless the goroutine is running
}

func (x *expirer) init() {
	x.ctx, x.cancel = context.WithCancel(context.Background())
	x.closing = make(chan struct{})
}

// expireLater is for a call that is under way, or for the expirer itself. It never waits.
func (b *backend) expireLater(subjects ...string) {
	if len(subjects) == 0 {
		return
	}
	x := &b.expirer
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.subjects == nil {
		x.subjects = map[string]struct{}{}
		x.running.Go(b.runExpirer)
	}
	for _, subject := range subjects[:min(len(subjects), maxExpiries-len(x.subjects))] {
		x.subjects[subject] = struct{}{}
	}
}

// take removes up to n subjects. With none, or once the expirer is stopped, it marks the goroutine as gone.
func (x *expirer) take(n int) (some []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for subject := range x.subjects {
		if len(some) == n || x.ctx.Err() != nil {
			break
		}
		some = append(some, subject)
		delete(x.subjects, subject)
	}
	if some == nil {
		x.subjects = nil
	}
	return some
}

func (b *backend) runExpirer() {
	x, most := &b.expirer, min(b.batchLimit, 3*readSubjects)
	for delay := expiryDelay; ; {
		select {
		case <-time.After(delay):
		case <-x.closing:
		}
		subjects := x.take(most)
		if subjects == nil {
			return
		}
		switch err := b.expire(x.ctx, subjects); {
		case errors.Is(err, ErrLost) || b.conn.IsClosed():
		case err != nil:
			select {
			case <-x.closing:
				x.cancel()
			default:
				b.expireLater(subjects...)
				delay = expiryPause
			}
		case len(subjects) == most:
			delay = 0
		default:
			delay = expiryDelay
		}
	}
}

// stopExpirer gives it a little time to finish. No call is under way.
func (b *backend) stopExpirer() {
	x := &b.expirer
	defer x.cancel()
	defer time.AfterFunc(closePatience, x.cancel).Stop()
	close(x.closing)
	x.running.Wait()
}

// expire replaces the messages of those subjects that still need it.
func (b *backend) expire(ctx context.Context, subjects []string) (failure error) {
	var copies []*nats.Msg
	size := 0
	err := b.each(ctx, subjects, func(subject string, e entry) {
		if !e.needsExpiry || failure != nil {
			return
		}
		if copies, size = append(copies, e.expiringCopy(subject, b.now())), size+len(e.Value); size > windowBytes {
			failure, copies, size = b.sendCopies(ctx, copies), nil, 0
		}
	})
	return errors.Join(err, failure, b.sendCopies(ctx, copies))
}

// sendCopies halves a batch that is in conflict, so that one busy record does not hold up the rest.
func (b *backend) sendCopies(ctx context.Context, copies []*nats.Msg) error {
	if len(copies) == 0 {
		return nil
	}
	switch _, err := b.send(ctx, copies); {
	case !errors.Is(err, storage.ErrConflict):
		return err
	case len(copies) == 1:
		b.expireLater(copies[0].Subject)
		return nil
	}
	half := len(copies) / 2
	return errors.Join(b.sendCopies(ctx, copies[:half]), b.sendCopies(ctx, copies[half:]))
}
