package executor

const chunkTasks = 22 // with its header, a chunk just fills one of the allocator's sizes

// taskQueue is a queue of tasks that keeps no memory while it is empty. The oldest may sit in the queue
// itself, which is all that a lightly used mailbox touches; the rest lie side by side in chunks that
// its lane lends it.
type taskQueue struct {
	first, last *chunk
	only        Task // older than any in the chunks; its port is nil if there is none
}

type chunk struct {
	tasks      [chunkTasks]Task
	next       *chunk
	head, tail uint32
}

// chunkStore is a lane's unused chunks.
type chunkStore struct {
	free *chunk
	made int
}

func (q *taskQueue) empty() bool { return q.only.port == nil && q.first == nil }

// slot returns the place for the next task, which the caller fills.
func (q *taskQueue) slot(store *chunkStore) *Task {
	if c := q.last; c != nil && c.tail < chunkTasks {
		c.tail++
		return &c.tasks[c.tail-1]
	} else if c == nil && q.only.port == nil {
		return &q.only
	}
	return q.grow(store)
}

func (q *taskQueue) grow(store *chunkStore) *Task {
	c := store.free
	if c == nil {
		c = new(chunk)
		store.made++
	}
	store.free, c.next, c.head, c.tail = c.next, nil, 0, 1
	if q.last == nil {
		q.first = c
	} else {
		q.last.next = c
	}
	q.last = c
	return &c.tasks[0]
}

// pop removes the oldest task, which must exist, and returns its place. The caller empties that at once.
func (q *taskQueue) pop(store *chunkStore) *Task {
	if q.only.port != nil {
		return &q.only
	}
	c := q.first
	t := &c.tasks[c.head]
	if c.head++; c.head == c.tail {
		if q.first = c.next; q.first == nil {
			q.last = nil
		}
		c.next, store.free = store.free, c
	}
	return t
}

// prepend puts tasks ahead of all that the queue has.
func (q *taskQueue) prepend(tasks []Task, store *chunkStore) {
	for !q.empty() {
		t := q.pop(store)
		tasks = append(tasks, *t)
		*t = Task{}
	}
	for _, t := range tasks {
		*q.slot(store) = t
	}
}
