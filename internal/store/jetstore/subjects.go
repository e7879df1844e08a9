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
)

const (
	// pageOverlap is how far a page of subjects reaches back into the last, which deletions shift meanwhile.
	pageOverlap = 5000
	// So many keys in the first bucket suggest 16,000 in all, which is too many for one answer,
	crowded = 64
	// and so many suggest 2,000, which leave few shards empty.
	dense = 8
)

type infoRequest struct {
	Filter string `json:"subjects_filter,omitempty"`
	Offset int    `json:"offset,omitempty"`
}

type streamInfo struct {
	jetstream.StreamInfo
	Total int                 `json:"total"`
	Limit int                 `json:"limit"`
	Error *jetstream.APIError `json:"error"`
}

// info asks a server that takes itself for the leader.
func (b *backend) info(ctx context.Context, request infoRequest, silence time.Duration) (*streamInfo, error) {
	x, sent := b.begin(), time.Now()
	defer x.end()
	if err := x.ask("$JS.API.STREAM.INFO."+b.stream, request); err != nil {
		return nil, err
	}
	msg, err := x.next(ctx, silence)
	if err != nil {
		return nil, err
	}
	info := new(streamInfo)
	if err := decode(msg, info, &info.Error); err != nil {
		return nil, err
	}
	// Only what the round trip cannot explain is skew.
	b.skew.Store(int64(max(time.Until(info.TimeStamp), min(info.TimeStamp.Sub(sent), 0))))
	return info, nil
}

// isGone reports whether JetStream says that the stream does not exist, or has lost its first message.
func (b *backend) isGone(ctx context.Context) bool {
	info, err := b.info(ctx, infoRequest{Filter: b.identity()}, readSilence)
	return codeOf(err) == jetstream.JSErrCodeStreamNotFound || err == nil && info.Total == 0
}

// subjects lists, in no order, those that match a filter and have a message, which may be a tombstone. The server
// visits only those. The answer does not show the stream's identity, so the caller must then read from it.
func (b *backend) subjects(ctx context.Context, filter string) (all []string, _ error) {
	least := b.seen.Load()
	for offset := 0; ; {
		var info *streamInfo
		if err := b.retry(ctx, func(silence time.Duration) (err error) {
			if info, err = b.info(ctx, infoRequest{filter, offset}, 2*silence); codeOf(err) == jetstream.JSErrCodeStreamNotFound {
				return ErrLost
			} else if err == nil && info.State.LastSeq < least { // the server notes it before it lists
				_, err = b.latest(ctx) // which tells whether the stream is another
				return cmp.Or(err, errBehind)
			}
			return err
		}); err != nil {
			return nil, err
		}
		page := slices.Collect(maps.Keys(info.State.Subjects))
		if offset == 0 && info.Total <= len(page) {
			return page, nil
		}
		slices.Sort(page) // as the server's pages are
		if offset == 0 {
			all = page
		} else if last := all[len(all)-1]; len(page) == 0 || page[0] > last {
			offset = max(offset-info.Limit/2, 0)
			continue
		} else {
			all = append(all, slices.DeleteFunc(page, func(subject string) bool { return subject <= last })...)
		}
		offset += len(info.State.Subjects)
		if offset >= info.Total {
			return all, nil
		}
		offset -= min(pageOverlap, info.Limit/2)
	}
}

// candidates returns the keys of those subjects, in no order.
func (b *backend) candidates(ctx context.Context, filter string) ([]storage.Key, error) {
	subjects, err := b.subjects(ctx, filter)
	keys := make([]storage.Key, len(subjects))
	for i := 0; i < len(subjects) && err == nil; i++ {
		keys[i], err = b.key(subjects[i])
	}
	return keys, err
}

// list visits the keys under a filter's prefix, which ends before the bucket. It begins at the bucket *next and
// advances that, so another call can go on after an error. A server holds up its writes while it lists.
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

func (b *backend) Names(ctx context.Context, table storage.Table) ([]string, error) {
	return call(ctx, b, func() ([]string, error) {
		names := map[string]bool{}
		err := b.list(ctx, b.table(table)+"*.*.*.", new(int), func(key storage.Key) { names[key.Name] = true })
		if err == nil {
			_, err = b.latest(ctx)
		}
		return slices.Sorted(maps.Keys(names)), err
	})
}
