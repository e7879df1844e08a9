package storeclient

import (
	"context"
	"iter"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// The most that is read at a time of a range that may be long.
const (
	firstPage = 256
	keysPage  = 10_000
	pageBytes = 4 << 20
)

// Pages yields all the keys under a table and a name, some thousands at a time. An error is the last that it yields.
func (c *Client) Pages(ctx context.Context, table storage.Table, name string) iter.Seq2[[]storage.Key, error] {
	return func(yield func([]storage.Key, error) bool) {
		shards, err := c.currentShards(ctx, table, name)
		if err != nil {
			yield(nil, err)
		}
		for _, shard := range shards {
			rest := storage.Range{Partition: storage.Partition{Table: table, Name: name, Shard: shard}, Limit: keysPage}
			for {
				keys, err := c.Keys(ctx, rest)
				if !yield(keys, err) || err != nil {
					return
				}
				if len(keys) < keysPage {
					break
				}
				rest = rest.After(keys[keysPage-1])
			}
		}
	}
}

// Records yields all the records under a table and a name, in order. An error is the last that it yields.
func (c *Client) Records(ctx context.Context, table storage.Table, name string) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		shards, err := c.currentShards(ctx, table, name)
		if err != nil {
			yield(storage.Entry{}, err)
		}
		for _, shard := range shards {
			for e, err := range c.Range(ctx, storage.Range{Partition: storage.Partition{Table: table, Name: name, Shard: shard}}) {
				if !yield(e, err) || err != nil {
					return
				}
			}
		}
	}
}

// Range yields all the records in a range, in order. Its pages grow, since a caller may want only the first few. An
// error is the last that it yields.
func (c *Client) Range(ctx context.Context, all storage.Range) iter.Seq2[storage.Entry, error] {
	return func(yield func(storage.Entry, error) bool) {
		rest := all
		rest.Limit = firstPage
		for more := true; more; rest.Limit = min(8*rest.Limit, keysPage) {
			page, err := c.Scan(ctx, rest, pageBytes)
			if err != nil {
				yield(storage.Entry{}, err)
				return
			}
			for _, e := range page.Entries {
				if !yield(e, nil) {
					return
				}
				rest = rest.After(e.Key)
			}
			more = page.More
		}
	}
}

// Names is storage.Backend's.
func (c *Client) Names(ctx context.Context, table storage.Table) ([]string, error) {
	return await(ctx, c.reader, func(ctx context.Context) ([]string, error) { return c.link.backend.Names(ctx, table) })
}

// currentShards is Shards once reads see all that has been committed.
func (c *Client) currentShards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	if err := c.CatchUp(ctx); err != nil {
		return nil, err
	}
	return c.Shards(ctx, table, name)
}
