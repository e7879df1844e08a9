// Package shapes keeps, in the store, the fields that the types of a kind or a map have had in each version of a
// program. A value alone cannot tell a field that another version added from one that was renamed.
//
// A program stores its shapes no later than its first value. So whoever has read a value can find its shape.
package shapes

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// ErrUnread means that the store failed, which says nothing about the value that the shapes were wanted for.
var ErrUnread = errors.New("the stored shapes of the type could not be read")

// Catalog is what a runtime knows of the records of one kind or map.
type Catalog struct {
	rt      *core.Runtime
	records storage.Range

	mu      sync.Mutex
	entries map[string]*Entry // by Item
	// One read runs at a time, and serves all who asked before it began.
	reading      bool
	begun, ended int // the numbers of the last read, and of the last that succeeded
	readAt       time.Time
	waiting      executor.WaitList[struct{}]
}

// Entry is one version's record.
type Entry struct {
	shapes *storev1.Shapes
	key    storage.Key
	stored atomic.Bool
}

// NewCatalog returns an empty one, of the records in that range.
func NewCatalog(rt *core.Runtime, of storage.Range) *Catalog {
	return &Catalog{rt: rt, records: of, entries: map[string]*Entry{}}
}

// Item returns the key by which a catalog knows some shapes. Of each zero only the first byte counts, since a
// marshaller may write the time there, and each start would then leave another record.
func Item(shapes *storev1.Shapes) string {
	shapes = proto.CloneOf(shapes)
	for _, shape := range append(slices.Collect(maps.Values(shapes.GetBodies())), shapes.GetValue()) {
		for _, part := range shape.GetParts() {
			for _, field := range part.GetFields() {
				field.Zero = field.GetZero()[:min(len(field.GetZero()), 1)]
			}
		}
	}
	data, _ := proto.MarshalOptions{Deterministic: true}.Marshal(shapes) // its names are valid UTF-8
	sum := sha256.Sum256(data)
	return string(sum[:])
}

// Declare makes shapes known, whose Item is item. The caller sees that the entry is stored, and changes shapes no more.
func (c *Catalog) Declare(item string, shapes *storev1.Shapes) *Entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[item] == nil {
		c.entries[item] = &Entry{shapes: shapes, key: storage.Key{Partition: c.records.Partition, ID: c.records.ID, Item: item}}
	}
	return c.entries[item]
}

// IsStored is true of a nil entry, which has nothing to store.
func (e *Entry) IsStored() bool { return e == nil || e.stored.Load() }

// Write returns what stores the entry. To commit it twice does no harm.
func (e *Entry) Write() storage.Write { return storage.Put(e.key, records.Encode(e.shapes)) }

// Store commits the entry's Write unless it is stored, and waits for that.
func (e *Entry) Store(ctx context.Context, client *storeclient.Client) error {
	if e.IsStored() {
		return nil
	}
	err := client.Commit(ctx, e.Write())
	if err == nil {
		e.NoteStored()
	}
	return err
}

// StoreSoon is Store, but does not wait.
func (e *Entry) StoreSoon(client *storeclient.Client) {
	if e.IsStored() {
		return
	}
	client.Submit(&storeclient.Change{Writes: []storage.Write{e.Write()}, Done: func(err error) {
		if err == nil {
			e.NoteStored()
		}
	}})
}

// NoteStored is called once a Write has been committed.
func (e *Entry) NoteStored() { e.stored.Store(true) }

// Known returns the shapes that pick finds in the records at hand. It never waits.
func (c *Catalog) Known(pick func(*storev1.Shapes) *storev1.Shape) (found []*storev1.Shape) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if shape := pick(e.shapes); shape != nil {
			found = append(found, shape)
		}
	}
	return found
}

// Find returns the shapes that have that Item, or nil if they are not at hand.
func (c *Catalog) Find(item string) *storev1.Shapes {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[item] == nil {
		return nil
	}
	return c.entries[item].shapes
}

// Refresh waits until all the records are at hand that were stored at least maxAge before the call.
func (c *Catalog) Refresh(ctx context.Context, maxAge time.Duration) error {
	client, err := storeclient.Of(ctx, c.rt)
	if err == nil {
		err = c.refresh(ctx, client, maxAge)
	}
	if err != nil {
		return fmt.Errorf("%w: %v", ErrUnread, err) //nolint:errorlint // its ErrUnknown would say that the caller wrote something
	}
	return nil
}

func (c *Catalog) refresh(ctx context.Context, client *storeclient.Client, maxAge time.Duration) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	isSole := client.Traits().Exclusive // so each new record has been declared here
	if c.ended > 0 && (isSole || time.Since(c.readAt) < maxAge) {
		return nil
	}
	for wanted := c.begun + 1; c.ended < wanted; {
		var err error
		if c.reading {
			err = c.waiting.Wait(ctx, &c.mu, struct{}{})
		} else {
			err = c.read(ctx, client)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// read unlocks mu while it waits.
func (c *Catalog) read(ctx context.Context, client *storeclient.Client) error {
	c.reading = true
	c.begun++
	began := time.Now()
	c.mu.Unlock()
	succeeded := false
	defer func() { // deferred, because the test kit may end the goroutine in its wait
		c.mu.Lock()
		c.reading = false
		if succeeded {
			c.ended = c.begun
			c.readAt = began
		}
		c.waiting.WakeAll()
	}()
	err := c.fetchNew(ctx, client)
	succeeded = err == nil
	return err
}

// fetchNew lists before it gets, since most refreshes find nothing new and a record may be large.
func (c *Catalog) fetchNew(ctx context.Context, client *storeclient.Client) error {
	if err := client.CatchUp(ctx); err != nil {
		return err
	}
	keys, err := client.Keys(ctx, c.records)
	if err != nil {
		return err
	}
	c.mu.Lock()
	keys = slices.DeleteFunc(keys, func(key storage.Key) bool { return c.entries[key.Item] != nil })
	c.mu.Unlock()
	found, err := client.GetEach(ctx, keys...)
	for i, record := range found {
		shapes, damaged := records.DecodeShapes(record.Value)
		if record.Found && damaged == nil { // a damaged one only vouches for nothing
			c.Declare(keys[i].Item, shapes).NoteStored()
		}
	}
	return err
}
