package entity

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/twmb/murmur3"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The keys of the records. docs/store-format.md describes them, and they never change.

const shardCount = 128

// shardOf is part of the stored format.
func shardOf(key string) uint16 { return uint16(murmur3.StringSum32(key) % shardCount) }

func (id kindID) recordKey() storage.Key {
	key := storage.Key{Partition: storage.Partition{Table: storage.Kinds, Name: id.name}, ID: "kind"}
	if id.volatile {
		key.ID = "volatile"
	}
	return key
}

// location is an entity, for naming its records.
type location struct {
	kind, key string
	shard     uint16
}

func locationOf(kind, key string) location { return location{kind, key, shardOf(key)} }

func (s *shard) location(key string) location { return location{s.kind.name, key, s.index} }

func (s *shard) partition(table storage.Table) storage.Partition {
	return s.location("").in(table, "").Partition
}

func (p location) in(table storage.Table, item string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: table, Name: p.kind, Shard: p.shard}, ID: p.key, Item: item}
}

// all is the entity's records in a table.
func (p location) all(table storage.Table) storage.Range {
	return storage.Range{Partition: p.in(table, "").Partition, ID: p.key}
}

// due is the entity's entry in the index of reminders, which is in the order of time.
func (p location) due(at int64) storage.Key {
	key := p.in(storage.Due, "")
	key.ID = dueID(at) + p.key
	return key
}

const dueSize = 8

func dueID(at int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(at))) }

func parseDue(id string) dueEntry {
	if len(id) < dueSize {
		return dueEntry{}
	}
	return dueEntry{int64(binary.BigEndian.Uint64([]byte(id[:dueSize]))), id[dueSize:]}
}

// A send's Item is its sender and then its stamp, so that a sender's are together and in order. A reminder's is its stamp alone.
const senderSize = 8

func stampOf(item string) string { return item[len(senderOf(item)):] }

func senderOf(item string) string { return item[:max(len(item)-records.StampSize, 0)] }

// lastItem comes after that of any send.
var lastItem = strings.Repeat("\xff", senderSize+records.StampSize+1)

// The first byte of an Item in the table Stuck, before that of the send or reminder.
const (
	failingMark = "f"
	parkedMark  = "p"
)

func (p location) stuck(parked bool, item string) storage.Key {
	if parked {
		return p.in(storage.Stuck, parkedMark+item)
	}
	return p.in(storage.Stuck, failingMark+item)
}

func isParked(stuck storage.Key) bool { return strings.HasPrefix(stuck.Item, parkedMark) }

// The first byte of an Item in the table Receipts: the ID has had its turn, or has been sent.
const (
	handledMark = "h"
	sentMark    = "s"
)

func (p location) receipt(mark, method, id string) storage.Key {
	return p.in(storage.Receipts, mark+digest(method, id))
}

// digest is the SHA-256 of the parts, each after its length.
func digest(parts ...string) string {
	var data []byte
	for _, part := range parts {
		data = append(binary.BigEndian.AppendUint32(data, uint32(len(part))), part...)
	}
	sum := sha256.Sum256(data)
	return string(sum[:])
}

// errNewer marks a record that a later version of Vertigo has written.
var errNewer = fmt.Errorf("%w: a newer version of Vertigo wrote it", ErrSchema)

// decodeRecord reads an Entity or a Message.
func decodeRecord(data []byte, into interface {
	proto.Message
	GetFormat() uint32
}) error {
	switch err := proto.Unmarshal(data, into); {
	case err != nil:
		return fmt.Errorf("%w: it is damaged: %w", ErrSchema, err)
	case into.GetFormat() == 0:
		return fmt.Errorf("%w: it is damaged: it has no format", ErrSchema)
	case into.GetFormat() > records.Format || len(into.ProtoReflect().GetUnknown()) > 0:
		return errNewer
	}
	return nil
}

// message returns the call as it is stored. A derived ID takes the place of a user's, so that every release gives the
// turn the same ID. A first header with no name, which no user's has, says that it needs no receipt.
func (c *call) message(derivedID string) *storev1.Message {
	m := &storev1.Message{
		Format: records.Format, Method: c.to.method, Encoding: storev1.Encoding(c.body.encoding), Body: c.body.data, Id: []byte(c.id),
	}
	if derivedID != "" {
		m.Id, m.Headers = []byte(derivedID), []*storev1.Header{{}}
	}
	for _, h := range c.headers {
		m.Headers = append(m.Headers, &storev1.Header{Name: []byte(h.Name), Value: []byte(h.Value)})
	}
	return m
}

// fromMessage undoes message.
func (c *call) fromMessage(method string, m *storev1.Message) {
	c.to, c.id = newTarget(c.shard.kind.kindID, method), string(m.GetId())
	c.body = storedValue(m.GetEncoding(), m.GetBody())
	headers := m.GetHeaders()
	if len(headers) > 0 && len(headers[0].GetName()) == 0 {
		c.stored.turnID, c.id = c.turnID(c.id), ""
		headers = headers[1:]
	}
	for _, h := range headers {
		c.headers = append(c.headers, packet.Header{Name: string(h.GetName()), Value: string(h.GetValue())})
	}
}

func storedValue(encoding storev1.Encoding, data []byte) value {
	return value{data: data, encoding: cmp.Or(codec.Encoding(encoding), -1)} // which no codec reads
}
