package container

// FIFO is a queue that lets go of its memory as it empties. The caller does the locking.
type FIFO[T any] struct {
	items []T
}

// Len returns the number of items.
func (q *FIFO[T]) Len() int { return len(q.items) }

// Push appends an item.
func (q *FIFO[T]) Push(item T) { q.items = append(q.items, item) }

// Items returns the items, oldest first, until the next change.
func (q *FIFO[T]) Items() []T { return q.items }

// Pop removes the oldest item, which must exist.
func (q *FIFO[T]) Pop() T {
	var none T
	item := q.items[0]
	q.items[0] = none
	if q.items = q.items[1:]; len(q.items) == 0 {
		q.items = nil
	}
	return item
}
