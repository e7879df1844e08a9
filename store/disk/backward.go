package disk

import (
	"bytes"

	"github.com/cockroachdb/pebble/v2"
)

// previous seeks, as next does, so that it meets the gaps.
func (c *cursor) previous() bool {
	c.from = append(c.from[:0], c.key()...)
	return c.seekBefore(c.from)
}

// seekBefore is the mirror of seek: it moves to the last key before end. The cursor must have a start.
func (c *cursor) seekBefore(end []byte) bool {
	found, jumps := c.jumpBefore(end)
	if c.wasSlow(jumps) {
		reached := bytes.Clone(c.start)
		if found {
			reached = append(bytes.Clone(c.key()), 0)
		}
		c.view.gaps.add(c.view, reached, bytes.Clone(end))
	}
	return found
}

func (c *cursor) jumpBefore(end []byte) (found bool, jumps int) {
	for bytes.Compare(end, c.start) > 0 {
		behind, ok := c.view.gaps.previous(end)
		var limit []byte
		switch {
		case !ok:
		case behind.version > c.view.version: // it is of no use, but the one before it may be
			limit = behind.from
		case bytes.Compare(behind.to, end) < 0:
			limit = behind.to
		default:
			end = behind.from
			jumps++
			continue
		}
		if bytes.Compare(limit, c.start) <= 0 {
			limit = nil
		}
		state := c.it.SeekLTWithLimit(end, limit)
		if state != pebble.IterAtLimit {
			return state == pebble.IterValid, jumps
		}
		end = limit
	}
	return false, jumps
}
