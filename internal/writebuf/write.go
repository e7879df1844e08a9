package writebuf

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

// Write is a write that waits for room. Its bytes stay in its caller's slice, from which the buffer copies them
// as room appears. The buffer's mutex guards the fields, and nothing reads the slice once it has left the queue.
type Write struct {
	box           *Buffer
	data          []byte
	copied, limit int
	err           error
	done          executor.Signal
	link          container.Link[*Write]
}

// Offer adds p if at most limit bytes are then unwritten and no write is queued. Otherwise it queues p, and
// returns a Write for which the caller must Wait, once it has seen to a Drain. Offer itself never waits.
func (b *Buffer) Offer(p []byte, limit int) (*Write, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.err != nil:
		return nil, b.err
	case b.torn:
		return nil, ErrTorn
	case len(p) == 0 || b.queue.Empty() && len(p) <= limit-b.size:
		b.pending, b.size = append(b.pending, p...), b.size+len(p)
		return nil, nil
	}
	w := &Write{box: b, data: p, limit: limit}
	b.queue.Push(&w.link, w)
	b.admitQueued()
	return w, nil
}

// admitQueued copies in what there is room for. Only a write that is larger than its limit goes in pieces.
func (b *Buffer) admitQueued() {
	for w := range b.queue.All() {
		rest, room := w.data[w.copied:], w.limit-b.size
		if len(rest) > room {
			if room <= 0 || len(w.data) <= w.limit {
				return
			}
			rest = rest[:min(len(rest), max(room, minPiece))]
		}
		b.pending, b.size = append(b.pending, rest...), b.size+len(rest)
		w.copied += len(rest)
		if w.copied < len(w.data) {
			return
		}
		b.queue.Remove(&w.link)
		w.done.Fire()
	}
}

// Refuse ends the queued writes with err. Later ones are accepted as before.
func (b *Buffer) Refuse(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refuseQueued(err)
}

func (b *Buffer) refuseQueued(err error) {
	for w := range b.queue.All() {
		b.queue.Remove(&w.link)
		w.err = err
		w.done.Fire()
	}
}

// Wait waits, as Signal.Wait does, until the write is wholly in the buffer, and returns how much of it is.
func (w *Write) Wait(ctx context.Context) (int, error) {
	cause := w.done.Wait(ctx)
	b := w.box
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.queue.Remove(&w.link) {
		return w.copied, w.err
	}
	if w.copied > 0 {
		b.torn = true
		b.refuseQueued(ErrTorn)
	}
	b.admitQueued()
	return w.copied, cause
}
