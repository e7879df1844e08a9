package storeclient

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Format is the version of the records that this code writes, and the newest that it reads.
const Format = 1

var metaKey = storage.Key{Partition: storage.Partition{Table: storage.Meta}, ID: "store"}

// soleWriter is the ID of the one Writer record in an exclusive store.
const soleWriter = "sole"

func writerKey(id string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.Writers}, ID: id}
}

// Lease is the client's right to commit. On an exclusive store it lasts as long as the runtime. On any other, a
// node that takes this one for dead may revoke it, and the client then takes a new one.
type Lease struct {
	// ID is random.
	ID string
	// Context ends once the lease is known to be over.
	Context context.Context

	end context.CancelFunc

	// The committer owns these.
	key     storage.Key
	version uint64          // of its record
	commits uint64          // the number of the last commit that was tried
	initial []storage.Write // what a new store needs, which goes with the first commit
}

// Lease returns the current one.
func (c *Client) Lease() *Lease { return c.lease.Load() }

func (c *Client) newLease() *Lease {
	l := &Lease{ID: rand.Text()}
	l.Context, l.end = context.WithCancel(c.ctx)
	if l.key = writerKey(l.ID); c.traits.Exclusive {
		l.key.ID = soleWriter
	}
	return l
}

// Holds reports whether a lease, of this node or another, may still commit. Once it is false it stays so.
func (c *Client) Holds(ctx context.Context, lease string) (bool, error) {
	if c.traits.Exclusive {
		return lease == c.Lease().ID, nil
	}
	record, err := c.Get(ctx, writerKey(lease))
	if err != nil {
		return false, err
	}
	var writer storev1.Writer
	if err := proto.Unmarshal(record.Value, &writer); err != nil {
		return false, fmt.Errorf("the record of lease %s is damaged: %w", lease, err)
	}
	return record.Found && !writer.GetRevoked(), nil
}

// open writes nothing, so that a store on a full disk can still be read.
func (c *Client) open() error {
	l := c.newLease()
	records, err := c.get([]storage.Key{metaKey, l.key})
	if err != nil {
		return err
	}
	var meta storev1.Meta
	var writer storev1.Writer
	for i, into := range []proto.Message{&meta, &writer} {
		if err := proto.Unmarshal(records[i].Value, into); err != nil {
			return fmt.Errorf("the store's own records are damaged: %w", err)
		}
	}
	if meta.GetFormat() > Format {
		return fmt.Errorf("the store has format %d, and this program reads up to %d: upgrade it", meta.GetFormat(), Format)
	}
	if !records[0].Found {
		l.initial = []storage.Write{storage.Put(metaKey, Encode(&storev1.Meta{Format: Format, Id: rand.Text()}))}
	}
	l.version, l.commits = records[1].Version, writer.GetCommit()
	c.clock.Store(writer.GetClock())
	c.lease.Store(l)
	c.sweepIn(0)
	return nil
}

// Encode returns the bytes of a record. Its string fields hold only names that have been checked, so it cannot fail.
func Encode(record proto.Message) []byte {
	data, err := proto.Marshal(record)
	if err != nil {
		panic(err)
	}
	return data
}

// StampSize is the length of a stamp.
const StampSize = 16

// Stamp returns bytes that no other call returns, on any node. They sort after this client's earlier ones, and
// after those that its predecessor on the store has committed, whatever the clock has done.
func (c *Client) Stamp() string {
	now := uint64(max(time.Now().UnixNano(), 0))
	for {
		last := c.clock.Load()
		if next := max(last+1, now); c.clock.CompareAndSwap(last, next) {
			stamp := binary.BigEndian.AppendUint64(make([]byte, 0, StampSize), next)
			return string(stamp) + c.Lease().ID[:StampSize-len(stamp)]
		}
	}
}

// Clock returns the time of the latest stamp.
func (c *Client) Clock() uint64 { return c.clock.Load() }

// Observe makes later stamps sort after those that another writer had made by its clock.
func (c *Client) Observe(clock uint64) {
	for last := c.clock.Load(); last < clock && !c.clock.CompareAndSwap(last, clock); last = c.clock.Load() {
	}
}
