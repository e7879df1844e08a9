package outbox

import (
	"context"
	"errors"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
)

// minPiece keeps a tiny limit from turning a large write into as many tiny ones.
const minPiece = 32 << 10

// ErrTorn refuses writes after one was interrupted half-way, because the reader would take them for its rest.
var ErrTorn = errors.New("an earlier write was interrupted half-way")

// Write is a write that waits for room. Its bytes stay in its caller's slice, from which the outbox copies them
// as room appears. The outbox's mutex guards the fields, and nothing reads the slice once it has left the queue.
type Write struct {
	box           *Outbox
	data          []byte
	copied, limit int
	err           error
	done          executor.Signal
	link          container.Link[*Write]
}

// Offer adds p if at most limit bytes are then unwritten and no write is queued. Otherwise it queues p, and
// returns a Write for which the caller must Wait, once it has seen to a Drain. Offer itself never waits.
func (o *Outbox) Offer(p []byte, limit int) (*Write, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.err != nil:
		return nil, o.err
	case o.torn:
		return nil, ErrTorn
	case len(p) == 0 || o.queue.Empty() && len(p) <= limit-o.size:
		o.pending, o.size = append(o.pending, p...), o.size+len(p)
		return nil, nil
	}
	w := &Write{box: o, data: p, limit: limit}
	o.queue.Push(&w.link, w)
	o.admitQueued()
	return w, nil
}

// admitQueued copies in what there is room for. Only a write that is larger than its limit goes in pieces.
func (o *Outbox) admitQueued() {
	for w := range o.queue.All() {
		rest, room := w.data[w.copied:], w.limit-o.size
		if len(rest) > room {
			if room <= 0 || len(w.data) <= w.limit {
				return
			}
			rest = rest[:min(len(rest), max(room, minPiece))]
		}
		o.pending, o.size = append(o.pending, rest...), o.size+len(rest)
		if w.copied += len(rest); w.copied < len(w.data) {
			return
		}
		o.queue.Remove(&w.link)
		w.done.Fire()
	}
}

// Refuse ends the queued writes with err. Later ones are accepted as before.
func (o *Outbox) Refuse(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.refuseQueued(err)
}

func (o *Outbox) refuseQueued(err error) {
	for w := range o.queue.All() {
		o.queue.Remove(&w.link)
		w.err = err
		w.done.Fire()
	}
}

// Wait waits, as Signal.Wait does, until the write is wholly in the outbox, and returns how much of it is.
func (w *Write) Wait(ctx context.Context) (int, error) {
	cause := w.done.Wait(ctx)
	o := w.box
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.queue.Remove(&w.link) {
		return w.copied, w.err
	}
	if w.copied > 0 {
		o.torn = true
		o.refuseQueued(ErrTorn)
	}
	o.admitQueued()
	return w.copied, cause
}
