package server

import (
	"slices"

	"github.com/vertigo/vertigo/internal/executor"
)

// loopMembers are those of a socket's members that share an event loop. Connections go round the loops first.
type loopMembers struct {
	lane    *executor.Lane
	members rotation[*member]
}

type rotation[T comparable] struct {
	items []T
	turn  int
}

func (r *rotation[T]) next() T {
	r.turn %= len(r.items)
	r.turn++
	return r.items[r.turn-1]
}

func (r *rotation[T]) remove(item T) {
	if at := slices.Index(r.items, item); at >= 0 {
		r.items = slices.Delete(r.items, at, at+1)
		if at < r.turn {
			r.turn--
		}
	}
}

// nextMember passes over those that are between lives, if there is another. The caller holds the registry's mutex.
func (s *socket) nextMember() *member {
	for range s.loops.items {
		members := &s.loops.next().members
		for range members.items {
			if m := members.next(); m.serving.Load() != nil {
				return m
			}
		}
	}
	return s.loops.next().members.next()
}

// The caller of the two methods below holds the registry's mutex.

func (s *socket) addMember(m *member) {
	at := slices.IndexFunc(s.loops.items, func(l *loopMembers) bool { return l.lane == m.lane })
	if at < 0 {
		at, s.loops.items = len(s.loops.items), append(s.loops.items, &loopMembers{lane: m.lane})
	}
	m.loop = s.loops.items[at]
	m.loop.members.items = append(m.loop.members.items, m)
	s.changed.Broadcast()
}

func (s *socket) removeMember(m *member) {
	if m.loop == nil {
		return
	}
	m.loop.members.remove(m)
	if len(m.loop.members.items) == 0 {
		s.loops.remove(m.loop)
	}
	m.loop = nil
}
