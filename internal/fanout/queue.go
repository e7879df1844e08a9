package fanout

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/vertigo/vertigo/internal/executor"
)

// ErrOverflow is the error of a queue whose reader fell too far behind.
var ErrOverflow = errors.New("the reader is too slow")

// maxSpare is the longest batch whose slice is kept for the next.
const maxSpare = 64

// Queue holds frames for one reader. Frames are shared between queues, so nobody may change one.
type Queue struct {
	limit      int
	overflowed func()

	mu      sync.Mutex
	frames  [][]byte
	bytes   int              // of frames
	err     error            // io.EOF after Close
	arrival *executor.Signal // while the reader waits; whoever clears it fires it

	// The reader owns these.
	taken [][]byte
	spare *executor.Signal // that has fired, so nobody else has it
}

// NewQueue returns a queue that gives up on its reader when a frame finds more than limit bytes waiting. It then drops
// them and calls overflowed, once, which must not wait.
func NewQueue(limit int, overflowed func()) *Queue {
	return &Queue{limit: limit, overflowed: overflowed}
}

// Push never waits, and does nothing once the queue has ended.
func (q *Queue) Push(frame []byte) {
	q.mu.Lock()
	overflows := q.err == nil && q.bytes > q.limit // one large frame does not make a reader slow
	if overflows {
		q.frames, q.bytes, q.err = nil, 0, ErrOverflow
	} else if q.err == nil {
		q.frames, q.bytes = append(q.frames, frame), q.bytes+len(frame)
	}
	q.unlockAndWake()
	if overflows {
		q.overflowed()
	}
}

// Replace is Push for a reader that needs only the latest frame: it drops those that wait.
func (q *Queue) Replace(frame []byte) {
	q.mu.Lock()
	if q.err == nil {
		clear(q.frames)
		q.frames, q.bytes = append(q.frames[:0], frame), len(frame)
	}
	q.unlockAndWake()
}

// Close ends the queue behind the frames that it has.
func (q *Queue) Close() {
	q.mu.Lock()
	if q.err == nil {
		q.err = io.EOF
	}
	q.unlockAndWake()
}

// Overflowed reports whether the queue has given up on its reader.
func (q *Queue) Overflowed() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return errors.Is(q.err, ErrOverflow)
}

func (q *Queue) unlockAndWake() {
	arrival := q.arrival
	q.arrival = nil
	q.mu.Unlock()
	if arrival != nil {
		arrival.Fire()
	}
}

// Take waits, as executor.Signal does, for at least one frame, and returns all that there are. The slice is good until
// the next call. After the last frame the error is io.EOF.
func (q *Queue) Take(ctx context.Context) ([][]byte, error) {
	clear(q.taken)
	if q.taken = q.taken[:0]; cap(q.taken) > maxSpare {
		q.taken = nil
	}
	for {
		q.mu.Lock()
		if len(q.frames) > 0 {
			q.taken, q.frames, q.bytes = q.frames, q.taken, 0
			q.mu.Unlock()
			return q.taken, nil
		}
		if err := q.err; err != nil {
			q.mu.Unlock()
			return nil, err
		}
		arrival := q.spare
		q.spare = nil
		if arrival == nil {
			arrival = new(executor.Signal)
		}
		q.arrival = arrival
		q.mu.Unlock()
		if err := arrival.Wait(ctx); err != nil {
			return nil, err
		}
		*arrival, q.spare = executor.Signal{}, arrival
	}
}
