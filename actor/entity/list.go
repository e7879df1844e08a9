package entity

import (
	"cmp"
	std "context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"iter"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// List reads so many entries at a time. It begins with few, since most callers want one page, and takes more only
// while their states are small.
const (
	firstEntries = 64
	mostEntries  = 512
	entriesBytes = 1 << 20
)

// Entry is an entity as [Index.List] yields it.
type Entry[S any] struct {
	// Key identifies the entity among those of its kind.
	Key string
	// State is its committed state, and the caller's to keep.
	State S
	// Cursor is for [After]. It is text that is safe in a URL, and does not hide the key.
	Cursor string
}

// ListOption is a setting for [Index.List].
type ListOption func(*listSettings) error

type listSettings struct {
	descending bool
	after      string // a position, or empty
}

// Descending has [Index.List] go in reverse: from the highest order, and within an order from the last key.
func Descending() ListOption {
	return func(s *listSettings) error {
		s.descending = true
		return nil
	}
}

// After has [Index.List] begin past the entry that had that Cursor, in the listing's direction, whether or not it is
// still there. With "" it begins at the start. For any other text that is not a cursor, List yields [ErrInvalid].
func After(cursor string) ListOption {
	return func(s *listSettings) error {
		decoded, _ := base64.RawURLEncoding.DecodeString(cursor[:min(len(cursor), 2*storage.MaxID)]) // it is checked below
		position := string(decoded[min(len(decoded), crc32.Size):])
		_, key := records.ParsePosition(position)
		if cursor != "" && (cursorAt(position) != cursor || naming.CheckKey(key) != nil) {
			return fmt.Errorf("%w: %.40q is not the cursor of an entry", ErrInvalid, cursor)
		}
		s.after = position
		return nil
	}
}

// cursorAt begins with a checksum, so that one which has been cut short or mistyped is refused.
func cursorAt(position string) string {
	sum := binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE([]byte(position)))
	return base64.RawURLEncoding.EncodeToString(append(sum, position...))
}

// List yields a group's entities, by order and then by key, with their states as [Kind.Get] gives them. It includes
// every request that has returned. An entity that does not change meanwhile comes exactly once, also across pages; one
// that moves may be left out or come again. To end a page, leave the loop. The group "" is empty.
//
// It first waits until the index is whole. If ctx has no deadline, it gives up after 30 s in which no host has worked
// on that. An error is the last that it yields. One that is about a single entity comes with that one's Key and Cursor.
func (x Index[S]) List(ctx std.Context, group string, opts ...ListOption) iter.Seq2[Entry[S], error] {
	return func(yield func(Entry[S], error) bool) {
		l, err := x.beginListing(ctx, group, opts)
		for err == nil && l.more {
			var page []listed[S]
			page, err = l.nextPage(ctx)
			for _, found := range page {
				if found.moved {
					continue
				}
				if !yield(found.Entry, found.err) || found.err != nil {
					return
				}
			}
		}
		if err != nil {
			yield(Entry[S]{}, x.describe(err))
		}
	}
}

func (x Index[S]) describe(err error) error {
	return x.kind.describe(fmt.Errorf("the index %.*q: %w", naming.MaxName, x.name, err))
}

// listing is one loop over List.
type listing[S any] struct {
	index  Index[S]
	group  string
	to     *target
	client *storeclient.Client
	build  indexBuild
	rest   storage.Range
	more   bool
}

// listed is an entry of a page.
type listed[S any] struct {
	Entry[S]
	moved bool // its state has another place
	err   error
}

