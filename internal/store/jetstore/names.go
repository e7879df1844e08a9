package jetstore

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// checkedWitnesses is how many are read at a time, since each may make the server load an old block of its stream.
const checkedWitnesses = 4

// census is a table's names, which the server can give only by listing every subject. That of a large table is kept,
// and brought up to date by reading what has been written since, for as long as that costs less than another listing.
//
// In the buckets before listed, it has every name with a record that was written up to the sequence upTo and is still there.
type census struct {
	mu        sync.Mutex             // is held for the whole of a call
	witnesses map[string]storage.Key // for each name, a key that lately had a message
	listed    int
	upTo      uint64
	partial   bool // it may lack records that have been written again since, until the rest of the changes are read
	credit    int  // the subjects that were listed, less the changes that have been read since
}

func (c *census) note(key storage.Key) { c.witnesses[key.Name] = key }

func (b *backend) Names(ctx context.Context, table storage.Table) ([]string, error) {
	return call(ctx, b, func() ([]string, error) {
		kept, _ := b.censuses.LoadOrStore(table, new(census))
		c := kept.(*census)
		c.mu.Lock()
		defer c.mu.Unlock()
		err := b.takeCensus(ctx, table, c)
		if errors.Is(err, storage.ErrRefused) && !errors.Is(err, ErrLost) { // a store that is full can still be read
			c.listed = 0
			err = b.takeCensus(ctx, table, c)
		}
		if err == nil {
			_, err = b.latest(ctx)
		}
		return slices.Sorted(maps.Keys(c.witnesses)), err
	})
}

// takeCensus keeps what it has if it is cut short.
func (b *backend) takeCensus(ctx context.Context, table storage.Table, c *census) error {
	least := b.seen.Load()
	isSpent := c.listed == buckets && (c.credit <= largeIndex || len(c.witnesses) == 0 || least > c.upTo+uint64(c.credit))
	isNew := c.listed == 0 || isSpent
	if isNew {
		c.witnesses = map[string]storage.Key{}
		c.listed = 0
		c.upTo = least
		c.partial = false
		c.credit = 0
	}
	err := b.list(ctx, b.table(table)+"*.*.*.", &c.listed, func(key storage.Key) {
		c.note(key)
		c.credit++
	})
	if err != nil || isNew {
		return err
	}
	for c.upTo < least || c.partial {
		changes, err := b.markedChanges(ctx, b.table(table), storage.Partition{Table: table}, c.upTo, func(key storage.Key, found bool) {
			c.credit--
			if found {
				c.note(key)
			}
		})
		if err != nil {
			return err
		}
		c.upTo = changes.last
		c.partial = changes.partial
	}
	for { // where one name has emptied, others may have
		had := len(c.witnesses)
		err := b.checkWitnesses(ctx, table, c)
		if err != nil || len(c.witnesses) == had {
			return err
		}
	}
}

// checkWitnesses reads some at random, replaces those that are gone, and drops the names that have no other.
// A later record comes after upTo.
func (b *backend) checkWitnesses(ctx context.Context, table storage.Table, c *census) error {
	gone := map[string]string{}
	for name, key := range c.witnesses {
		gone[b.subject(key)] = name
		if len(gone) == checkedWitnesses {
			break
		}
	}
	err := b.each(ctx, slices.Collect(maps.Keys(gone)), func(subject string, _ entry) { delete(gone, subject) })
	if err != nil {
		return err
	}
	for _, name := range gone {
		keys, err := b.candidates(ctx, b.name(table, name)+"*.*.0.*.*")
		if err == nil && len(keys) == 0 { // then the other buckets have few
			keys, err = b.candidates(ctx, b.name(table, name)+"*.*.*.*.*")
		}
		switch {
		case err != nil:
			return err
		case len(keys) == 0:
			delete(c.witnesses, name)
		default:
			c.note(keys[0])
		}
	}
	return nil
}
