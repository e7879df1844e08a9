// Package storage defines what a store does for a runtime, and has the store that keeps its records in memory.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// The most that a backend is asked to keep.
const (
	MaxName  = 256
	MaxID    = 600
	MaxItem  = 64
	MaxValue = 960 << 10
)

var (
	// ErrConflict means that a commit was not applied, and never will be, because a condition may not have held.
	ErrConflict = errors.New("a record has changed since it was read")
	// ErrRefused means that a commit was not applied, and never will be, for a reason that a retry would meet too.
	ErrRefused = errors.New("the store refused the commit")
	// ErrDamaged means that a read has met bytes that are not what was written, and that a retry would too.
	ErrDamaged = errors.New("the store is damaged")
)

// Damaged returns an [ErrDamaged] that says what is wrong.
func Damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// Backend keeps records. Its methods block, and may be called from any number of goroutines.
//
// A read sees only what is durable. It sees every commit that has returned through the same backend, and every
// commit that the store has ordered before such a one. It never sees less of a record than an earlier read has.
type Backend interface {
	Traits() Traits
	// Get returns a record for each key, in their order. They need not be of one instant. The values are the caller's.
	Get(ctx context.Context, keys []Key) ([]Record, error)
	// Keys returns the keys in a range, in its order. Those of a range with an ID are of one instant.
	Keys(ctx context.Context, r Range) ([]Key, error)
	// Scan returns the first records of a range, in its order. It stops at the range's limit, or after the entry that
	// brings their Size to maxBytes, and holds little more than that meanwhile. Only the page's More says whether to
	// go on, since deletions during a scan may leave the page short. The values are the caller's.
	//
	// The keys of a range with an ID are of one instant, and their values are at least as new.
	Scan(ctx context.Context, r Range, maxBytes int) (Page, error)
	// Shards returns, in rising order, the shards with records under a table and a name. It may list empty ones too.
	Shards(ctx context.Context, table Table, name string) ([]uint16, error)
	// Names returns, in order, the names that have records in a table. It may list empty ones too.
	Names(ctx context.Context, table Table) ([]string, error)
	// Commit applies all the writes or none, and returns once they are durable. There is at least one, and no two
	// have the same key. It returns the new version of the first, if that is not a deletion. It keeps no value.
	//
	// After any error but ErrConflict and ErrRefused the writes may have been applied or, unless the backend is
	// exclusive, may yet be.
	Commit(ctx context.Context, writes []Write) (version uint64, err error)
	// Sweep removes some of the records whose TTL has passed, and returns how long it is until there is more to
	// remove. That is zero if there is more now, and negative if no record needs a sweep.
	Sweep(ctx context.Context) (next time.Duration, err error)
	// Close waits for the calls that are under way. Closing again does nothing.
	Close() error
}

// RoomChecker is a Backend whose commits may go on for a while on a full disk, in files that it has already.
type RoomChecker interface {
	// CheckRoom returns what keeps the disk from taking more, or nil. It blocks, and is for one caller at a time.
	CheckRoom() error
}

// Traits are the ways in which backends differ. They never change.
type Traits struct {
	// Name is for people, such as "disk".
	Name string
	// Exclusive says that no other process can use the store meanwhile.
	Exclusive bool
	// Lags says that a read may, for a while, miss what other processes have committed since this backend's last commit.
	Lags bool
	// RetriesReads says that a read repeats itself until its context ends, so one that fails is not worth another try.
	RetriesReads bool
	// Readers is how many reads can run at once, or zero for any number.
	Readers int
	// GroupWrites is how many writes a commit may have for sure, or zero for any number.
	GroupWrites int
	// CostlyCommits says that much of a commit's time is the same whatever it holds, so a fuller group is worth a wait.
	CostlyCommits bool
}

// Table is a kind of record. The values are stored, and so never change. docs/internals/store-format.md describes each.
type Table byte

// The tables.
const (
	Meta      Table = 'm'
	Writers   Table = 'w'
	Kinds     Table = 'k'
	Entities  Table = 'e'
	Inboxes   Table = 'i'
	Due       Table = 'd'
	Bodies    Table = 'b'
	Stuck     Table = 's'
	Receipts  Table = 'r'
	MapValues Table = 'v'
	Counters  Table = 'c'
	Locks     Table = 'l'
	Journals  Table = 'j'
	Runs      Table = 'u'
	Ledgers   Table = 'p'
	Indexes   Table = 'x'
	Changes   Table = 'f'
)

// Tables lists those that this code uses.
var Tables = []Table{
	Meta, Writers, Kinds, Entities, Inboxes, Due, Bodies, Stuck, Receipts, MapValues, Counters, Locks, Journals, Runs,
	Ledgers, Indexes, Changes,
}

// TablesBut lists every table that a store can have, whichever release wrote it, but for those given. A table is an
// ASCII letter or digit, and needs no creating: one that was never written is empty.
func TablesBut(omitted ...Table) []Table {
	all := []Table("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789")
	return slices.DeleteFunc(all, func(t Table) bool { return slices.Contains(omitted, t) })
}

// Partition is the records that one range can span.
type Partition struct {
	Table Table
	Name  string // of a kind, a map, a counter or a lock
	Shard uint16
}

// Key names a record. Its strings are any bytes. ID is never empty; Name and Item may be.
type Key struct {
	Partition
	ID, Item string
}

// Compare orders keys field by field, and strings byte by byte.
func (k Key) Compare(other Key) int {
	if k.Partition != other.Partition {
		return cmp.Or(cmp.Compare(k.Table, other.Table), cmp.Compare(k.Name, other.Name), cmp.Compare(k.Shard, other.Shard))
	}
	if order := cmp.Compare(k.ID, other.ID); order != 0 {
		return order
	}
	return cmp.Compare(k.Item, other.Item)
}

// Record is what is stored under a key.
type Record struct {
	Found bool
	Value []byte
	// Version changes with every write of the key, and never returns to an earlier value other than zero. It is
	// zero for a key that was never written, and may be for one that was deleted.
	Version uint64
	// TTL is what is left of the write's, and at least 1 ns. It is zero if the write had none.
	TTL time.Duration
}

// Write is a change to one record.
type Write struct {
	Key    Key
	Value  []byte // it may be empty
	Delete bool   // which is no error if there is no record
	// TTL, unless it is zero, lets the store remove the record at any time after so long.
	TTL time.Duration
	// Conditional makes the commit fail with ErrConflict unless Get would give Version for the key.
	Conditional bool
	Version     uint64
}

// Put returns the write of a value.
func Put(key Key, value []byte) Write { return Write{Key: key, Value: value} }

// Delete returns the write that removes a record.
func Delete(key Key) Write { return Write{Key: key, Delete: true} }

// If returns w on the condition that its record still has that version.
func (w Write) If(version uint64) Write {
	w.Conditional, w.Version = true, version
	return w
}
