package records

import (
	"encoding/binary"
	"strings"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The records of indexes and feeds, which together are called projections.

const (
	// ProjectionFormat is the format of a store that has them.
	ProjectionFormat = 2

	projectionIDSize = 8
	groupSize        = 16
	orderSize        = 8
)

// IndexID names an index among a kind's projections.
func IndexID(name string) string { return Digest("index", name)[:projectionIDSize] }

// FeedID names a feed among them.
func FeedID(name string) string { return Digest("feed", name)[:projectionIDSize] }

func ofKind(kind, id string) storage.Range {
	return storage.Range{Partition: storage.Partition{Table: storage.Ledgers, Name: kind}, ID: id}
}

func itemOf(all storage.Range, item string) storage.Key {
	return storage.Key{Partition: all.Partition, ID: all.ID, Item: item}
}

// Ledgers is the range of the ledgers of a kind's shards.
func Ledgers(kind string) storage.Range { return ofKind(kind, "ledger") }

// Ledger is the key of the shard's.
func (s Shard) Ledger() storage.Key { return itemOf(Ledgers(s.Kind), string([]byte{byte(s.Index)})) }

// ShardOfLedger undoes Ledger.
func ShardOfLedger(key storage.Key) uint16 { return uint16((key.Item + "\x00")[0]) % ShardCount }

// Feeds is the range of a kind's registered feeds.
func Feeds(kind string) storage.Range { return ofKind(kind, "feed") }

// FeedKey is that of one of them.
func FeedKey(kind, name string) storage.Key { return itemOf(Feeds(kind), FeedID(name)) }

// Changes is the range of the shard's changes that a feed has yet to get, oldest first.
func (s Shard) Changes(feedID string) storage.Range { return s.At(feedID).All(storage.Changes) }

// Change is the key of one of them.
func (s Shard) Change(feedID string, version uint64) storage.Key {
	return itemOf(s.Changes(feedID), string(binary.BigEndian.AppendUint64(nil, version)))
}

// VersionOf undoes Change.
func VersionOf(change storage.Key) uint64 {
	var version [timeSize]byte
	copy(version[:], change.Item)
	return binary.BigEndian.Uint64(version[:])
}

// Place is where an index has an entity. The zero value is nowhere.
type Place struct {
	Group string
	Order int64
}

// Position is the part of an entry's ID that orders it within its group. Its first bit is flipped, so that a negative
// order comes first.
func Position(order int64, key string) string {
	return string(binary.BigEndian.AppendUint64(make([]byte, 0, orderSize), uint64(order)^1<<63)) + key
}

// ParsePosition undoes Position. The key is empty if that is too short.
func ParsePosition(position string) (order int64, key string) {
	if len(position) < orderSize {
		return 0, ""
	}
	return int64(binary.BigEndian.Uint64([]byte(position[:orderSize])) ^ 1<<63), position[orderSize:]
}

// Group is one group of an index. All its entries are in one partition, whichever shards their entities are in.
type Group struct {
	partition storage.Partition
	prefix    string
}

// GroupOf returns the group with that name.
func GroupOf(kind, indexID, name string) Group {
	digest := Digest(name)
	partition := storage.Partition{Table: storage.Indexes, Name: kind, Shard: uint16(digest[0]) % ShardCount}
	return Group{partition, indexID + digest[:groupSize]}
}

// At is the key of the entry at a position.
func (g Group) At(position string) storage.Key {
	return storage.Key{Partition: g.partition, ID: g.prefix + position}
}

// All is the range of the group's entries.
func (g Group) All() storage.Range { return withPrefix(g.partition, g.prefix) }

// PositionOf undoes At.
func PositionOf(entry storage.Key) string {
	return entry.ID[min(projectionIDSize+groupSize, len(entry.ID)):]
}

// IndexPart is the range of an index's entries in one of its kind's partitions.
func IndexPart(kind, indexID string, part uint16) storage.Range {
	return withPrefix(storage.Partition{Table: storage.Indexes, Name: kind, Shard: part}, indexID)
}

func withPrefix(partition storage.Partition, prefix string) storage.Range {
	past := prefix + strings.Repeat("\xff", storage.MaxID-len(prefix))
	return storage.Range{Partition: partition, AfterID: prefix, BeforeID: past}
}

// IndexEntry is the key of the entity's entry in an index.
func (l Location) IndexEntry(indexID string, at Place) storage.Key {
	return GroupOf(l.Shard.Kind, indexID, at.Group).At(Position(at.Order, l.Key))
}

// DecodeLedger reads a shard's ledger.
func DecodeLedger(data []byte) (*storev1.Ledger, error) {
	ledger := new(storev1.Ledger)
	return ledger, asSchema(decodeOpen(data, ledger, "the ledger of indexes and feeds"))
}

// DecodeFeed reads a feed's registration.
func DecodeFeed(data []byte) (*storev1.Feed, error) {
	feed := new(storev1.Feed)
	return feed, asSchema(decodeOpen(data, feed, "the record of a feed"))
}

// DecodeChange reads a change that waits for a feed.
func DecodeChange(data []byte) (*storev1.Change, error) {
	change := new(storev1.Change)
	return change, asSchema(decodeOpen(data, change, "the change"))
}