func (x Index[S]) beginListing(ctx std.Context, group string, opts []ListOption) (*listing[S], error) {
	var given listSettings
	if err := cmp.Or(x.check(), option.Apply(&given, opts)); err != nil {
		return nil, err
	}
	from, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	client, err := storeclient.Of(ctx, from.Runtime())
	if err != nil {
		return nil, err
	}
	id := records.IndexID(x.name)
	entries := records.GroupOf(x.kind.name, id, group)
	l := &listing[S]{index: x, group: group, to: readTarget(x.kind, listMethod), client: client, rest: entries.All(), more: group != ""}
	l.build = indexBuild{registry: registries.Of(from.Runtime()), client: client, name: indexName{x.kind.name, id}}
	l.rest.Backward = given.descending
	l.rest.Limit = firstEntries
	if given.after != "" {
		l.rest = l.rest.After(entries.At(given.after))
	}
	return l, nil
}

// nextPage reads one again until the index has been whole throughout.
func (l *listing[S]) nextPage(ctx std.Context) ([]listed[S], error) {
	for {
		if err := l.build.awaitWhole(ctx); err != nil {
			return nil, err
		}
		if err := l.client.CatchUp(ctx); err != nil {
			return nil, err
		}
		page, err := l.client.Scan(ctx, l.rest, entriesBytes)
		if err != nil {
			return nil, err
		}
		found, bytes := l.readStates(ctx, page.Entries)
		if err = l.client.CatchUp(ctx); err != nil {
			return nil, err
		}
		if err = l.checkMoved(ctx, page.Entries, found); err != nil {
			return nil, err
		}
		isSame, err := l.build.isSame(ctx)
		if err != nil {
			return nil, err
		}
		if isSame {
			l.pass(page, bytes)
			return found, nil
		}
	}
}

// pass is given the size of the page's states.
func (l *listing[S]) pass(page storage.Page, bytes int) {
	l.more = page.More
	if page.More {
		l.rest = l.rest.After(page.Entries[len(page.Entries)-1].Key)
	}
	if bytes < entriesBytes {
		l.rest.Limit = min(2*l.rest.Limit, mostEntries)
	} else {
		l.rest.Limit = firstEntries
	}
}

// readStates asks for all of them at once.
func (l *listing[S]) readStates(ctx std.Context, entries []storage.Entry) (found []listed[S], bytes int) {
	found = make([]listed[S], len(entries))
	orders := make([]int64, len(entries))
	reads := make([]read, len(entries))
	for i, entry := range entries {
		position := records.PositionOf(entry.Key)
		orders[i], found[i].Key = records.ParsePosition(position)
		found[i].Cursor = cursorAt(position)
		reads[i] = beginRead(ctx, l.to, found[i].Key, nil)
	}
	replies := make([]*wirev1.StateReply, len(entries))
	for i, r := range reads {
		replies[i], found[i].err = r.finish(ctx)
		bytes += len(replies[i].GetData())
	}
	for i, reply := range replies {
		if found[i].err == nil {
			l.takeState(&found[i], reply, orders[i])
		}
	}
	return found, bytes
}

func (l *listing[S]) takeState(to *listed[S], reply *wirev1.StateReply, order int64) {
	state, exists, err := decodeState[S](l.to, reply)
	if err != nil {
		to.err = err
		return
	}
	to.moved = !exists || l.index.placeOf(state) != records.Place{Group: l.group, Order: order}
	if !to.moved {
		to.State = state
	}
}

// checkMoved gives an error to each entry that disagrees with its state though no commit has touched it since before
// that was read.
func (l *listing[S]) checkMoved(ctx std.Context, entries []storage.Entry, found []listed[S]) error {
	var places []int
	var keys []storage.Key
	for i := range found {
		if found[i].moved {
			places = append(places, i)
			keys = append(keys, entries[i].Key)
		}
	}
	now, err := l.client.GetEach(ctx, keys...)
	for n, record := range now {
		i := places[n]
		if record.Found && record.Version == entries[i].Version {
			found[i].moved = false
			found[i].err = l.index.describe(fmt.Errorf(
				"%w: the entry of %.200q disagrees with its state; an index whose function has changed needs a new name", ErrSchema, found[i].Key))
		}
	}
	return err
}
