package eventbus

import (
	"slices"

	"github.com/vertigo/vertigo/internal/core"
)

// What a route keeps for a Replace. The caller of each function here holds the table's mutex.

// hasListedIn reports whether a group, or a descendant, has a receiver in the rotation.
func (r *route) hasListedIn(g *core.Group) bool {
	if r.listedIn == nil {
		r.listedIn = map[*core.Group]int{}
		for _, rc := range r.receivers.Load().list {
			if rc.listed {
				r.countListed(rc, true)
			}
		}
	}
	return r.listedIn[g] > 0
}

// countListed keeps, for each group, the number of its own listed receivers and of its children that have any.
// So the depth of the tree counts only for a branch's first receiver and its last.
func (r *route) countListed(rc *receiver, listed bool) {
	for g := rc.group; r.listedIn != nil && g != nil; g = g.Parent {
		if listed {
			r.listedIn[g]++
			if r.listedIn[g] > 1 {
				return
			}
			continue
		}
		r.listedIn[g]--
		if r.listedIn[g] > 0 {
			return
		}
		delete(r.listedIn, g)
	}
}

// standBy reports whether rc is the first of its replacement.
func (r *route) standBy(rc *receiver, successor *core.Group) (first bool) {
	s := r.standbyOf(successor)
	rc.successor = successor
	if s == nil {
		r.standingBy = append(r.standingBy, standby{successor: successor, list: []*receiver{rc}})
		return true
	}
	s.list = append(s.list, rc)
	return false
}

// dropStandby notes that one of a replacement's receivers has closed.
func (r *route) dropStandby(successor *core.Group) {
	s := r.standbyOf(successor)
	s.departed++
	if 2*s.departed >= len(s.list) {
		s.list, s.departed = slices.DeleteFunc(slices.Clone(s.list), (*receiver).unrouted), 0
		r.standingBy = slices.DeleteFunc(r.standingBy, func(s standby) bool { return len(s.list) == 0 })
	}
}

// standbyOf returns an entry, or nil, in a new copy of standingBy, since senders read the old one.
func (r *route) standbyOf(successor *core.Group) *standby {
	r.standingBy = slices.Clone(r.standingBy)
	if at := slices.IndexFunc(r.standingBy, func(s standby) bool { return s.successor == successor }); at >= 0 {
		return &r.standingBy[at]
	}
	return nil
}
