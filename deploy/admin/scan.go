package admin

import (
	"iter"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

func (c *call) location() records.Location { return records.At(c.kind, c.key) }

// scanTable yields a table's records of the call's key, or else of its whole kind, that come after a position.
func (c *call) scanTable(table storage.Table, after string) iter.Seq2[storage.Entry, error] {
	if c.key != "" {
		return c.scan(after, c.location().All(table))
	}
	shards, err := c.store.Shards(c.ctx, table, c.kind)
	if err != nil {
		return func(yield func(storage.Entry, error) bool) { yield(storage.Entry{}, err) }
	}
	var ranges []storage.Range
	for _, index := range shards {
		ranges = append(ranges, records.Shard{Kind: c.kind, Index: index}.All(table))
	}
	return c.scan(after, ranges...)
}

// scan yields the records that come after a position, from ranges whose shards rise. An error is the last that it yields.
func (c *call) scan(after string, ranges ...storage.Range) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		last, err := parsePosition(after)
		if err != nil {
			yield(storage.Entry{}, err)
			return
		}
		for _, rest := range ranges {
			if rest.Shard < last.Shard {
				continue
			}
			if rest.Shard == last.Shard {
				rest = rest.After(last)
			}
			for entry, err := range c.store.Range(c.ctx, rest) {
				if !yield(entry, err) || err != nil {
					return
				}
			}
		}
	}
}
