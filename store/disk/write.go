package disk

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// sweepLimit keeps a sweep about as long as a large commit, since commits wait for it.
	sweepLimit = 1000
	// usualKey is the room that is set aside for each key of a commit.
	usualKey = 64
)

func (b *backend) Commit(_ context.Context, writes []storage.Write) (uint64, error) {
	return b.update(func(c *change) error {
		c.keys = make([]byte, 0, len(writes)*usualKey)
		c.added.keys = make([][]byte, 0, len(writes))
		key := make([]byte, 0, usualKey)
		for _, i := range inOrder(len(writes), func(i int) *storage.Key { return &writes[i].Key }) {
			key = appendKey(key[:0], writes[i].Key)
			err := c.write(key, &writes[i])
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func checkLimits(key []byte, w *storage.Write) error {
	switch {
	case w.Key.Table == noTable:
		return fmt.Errorf("there is no table %q", byte(noTable))
	case len(key) > maxKey:
		return fmt.Errorf("a key of %d bytes is too large", len(key))
	case len(w.Value) > storage.MaxValue:
		return fmt.Errorf("a value has %d bytes, and the limit is %d", len(w.Value), storage.MaxValue)
	}
	return nil
}

// write reads the old record only for a condition, or where one TTL may replace another time after time, which a
// receipt's does not. Any other entry that it leaves in the index of TTLs is dropped by a sweep.
func (c *change) write(key []byte, w *storage.Write) error {
	err := checkLimits(key, w)
	if err != nil {
		return err
	}
	if w.Conditional {
		err := c.checkVersion(key, w.Version)
		if err != nil {
			return err
		}
	} else if w.TTL > 0 && w.Key.Table != storage.Receipts {
		old, err := c.find(key)
		if err == nil { // damage must not fail a whole group of changes
			c.unindex(key, old)
		}
	}
	switch {
	case w.Delete:
		c.delete(key)
	case w.TTL > 0:
		c.put(key, w.Value, now()+uint64(w.TTL))
	default:
		c.put(key, w.Value, 0)
	}
	return nil
}

func (c *change) checkVersion(key []byte, version uint64) error {
	old, err := c.find(key)
	if err != nil {
		return err
	}
	if old == nil && version != 0 || old != nil && old.version() != version {
		return storage.ErrConflict
	}
	c.unindex(key, old)
	return nil
}

// Sweep looks first as a reader, so that one with nothing to do works on a full disk and holds up no commit.
func (b *backend) Sweep(context.Context) (next time.Duration, _ error) {
	var hasWork bool
	err := b.read(func(v *view) (err error) {
		next, err = v.expired(1, func(_, _ []byte) { hasWork = true })
		return err
	})
	if err != nil || !hasWork {
		return next, err
	}
	_, err = b.update(func(c *change) (err error) {
		next, err = c.view.expired(sweepLimit, func(entry, key []byte) {
			c.delete(entry)
			if key != nil {
				c.delete(key)
			}
		})
		return err
	})
	return next, err
}

// expired visits up to limit entries that can go from the head of the index of TTLs, and returns what Sweep does.
// An entry comes with the key of its record, unless that has been replaced or deleted since, or is damaged.
func (v *view) expired(limit int, visit func(entry, key []byte)) (next time.Duration, _ error) {
	f := finder{view: v}
	defer f.close()
	next = -1
	err := v.scan(bounds{end: []byte(pastExpiries)}, func(c *cursor) error {
		for found := c.seek([]byte(expiryPrefix)); found; found = c.next() {
			expires, key := splitExpiry(c.key())
			record, err := f.find(key)
			if err != nil && !errors.Is(err, storage.ErrDamaged) {
				return err
			}
			isCurrent := err == nil && record != nil && record.expires() == expires
			left := until(expires)
			switch {
			case isCurrent && left > 0:
				next = left
				return nil
			case limit == 0:
				next = 0
				return nil
			case isCurrent:
				visit(c.key(), key)
			default:
				visit(c.key(), nil)
			}
			limit--
		}
		return nil
	})
	return next, err
}
