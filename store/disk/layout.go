package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// layout is the version of what this file defines, and docs/internals/store-format.md describes. A further table needs a new one.
const layout = 1

// Each table has a bucket too. bbolt keeps a small bucket inside the root page, which every commit writes anyway,
// so the Writer record and the version counter cost no page of their own.
var (
	storeBucket  = []byte("vertigo") // its sequence is the version of the last commit
	layoutKey    = []byte("layout")
	expiryBucket = []byte("expiry")
)

var (
	errForeign = errors.New(storeFile + " is not a Vertigo store")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", storage.ErrDamaged, fmt.Sprintf(format, args...))
}

// dataBuckets returns the names of all the buckets but the store's own.
func dataBuckets() [][]byte {
	names := [][]byte{expiryBucket}
	for _, table := range storage.Tables {
		names = append(names, []byte{byte(table)})
	}
	return names
}

func createLayout(tx *bbolt.Tx) error {
	for _, name := range append(dataBuckets(), storeBucket) {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return tx.Bucket(storeBucket).Put(layoutKey, binary.BigEndian.AppendUint32(nil, layout))
}

func checkLayout(tx *bbolt.Tx) error {
	own := tx.Bucket(storeBucket)
	if own == nil {
		return fmt.Errorf("%w, but another program's bbolt file", errForeign)
	}
	if err := checkLayoutVersion(own.Get(layoutKey)); err != nil {
		return err
	}
	for _, name := range dataBuckets() {
		if tx.Bucket(name) == nil {
			return damaged("it lacks the bucket %q", name)
		}
	}
	return nil
}

func checkLayoutVersion(encoded []byte) error {
	if len(encoded) != 4 || binary.BigEndian.Uint32(encoded) == 0 {
		return damaged("it has no layout version")
	}
	if version := binary.BigEndian.Uint32(encoded); version > layout {
		return fmt.Errorf("it has layout %d, and this program reads up to %d: upgrade the program", version, layout)
	}
	return nil
}

func tableBucket(tx *bbolt.Tx, table storage.Table) (*bbolt.Bucket, error) {
	if bucket := tx.Bucket([]byte{byte(table)}); bucket != nil {
		return bucket, nil
	}
	return nil, fmt.Errorf("there is no table %q", byte(table))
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

func appendPartition(to []byte, p storage.Partition) []byte {
	return binary.BigEndian.AppendUint16(appendString(to, p.Name), p.Shard)
}

func appendKey(to []byte, key storage.Key) []byte {
	return append(appendString(appendPartition(to, key.Partition), key.ID), key.Item...)
}

// expiryKey is a record's entry in the index of those that have a TTL.
func expiryKey(expires uint64, table storage.Table, key []byte) []byte {
	entry := binary.BigEndian.AppendUint64(make([]byte, 0, 9+len(key)), expires)
	return append(append(entry, byte(table)), key...)
}

func splitExpiryKey(entry []byte) (expires uint64, table storage.Table, key []byte) {
	return binary.BigEndian.Uint64(entry), storage.Table(entry[8]), entry[9:]
}

// now is in nanoseconds since 1970. Unsigned, it has room for the longest TTL on top.
func now() uint64 { return uint64(max(time.Now().UnixNano(), 0)) }

// until returns zero for a time that has passed.
func until(expires uint64) time.Duration {
	return time.Duration(min(expires-min(expires, now()), math.MaxInt64))
}

// stored is a record as bbolt has it: a header and then the value. bbolt has no checksums of its own for these.
// The key and the value each have one, so that a listing need not read the values.
type stored []byte

// The offsets in a record. It begins with the checksum of the key and the rest of the header.
const (
	valueSumAt = 4
	versionAt  = 8
	expiresAt  = 16
	headerSize = 24
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func newStored(key, value []byte, version, expires uint64) stored {
	s := make(stored, headerSize, headerSize+len(value))
	binary.BigEndian.PutUint32(s[valueSumAt:], crc32.Checksum(value, castagnoli))
	binary.BigEndian.PutUint64(s[versionAt:], version)
	binary.BigEndian.PutUint64(s[expiresAt:], expires)
	binary.BigEndian.PutUint32(s, s.headerSum(key))
	return append(s, value...)
}

func (s stored) headerSum(key []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, s[valueSumAt:headerSize])
}

func (s stored) version() uint64 { return binary.BigEndian.Uint64(s[versionAt:]) }
func (s stored) expires() uint64 { return binary.BigEndian.Uint64(s[expiresAt:]) }
func (s stored) value() []byte   { return s[headerSize:] }

// checkHeader comes before any other use of s.
func (s stored) checkHeader(key []byte) error {
	if len(s) < headerSize || len(s) > headerSize+storage.MaxValue || len(key) > bbolt.MaxKeySize ||
		binary.BigEndian.Uint32(s) != s.headerSum(key) {
		return damaged("the key %q fails its checksum", key[:min(len(key), 100)])
	}
	return nil
}

func (s stored) checkValue(key []byte) error {
	if binary.BigEndian.Uint32(s[valueSumAt:]) != crc32.Checksum(s.value(), castagnoli) {
		return damaged("the value of the key %q fails its checksum", key)
	}
	return nil
}
