package storeclient

import (
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// group is changes as one commit.
type group struct {
	changes     []*Change
	writes      []storage.Write // the last for each key, after a place for the lease's
	conditions  []storage.Key
	overtaken   []*Change // left out, because an earlier one writes a record that they depend on
	shortestTTL time.Duration
}

func merge(changes []*Change) *group {
	g := &group{changes: make([]*Change, 0, len(changes)), writes: make([]storage.Write, 1, 1+len(changes))}
	places := make(map[storage.Key]int, len(changes))
	for _, change := range changes {
		if slices.ContainsFunc(change.Writes, func(w storage.Write) bool { return w.Conditional && places[w.Key] > 0 }) {
			g.overtaken = append(g.overtaken, change)
			continue
		}
		g.changes = append(g.changes, change)
		for _, w := range change.Writes {
			if w.Conditional {
				g.conditions = append(g.conditions, w.Key)
			}
			if w.TTL > 0 && (g.shortestTTL == 0 || w.TTL < g.shortestTTL) {
				g.shortestTTL = w.TTL
			}
			if at := places[w.Key]; at > 0 {
				w.Conditional, w.Version = g.writes[at].Conditional, g.writes[at].Version
				g.writes[at] = w
			} else {
				places[w.Key], g.writes = len(g.writes), append(g.writes, w)
			}
		}
	}
	return g
}

func splitConditional(changes []*Change) (plain, conditional []*Change) {
	for _, change := range changes {
		if slices.ContainsFunc(change.Writes, func(w storage.Write) bool { return w.Conditional }) {
			conditional = append(conditional, change)
		} else {
			plain = append(plain, change)
		}
	}
	return plain, conditional
}
