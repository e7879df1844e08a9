package container

import "iter"

// Link is a value's place in a List. It lives inside the value, so joining a list allocates nothing.
type Link[T any] struct {
	prev, next *Link[T]
	value      T
}

// List is a doubly linked list. The zero value is empty, and the caller does the locking.
type List[T any] struct {
	first, last *Link[T]
}

// Push appends value, using link as its place.
func (l *List[T]) Push(link *Link[T], value T) {
	link.prev, link.next, link.value = l.last, nil, value
	if l.last == nil {
		l.first = link
	} else {
		l.last.next = link
	}
	l.last = link
}

// PushFront is Push for the other end.
func (l *List[T]) PushFront(link *Link[T], value T) {
	link.prev, link.next, link.value = nil, l.first, value
	if l.first == nil {
		l.last = link
	} else {
		l.first.prev = link
	}
	l.first = link
}

// First returns the oldest value, or the zero value if there is none.
func (l *List[T]) First() (first T) {
	if l.first != nil {
		first = l.first.value
	}
	return first
}

// Remove takes link out and reports whether it was in the list.
func (l *List[T]) Remove(link *Link[T]) bool {
	if link.prev == nil && l.first != link {
		return false
	}
	if link.prev == nil {
		l.first = link.next
	} else {
		link.prev.next = link.next
	}
	if link.next == nil {
		l.last = link.prev
	} else {
		link.next.prev = link.prev
	}
	*link = Link[T]{}
	return true
}

// Empty reports whether the list has no values.
func (l *List[T]) Empty() bool { return l.first == nil }

// All yields the values, oldest first. The loop may remove the value it was given.
func (l *List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for link := l.first; link != nil; {
			next := link.next
			if !yield(link.value) {
				return
			}
			link = next
		}
	}
}
