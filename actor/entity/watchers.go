package entity

import (
	"fmt"
	"iter"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/reply"
)

// maxWatchers is how many requests a shard keeps for a later turn's notice.
const maxWatchers = 16_384

// watchers are the calls that wait for a later turn: a workflow's requests, which have had their own and wait for its
// notice, or the reads of Watch. They keep no entity in memory, and hold up no stop. The shard's mutex guards them.
//
// A watcher is listed before its key's next turn begins, and so before any later notice is given. Where one could be
// missed, because the key may move or a commit's outcome is unknown, they get their own turns' replies, and ask again.
type watchers struct {
	byKey map[string]*container.List[*call]
	count int
}

// The caller of each method below holds the shard's mutex.

// followWatchers deals with a call whose turn has ended. It reports whether it has kept that call.
func (s *shard) followWatchers(c *call) (kept bool) {
	t := &c.turn
	x := t.changes
	switch {
	case x == nil || t.err != nil:
		return false
	case x.notice != nil:
		s.answerWatchers(c.key, x.notice)
		return false
	case !x.watches || s.state() != owned || c.race.Has(reply.Ended):
		return false
	case s.watchers.count >= maxWatchers:
		t.err = fmt.Errorf("%w: %d requests wait for the shard's entities", eventbus.ErrFull, maxWatchers)
		return false
	}
	s.addWatcher(c)
	c.host.uncount(c)
	c.entity, t.entity = nil, nil
	return true
}

func (s *shard) addWatcher(c *call) {
	w := &s.watchers
	if w.byKey == nil {
		w.byKey = map[string]*container.List[*call]{}
	}
	if w.byKey[c.key] == nil {
		w.byKey[c.key] = new(container.List[*call])
	}
	w.byKey[c.key].Push(&c.link, c)
	w.count++
	c.watching = true
}

// watchersOf yields a key's, of which the caller may remove each.
func (s *shard) watchersOf(key string) iter.Seq[*call] {
	list := s.watchers.byKey[key]
	if list == nil {
		return func(func(*call) bool) {}
	}
	return list.All()
}

func (s *shard) removeWatcher(c *call) {
	w := &s.watchers
	c.watching = false
	w.byKey[c.key].Remove(&c.link)
	if w.byKey[c.key].Empty() {
		delete(w.byKey, c.key)
	}
	w.count--
	if w.count == 0 { // a map never shrinks by itself
		w.byKey = nil
	}
}

// answerWatchers gives a key's the notice, or with nil the replies of their own turns.
func (s *shard) answerWatchers(key string, notice *value) {
	for c := range s.watchersOf(key) {
		s.removeWatcher(c)
		if notice != nil {
			c.turn.reply = *notice
		}
		s.answers.Push(&c.link, c)
	}
}

func (s *shard) answerAllWatchers() {
	s.forgetDigests()
	for key := range s.watchers.byKey {
		s.answerWatchers(key, nil)
	}
}
