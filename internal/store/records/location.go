package records

import (
	"encoding/binary"
	"strings"

	"github.com/twmb/murmur3"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// ShardCount is how many shards a kind's keys are hashed into.
	ShardCount = 128
	// StampSize is the length of a stamp, and of a turn's ID.
	StampSize = 16
	// SenderSize is the length of what names a send's sender.
	SenderSize = 8
)

// ShardOf returns a key's shard.
func ShardOf(key string) uint16 { return uint16(murmur3.StringSum32(key) % ShardCount) }

// Shard is one shard of a kind.
type Shard struct {
	Kind  string
	Index uint16
}

// All is the range of the shard's records in a table.
func (s Shard) All(table storage.Table) storage.Range {
	return storage.Range{Partition: storage.Partition{Table: table, Name: s.Kind, Shard: s.Index}}
}

// At returns the location of a key that is in the shard.
func (s Shard) At(key string) Location { return Location{s, key} }

// Location is an entity, for naming its records.
type Location struct {
	Shard Shard
	Key   string
}

// At returns the location of a kind's key.
func At(kind, key string) Location { return Shard{kind, ShardOf(key)}.At(key) }

func (l Location) in(table storage.Table, item string) storage.Key {
	return storage.Key{Partition: l.Shard.All(table).Partition, ID: l.Key, Item: item}
}

// All is the range of the entity's records in a table.
func (l Location) All(table storage.Table) storage.Range {
	all := l.Shard.All(table)
	all.ID = l.Key
	return all
}

// Entity is the key of the state and the reminders.
func (l Location) Entity() storage.Key { return l.in(storage.Entities, "") }

// Body is the key of a reminder's message, if that is too large for the entity's record.
func (l Location) Body(reminderID string) storage.Key { return l.in(storage.Bodies, reminderID) }

// Inbox is the key of a send. Its item is its sender and then its stamp, so that a sender's are together and in order.
func (l Location) Inbox(item string) storage.Key { return l.in(storage.Inboxes, item) }

// Sender names the entity as the sender of its turns' sends.
func (l Location) Sender() string { return Digest("entity", l.Shard.Kind, l.Key)[:SenderSize] }

// SenderOf returns the sender in a send's item. It returns "" for a reminder's ID, which is only as long as a stamp.
func SenderOf(item string) string { return item[:max(len(item)-StampSize, 0)] }

// StampOf returns the stamp in a send's item.
func StampOf(item string) string { return item[len(SenderOf(item)):] }

// TimeOf returns the time of the stamp in a send's item, by its writer's clock.
func TimeOf(item string) uint64 {
	var time [timeSize]byte
	copy(time[:], StampOf(item))
	return binary.BigEndian.Uint64(time[:])
}

// LastItem comes after the item of any send. After a sender, it comes after all of that one's.
var LastItem = strings.Repeat("\xff", SenderSize+StampSize+1)

// The first byte of an item in the table Stuck.
const (
	failingMark = "f"
	parkedMark  = "p"
)

// Stuck is the key of what describes a failure. item is that of a send, or a reminder's ID.
func (l Location) Stuck(parked bool, item string) storage.Key {
	if parked {
		return l.in(storage.Stuck, parkedMark+item)
	}
	return l.in(storage.Stuck, failingMark+item)
}

// IsParked reports whether a key of the table Stuck is that of a parked delivery.
func IsParked(stuck storage.Key) bool { return strings.HasPrefix(stuck.Item, parkedMark) }

// StuckItem returns the send's item, or the reminder's ID, in a key of the table Stuck.
func StuckItem(stuck storage.Key) string { return stuck.Item[min(len(parkedMark), len(stuck.Item)):] }

// Handled is the key of the receipt of a call whose ID has had its turn.
func (l Location) Handled(method, id string) storage.Key {
	return l.in(storage.Receipts, "h"+Digest(method, id))
}

// Mark is the key of the record which says that a send, by its item, or a reminder, by its ID, was about to run.
func (l Location) Mark(item string) storage.Key { return l.in(storage.Receipts, "m"+item) }

// Sent is the key of the receipt of a send with that ID, which may not have had its turn.
func (l Location) Sent(method, id string) storage.Key {
	return SentOf(l.Handled(method, id))
}

// SentOf is Sent for the same ID as a key from Handled.
func SentOf(handled storage.Key) storage.Key {
	handled.Item = "s" + handled.Item[1:]
	return handled
}
