package postgres

import (
	"encoding/binary"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// parameter is a statement's argument in PostgreSQL's binary format. It names its type, so that a statement which
// cannot be prepared still takes one round trip.
type parameter struct {
	oid   uint32
	value []byte // nil for null
}

func text(s string) parameter { return parameter{pgtype.TextOID, append([]byte{}, s...)} }

func bytea(s string) parameter { return parameter{pgtype.ByteaOID, append([]byte{}, s...)} }

func letter(table storage.Table) parameter { return parameter{pgtype.QCharOID, []byte{byte(table)}} }

func integer(n uint16) parameter {
	return parameter{pgtype.Int4OID, binary.BigEndian.AppendUint32(nil, uint32(n))}
}

func bigint(n int) parameter {
	return parameter{pgtype.Int8OID, binary.BigEndian.AppendUint64(nil, uint64(n))}
}

// array is a parameter that is built element by element. pgx's encoder would allocate for each.
type array parameter

// newArray begins an array of n elements, with room for size bytes of them.
func newArray(oid, elementOID uint32, n, size int) array {
	const dimensions, mayHaveNulls, firstIndex = 1, 1, 1
	header := [...]uint32{dimensions, mayHaveNulls, elementOID, uint32(n), firstIndex}
	a := array{oid, make([]byte, 0, 4*(len(header)+n)+size)}
	for _, word := range header {
		a.addWord(word)
	}
	return a
}

func (a *array) addWord(word uint32) { a.value = binary.BigEndian.AppendUint32(a.value, word) }

func (a *array) addNull() { a.addWord(1<<32 - 1) }

func (a *array) addBigint(n int64, valid bool) {
	if !valid {
		a.addNull()
		return
	}
	a.addWord(8)
	a.value = binary.BigEndian.AppendUint64(a.value, uint64(n))
}

func addBytes[T string | []byte](a *array, element T) {
	a.addWord(uint32(len(element)))
	a.value = append(a.value, element...)
}

// keyColumns is keys as the arrays that a statement takes.
type keyColumns struct{ letters, names, shards, ids, items array }

func newKeyColumns(n int) keyColumns {
	const usualSize = 16
	return keyColumns{
		letters: newArray(pgtype.QCharArrayOID, pgtype.QCharOID, n, n),
		names:   newArray(pgtype.ByteaArrayOID, pgtype.ByteaOID, n, n*usualSize),
		shards:  newArray(pgtype.Int4ArrayOID, pgtype.Int4OID, n, n*4),
		ids:     newArray(pgtype.ByteaArrayOID, pgtype.ByteaOID, n, n*usualSize),
		items:   newArray(pgtype.ByteaArrayOID, pgtype.ByteaOID, n, n*usualSize),
	}
}

func (c *keyColumns) add(key storage.Key) {
	addBytes(&c.letters, []byte{byte(key.Table)})
	addBytes(&c.names, key.Name)
	c.shards.addWord(4)
	c.shards.addWord(uint32(key.Shard))
	addBytes(&c.ids, key.ID)
	addBytes(&c.items, key.Item)
}

// parameters returns the columns and then the rest.
func (c *keyColumns) parameters(rest ...array) []parameter {
	all := make([]parameter, 0, 5+len(rest))
	for _, column := range append([]array{c.letters, c.names, c.shards, c.ids, c.items}, rest...) {
		all = append(all, parameter(column))
	}
	return all
}
