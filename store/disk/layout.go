package disk

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// The versions of what docs/internals/store-format.md describes. A further table needs no new one.
const (
	boltLayout   = 1 // the records are in store.db, a bbolt file
	pebbleLayout = 2 // they are in Pebble, and store.db only says so
	backupLayout = 1
)

// Where store.db has its layout.
const (
	storeBucket = "vertigo"
	layoutKey   = "layout"
)

// A record's key begins with its table, and the store's own keys with what is no table.
const (
	noTable      = 0
	versionKey   = "\x00v" // has the version of the last commit
	expiryPrefix = "\x00x"
	pastExpiries = "\x00y"

	// maxKey is bbolt's limit, so that a backup restores under layout 1.
	maxKey = 32 << 10
)

func decodeLayout(encoded []byte, newest uint32) (uint32, error) {
	if len(encoded) != 4 || binary.BigEndian.Uint32(encoded) == 0 {
		return 0, storage.Damaged("it has no layout version")
	}
	layout := binary.BigEndian.Uint32(encoded)
	if layout > newest {
		return 0, fmt.Errorf("it has layout %d, and this program reads up to %d: upgrade the program", layout, newest)
	}
	return layout, nil
}

// A string in a key is escaped and terminated, so that keys sort as storage.Key.Compare has them.
const (
	escapedZero = "\x00\xff"
	terminator  = "\x00\x00"
)

func appendString(to []byte, s string) []byte {
	return append(append(to, strings.ReplaceAll(s, "\x00", escapedZero)...), terminator...)
}

func cutString(encoded []byte) (s string, rest []byte) {
	before, rest, _ := bytes.Cut(encoded, []byte(terminator))
	return strings.ReplaceAll(string(before), escapedZero, "\x00"), rest
}

func appendName(to []byte, table storage.Table, name string) []byte {
	return appendString(append(to, byte(table)), name)
}

func appendPartition(to []byte, p storage.Partition) []byte {
	return binary.BigEndian.AppendUint16(appendName(to, p.Table, p.Name), p.Shard)
}

func appendKey(to []byte, key storage.Key) []byte {
	return append(appendString(appendPartition(to, key.Partition), key.ID), key.Item...)
}

// pastPrefix returns the least key that is greater than all with a prefix, which must not be all 0xff.
func pastPrefix(prefix []byte) []byte {
	for prefix[len(prefix)-1] == 0xff {
		prefix = prefix[:len(prefix)-1]
	}
	past := bytes.Clone(prefix)
	past[len(past)-1]++
	return past
}

// appendExpiry appends a record's entry in the index of those that have a TTL.
func appendExpiry(to []byte, expires uint64, key []byte) []byte {
	return append(binary.BigEndian.AppendUint64(append(to, expiryPrefix...), expires), key...)
}

func splitExpiry(entry []byte) (expires uint64, key []byte) {
	entry = entry[len(expiryPrefix):]
	return binary.BigEndian.Uint64(entry), entry[8:]
}

// now is in nanoseconds since 1970. Unsigned, it has room for the longest TTL on top.
func now() uint64 { return uint64(max(time.Now().UnixNano(), 0)) }

// until returns zero for a time that has passed.
func until(expires uint64) time.Duration {
	return time.Duration(min(expires-min(expires, now()), math.MaxInt64))
}

// stored is a record as both layouts and a backup have it: a header and then the value. Its checksums go with it
// from the commit to the reader, through Pebble's memory, compactions and backups.
type stored []byte

// The offsets in a record. It begins with the checksum of the key, less its table, and the rest of the header.
const (
	valueSumAt = 4
	versionAt  = 8
	expiresAt  = 16
	headerSize = 24
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fill writes a record into s, which has exactly the room.
func (s stored) fill(key, value []byte, version, expires uint64) {
	binary.BigEndian.PutUint32(s[valueSumAt:], crc32.Checksum(value, castagnoli))
	binary.BigEndian.PutUint64(s[versionAt:], version)
	binary.BigEndian.PutUint64(s[expiresAt:], expires)
	binary.BigEndian.PutUint32(s, s.headerSum(key))
	copy(s.value(), value)
}

func (s stored) headerSum(key []byte) uint32 {
	return crc32.Update(crc32.Checksum(key[1:], castagnoli), castagnoli, s[valueSumAt:headerSize])
}

func (s stored) version() uint64 { return binary.BigEndian.Uint64(s[versionAt:]) }
func (s stored) expires() uint64 { return binary.BigEndian.Uint64(s[expiresAt:]) }
func (s stored) value() []byte   { return s[headerSize:] }

// check comes before any other use of s.
func (s stored) check(key []byte) error {
	if len(s) < headerSize || binary.BigEndian.Uint32(s) != s.headerSum(key) {
		return storage.Damaged("the key %.100q fails its checksum", key)
	}
	if binary.BigEndian.Uint32(s[valueSumAt:]) != crc32.Checksum(s.value(), castagnoli) {
		return storage.Damaged("the value of the key %q fails its checksum", key)
	}
	return nil
}

// record copies the value.
func (s stored) record() storage.Record {
	record := storage.Record{Found: true, Value: bytes.Clone(s.value()), Version: s.version()}
	if s.expires() != 0 {
		record.TTL = max(until(s.expires()), 1)
	}
	return record
}
