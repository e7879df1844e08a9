package feed

import (
	"cmp"
	"fmt"
)

// maxHeld is how many keys of a shard may be held. One more holds up the whole feed.
const maxHeld = 1024

// Unreadable is a change that this consumer cannot deliver. It stays in the store with its key's later ones, which are
// then held, until there is another consumer. The other keys go on.
type Unreadable struct {
	// Errors has the reason for each such change, by its place in the batch.
	Errors map[int]error
}

func (u *Unreadable) Error() string { return fmt.Sprintf("%d changes cannot be read", len(u.Errors)) }

// holdIfUnreadable also holds a change that follows one of its key which is. The caller holds the queue's mutex.
func (c *Change) holdIfUnreadable() error {
	l := c.line
	since, isHeld := l.held[c.Key]
	switch {
	case isHeld && c.Version >= since:
		c.err = l.heldFor
		return nil
	case c.err == nil:
		return nil
	}
	trouble := fmt.Errorf("the changes of %.200q are held: %w", c.Key, c.err)
	if len(l.held) == maxHeld {
		return trouble
	}
	if l.held == nil {
		l.held = map[string]uint64{}
		l.heldFor = trouble
	}
	l.held[c.Key] = c.Version
	l.heldSince = earliest(l.heldSince, c.Version)
	return nil
}

func (c *consumer) noteUnreadable(given []Change, u *Unreadable) {
	type name struct {
		line    *line
		version uint64
	}
	reasons := map[name]error{}
	for place, err := range u.Errors {
		reasons[name{given[place].line, given[place].Version}] = err
		c.Warn("a feed cannot read a change, and holds that key's until it has another host", fmt.Errorf("%.200q: %w", given[place].Key, err))
	}
	for i := range c.batch.changes {
		change := &c.batch.changes[i]
		change.err = cmp.Or(change.err, reasons[name{change.line, change.Version}])
	}
}
