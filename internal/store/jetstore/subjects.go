package jetstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/subjects"
)

const (
	// So many keys in the first bucket suggest 16,000 in all, which is too many for one answer,
	crowded = 64
	// and so many keys there suggest 2,000, which leave few shards empty.
	dense = 8
)

// info asks a server that takes itself for the leader.
func (b *backend) info(ctx context.Context, request subjects.Request, silence time.Duration) (*subjects.Page, error) {
	x, sent := b.begin(), time.Now()
	defer x.end()
	if err := x.ask(subjects.InfoSubject(b.stream), request); err != nil {
		return nil, err
	}
	msg, err := x.next(ctx, silence)
	if err != nil {
		return nil, err
	}
	info := new(subjects.Page)
	if err := decode(msg, info, &info.Error); err != nil {
		return nil, err
	}
	// Only what the round trip cannot explain is skew.
	b.skew.Store(int64(max(time.Until(info.TimeStamp), min(info.TimeStamp.Sub(sent), 0))))
	return info, nil
}

// isGone reports whether JetStream says that the stream does not exist, or has lost its first message.
func (b *backend) isGone(ctx context.Context) bool {
	info, err := b.info(ctx, subjects.Request{Filter: b.identity()}, readSilence)
	return codeOf(err) == jetstream.JSErrCodeStreamNotFound || err == nil && info.Total == 0
}

// subjects lists, in no order, the subjects that match a filter and have a message, which may be a tombstone. The server
// visits only those. The answer does not show the stream's identity, so the caller must then read from the stream.
func (b *backend) subjects(ctx context.Context, filter string) ([]string, error) {
	least := b.seen.Load()
	all, _, err := subjects.List(filter, func(request subjects.Request) (page *subjects.Page, err error) {
		err = b.retry(ctx, func(silence time.Duration) (err error) {
			page, err = b.info(ctx, request, 2*silence)
			if codeOf(err) == jetstream.JSErrCodeStreamNotFound {
				return ErrLost
			}
			if err == nil && page.State.LastSeq < least { // the server notes LastSeq before it lists
				_, err = b.latest(ctx) // latest tells whether the stream is another
				return cmp.Or(err, errBehind)
			}
			return err
		})
		return page, err
	})
	return all, err
}

// candidates returns the keys of the subjects that match a filter, in no order.
func (b *backend) candidates(ctx context.Context, filter string) ([]storage.Key, error) {
	listed, err := b.subjects(ctx, filter)
	keys := make([]storage.Key, len(listed))
	for i := 0; i < len(listed) && err == nil; i++ {
		keys[i], err = b.key(listed[i])
	}
	return keys, err
}

// list visits the keys under a filter's prefix, which ends before the bucket. It begins at the bucket *next and
// advances *next, so another call can go on after an error. A server holds up its writes while it lists.
func (b *backend) list(ctx context.Context, prefix string, next *int, visit func(storage.Key)) error {
	for ; *next < buckets; *next++ {
		keys, err := b.candidates(ctx, prefix+strconv.Itoa(*next)+".*.*")
		if err == nil && *next == 0 && len(keys) < crowded {
			if keys, err = b.candidates(ctx, prefix+"*.*.*"); err == nil {
				*next = buckets - 1
			}
		}
		if err != nil {
			return err
		}
		for _, key := range keys {
			visit(key)
		}
	}
	return nil
}

// Shards does not list a large table, where it can just as well name all the low shards.
func (b *backend) Shards(ctx context.Context, table storage.Table, name string) ([]uint16, error) {
	return call(ctx, b, func() ([]uint16, error) {
		prefix, shards := b.name(table, name), map[uint16]bool{}
		note := func(key storage.Key) { shards[key.Shard] = true }
		keys, err := b.candidates(ctx, prefix+"*.*.0.*.*")
		switch {
		case err != nil:
		case len(keys) < dense:
			keys, err = b.candidates(ctx, prefix+"*.*.*.*.*")
		default:
			for shard := range uint16(lowShards) {
				shards[shard] = true
			}
			err = b.list(ctx, prefix+"h.*.", new(int), note)
		}
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			note(key)
		}
		_, err = b.latest(ctx)
		return slices.Sorted(maps.Keys(shards)), err
	})
}
