package executor

import "sync"

const chunkTasks = 22 // with its header, a chunk just fills one of the allocator's sizes

// taskQueue is a queue of tasks that keeps no memory while it is empty.
type taskQueue struct {
	first, last *chunk
}

type chunk struct {
	head, tail uint32
	next       *chunk
	tasks      [chunkTasks]Task
}

var spareChunks = sync.Pool{New: func() any { return new(chunk) }}

func (q *taskQueue) empty() bool { return q.first == nil }

// pushInPlace reports false unless the queue has a last chunk, with room.
func (q *taskQueue) pushInPlace(port *Port, body, meta any) bool {
	c := q.last
	if c == nil || c.tail >= chunkTasks {
		return false
	}
	t := &c.tasks[c.tail]
	t.port, t.body, t.meta = port, body, meta
	c.tail++
	return true
}

func (q *taskQueue) push(port *Port, body, meta any) {
	for !q.pushInPlace(port, body, meta) {
		c := spareChunks.Get().(*chunk)
		if q.last == nil {
			q.first = c
		} else {
			q.last.next = c
		}
		q.last = c
	}
}

// pop moves the oldest task, which must exist, into t.
func (q *taskQueue) pop(t *Task) {
	c := q.first
	t.take(&c.tasks[c.head])
	c.head++
	if c.head == c.tail {
		q.dropFirst()
	}
}

func (q *taskQueue) dropFirst() {
	c := q.first
	if q.first = c.next; q.first == nil {
		q.last = nil
	}
	c.head, c.tail, c.next = 0, 0, nil
	spareChunks.Put(c)
}

// append moves all the tasks of other to the end of q.
func (q *taskQueue) append(other *taskQueue) {
	switch {
	case other.first == nil:
		return
	case q.first == nil:
		q.first = other.first
	case other.first == other.last && q.last.tail+other.first.tail-other.first.head <= chunkTasks:
		// Copied, or a queue that is given one task at a time would keep a chunk for each.
		for ; !other.empty(); q.last.tail++ {
			other.pop(&q.last.tasks[q.last.tail])
		}
		return
	default:
		q.last.next = other.first
	}
	q.last, *other = other.last, taskQueue{}
}
