package storeclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// A store's format is raised in three steps, and nothing of the new format is stored until all have been taken:
//
//  1. No live node may have a lease that reads less.
//  2. Meta gets the format. From then on an older node cannot open the store.
//  3. Each kind's record is sealed, and the older nodes that it lists are evicted.
//
// An older node reads Meta only as it opens, so the third step is for one that step 1 could not see: it had read Meta
// and had no lease yet, or it was frozen and takes a new lease as it thaws. It cannot read a sealed record, and so gets
// no shard. Each client takes that step once, whoever raised the format, so a kill before its end does no harm.

// formats is what a client knows of its store's format. The numbers only rise.
type formats struct {
	stored  atomic.Uint32 // in Meta, when that was last read or written
	reached atomic.Uint32 // for which this client has taken every step

	mu      sync.Mutex
	raising *raising // nil unless one is under way
}

// raising is one attempt, which all the callers of the moment share.
type raising struct {
	done executor.Latch
	err  error // written before done opens
}

// note follows a read or a write of Meta. A slow reader may bring old news.
func (f *formats) note(format uint32) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stored.Store(max(f.stored.Load(), format))
}

// Seals reports whether kinds' records are to be sealed. It may be false for a second after another node has raised the format.
func (c *Client) Seals() bool { return c.formats.stored.Load() >= records.SealedFormat }

// RequireFormat raises the store's format to that one if it is lower, and must succeed before anything of that format
// is stored. It fails with ErrOlderNode, within two seconds, if a node that reads less is live. If such a node is
// silent, it waits until that one's lease is revoked. The format may still be raised after ctx has ended.
func (c *Client) RequireFormat(ctx context.Context, format uint32) error {
	if format > records.NewestFormat {
		return fmt.Errorf("the store cannot be raised to format %d: this program reads up to %d", format, records.NewestFormat)
	}
	for format > max(c.formats.reached.Load(), records.Format) {
		_, err := outlast(ctx, func() (struct{}, error) { return struct{}{}, c.awaitRaising(ctx, format) })
		if err != nil {
			return fmt.Errorf("raising the store to format %d: %w", format, err)
		}
	}
	return nil
}

// awaitRaising waits for the attempt that is under way, or else for a new one.
func (c *Client) awaitRaising(ctx context.Context, format uint32) error {
	f := &c.formats
	f.mu.Lock()
	r := f.raising
	if r == nil {
		r = new(raising)
		r.done.Add(1)
		f.raising = r
		c.link.rt.Go(role, func() { c.runRaising(r, format) })
	}
	f.mu.Unlock()
	err := r.done.Wait(ctx)
	if err != nil {
		return err
	}
	return r.err
}

func (c *Client) runRaising(r *raising, format uint32) {
	defer r.done.Done()
	ctx := c.link.ctx
	r.err = c.WhileInConflict(func() error { return c.raiseMeta(ctx, format) })
	if r.err == nil {
		r.err = c.sealKinds(ctx)
	}
	if r.err != nil && ctx.Err() != nil {
		r.err = core.ErrClosed
	}
	f := &c.formats
	f.mu.Lock()
	defer f.mu.Unlock()
	f.raising = nil
	if r.err == nil {
		f.reached.Store(max(f.reached.Load(), format))
	}
}

// raiseMeta writes nothing to a store that has the format, so that one on a full disk can still be read.
func (c *Client) raiseMeta(ctx context.Context, format uint32) error {
	err := c.CatchUp(ctx)
	if err != nil {
		return err
	}
	record, err := c.Get(ctx, records.MetaKey)
	isNew := err == nil && !record.Found
	if isNew { // an exclusive store gets Meta with its first commit
		err = c.CommitBookkeeping(ctx, records.CatchUp()...)
		if err == nil {
			record, err = c.Get(ctx, records.MetaKey)
		}
	}
	if err != nil {
		return err
	}
	meta, err := records.DecodeMeta(record.Value)
	if err != nil {
		return err
	}
	if meta.GetFormat() < format {
		err = c.awaitOlderNodes(ctx, format)
		if err != nil {
			return err
		}
		meta.Format = format
		err = c.CommitBookkeeping(ctx, storage.Put(records.MetaKey, records.Encode(meta)).If(record.Version))
		if err != nil {
			return err
		}
		if !isNew {
			c.link.rt.Logger.Info("the store's format is raised, so releases that lack this format no longer open it", "format", format)
		}
	}
	c.formats.note(meta.GetFormat())
	return nil
}

func (c *Client) sealKinds(ctx context.Context) error {
	names, err := c.Names(ctx, storage.Kinds)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(names, maxLoads/2) {
		err = c.sealKindsAmong(ctx, some)
		if err != nil {
			return err
		}
	}
	return nil
}

// sealKindsAmong first finds in one read which names are kinds. The table has the names of maps too, and a program may
// make up any number of those.
func (c *Client) sealKindsAmong(ctx context.Context, names []string) error {
	var keys []storage.Key
	for _, name := range names {
		keys = append(keys, records.KindKey(name, false), records.KindKey(name, true))
	}
	found, err := c.GetEach(ctx, keys...)
	if err != nil {
		return err
	}
	for i, key := range keys {
		if !found[i].Found {
			continue
		}
		err = c.WhileInConflict(func() error { return c.sealKind(ctx, key) })
		if err != nil {
			return fmt.Errorf("closing the kind %q to older nodes: %w", key.Name, err)
		}
	}
	return nil
}

func (c *Client) sealKind(ctx context.Context, key storage.Key) error {
	record, err := c.Get(ctx, key)
	if err != nil || !record.Found {
		return err
	}
	owners, err := records.DecodeOwners(record.Value)
	if errors.Is(err, records.ErrSchema) { // which an older node refuses too
		return nil
	}
	if err == nil && !owners.Sealed {
		err = c.CommitBookkeeping(ctx, storage.Put(key, owners.Seal().Encode()).If(record.Version))
	}
	for i := 0; err == nil && i < len(owners.Members); i++ {
		err = c.EvictIfOlder(ctx, owners.Members[i].Lease)
	}
	return err
}

// readFormat lets a node learn that another has raised the format.
func (w *watcher) readFormat() error {
	if w.formats.stored.Load() == records.NewestFormat {
		return nil
	}
	found, err := w.link.get(records.MetaKey)
	if err != nil {
		return err
	}
	meta, err := records.DecodeMeta(found[0].Value)
	w.formats.note(meta.GetFormat())
	return err
}
