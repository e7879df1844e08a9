package disk

import (
	"cmp"

	"github.com/cockroachdb/pebble/v2"
)

// change is a commit in the making. It belongs to the engine's one writer, so its view stays the latest.
type change struct {
	finder
	engine  *engine
	batch   *pebble.Batch
	version uint64
	added   *additions
	keys    []byte // holds those of added
	entry   []byte // room for one of the index of TTLs
}

func (e *engine) newChange() *change {
	return &change{finder: finder{view: &e.current}, engine: e, batch: e.db.NewBatch(), version: e.current.version + 1, added: &additions{}}
}

// prepare writes nothing.
func (c *change) prepare(fill func(*change) error) error {
	defer c.finder.close()
	err := c.engine.db.keepPace()
	if err == nil {
		err = fill(c)
	}
	return cmp.Or(c.engine.db.fs.Err(), err) // which may be why a read has failed
}

// commit syncs the change, and shows it to readers. If it fails, so has the engine.
func (c *change) commit() error {
	if c.batch.Empty() {
		return nil
	}
	e := c.engine
	setVersion(c.batch, c.version)
	e.gaps.announce(c.view, c.added)
	err := e.db.apply(c.batch, pebble.Sync)
	if err != nil {
		return err
	}
	e.db.fs.Committed(c.version)
	e.publish(c.version, c.added)
	return nil
}

func (c *change) close() { _ = c.batch.Close() }

// set adds a key, and returns the room for its value.
func (c *change) set(key []byte, size int) []byte {
	start := len(c.keys)
	c.keys = append(c.keys, key...)
	c.added.keys = append(c.added.keys, c.keys[start:])
	op := c.batch.SetDeferred(len(key), size)
	copy(op.Key, key)
	return op.Value
}

func (c *change) put(key, value []byte, expires uint64) {
	stored(c.set(key, headerSize+len(value))).fill(key, value, c.version, expires)
	if expires != 0 {
		c.entry = appendExpiry(c.entry[:0], expires, key)
		c.set(c.entry, 0)
	}
}

func (c *change) delete(key []byte) {
	_ = c.batch.Delete(key, nil) // only an indexed batch can fail
}

// unindex removes a record's entry from the index of TTLs, if it has one.
func (c *change) unindex(key []byte, old stored) {
	if old != nil && old.expires() != 0 {
		c.entry = appendExpiry(c.entry[:0], old.expires(), key)
		c.delete(c.entry)
	}
}
