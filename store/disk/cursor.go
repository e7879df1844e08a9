package disk

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// gapWork is how many steps over what is deleted make a range worth remembering.
	gapWork = 32
	// jumpWork is what jumping a gap costs, in steps.
	jumpWork = 8
)

// bounds are the keys from start, and before end. One that is nil is no bound.
type bounds struct{ start, end []byte }

// cursor goes through a view's keys, within bounds. It uses the gaps, and adds to them.
type cursor struct {
	bounds
	view  *view
	it    *pebble.Iterator
	from  []byte // room for next and previous
	steps int    // that Pebble had taken by the last look
}

// scan calls fn with a cursor for the keys within bounds.
func (v *view) scan(within bounds, fn func(*cursor) error) error {
	it, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: within.start, UpperBound: within.end})
	if err != nil {
		return explain(err)
	}
	err = fn(&cursor{bounds: within, view: v, it: it})
	closeErr := it.Close()
	if closeErr != nil { // which is that of a seek, so the keys have ended early
		return explain(closeErr)
	}
	return err
}

// key is valid until the cursor moves.
func (c *cursor) key() []byte { return c.it.Key() }

// next seeks, because Pebble's Next would step over each old version of a key that is often written.
func (c *cursor) next() bool {
	c.from = append(append(c.from[:0], c.key()...), 0)
	return c.seek(c.from)
}

// seek moves to the first key at or after start, and reports whether there is one. If not, the cursor must not move
// again, or an error would be lost.
func (c *cursor) seek(start []byte) bool {
	found, jumps := c.jumpTo(start)
	reached := c.end
	if found {
		reached = c.key()
	}
	if c.wasSlow(jumps) && reached != nil {
		c.view.gaps.add(c.view, bytes.Clone(start), bytes.Clone(reached))
	}
	return found
}

// wasSlow is called once after each seek, and reports whether what that passed is worth a gap.
func (c *cursor) wasSlow(jumps int) bool {
	stats := c.it.Stats()
	steps := stats.ForwardStepCount[pebble.InternalIterCall] + stats.ReverseStepCount[pebble.InternalIterCall]
	work := steps - c.steps + jumps*jumpWork
	c.steps = steps
	return work >= gapWork && c.it.Error() == nil
}

func (c *cursor) jumpTo(from []byte) (found bool, jumps int) {
	for c.end == nil || bytes.Compare(from, c.end) < 0 {
		ahead, ok := c.view.gaps.next(from)
		var limit []byte
		switch {
		case !ok:
		case ahead.version > c.view.version: // it is of no use, but the one after it may be
			limit = ahead.to
		case bytes.Compare(ahead.from, from) > 0:
			limit = ahead.from
		default:
			from = ahead.to
			jumps++
			continue
		}
		if c.end != nil && bytes.Compare(limit, c.end) >= 0 {
			limit = nil
		}
		state := c.it.SeekGEWithLimit(from, limit)
		if state != pebble.IterAtLimit {
			return state == pebble.IterValid, jumps
		}
		from = limit
	}
	return false, jumps
}

// recordAt returns the record at which an iterator stands, checked. It is valid until that moves.
func recordAt(it *pebble.Iterator) (stored, error) {
	value, err := it.ValueAndErr()
	if err != nil {
		return nil, explain(err)
	}
	return value, stored(value).check(it.Key())
}
