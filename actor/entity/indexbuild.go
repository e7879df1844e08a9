package entity

import (
	std "context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// wholePolls are the pauses of a List that waits for its index.
var wholePolls = backoff.Policy{First: time.Millisecond, Longest: 200 * time.Millisecond}

type indexName struct{ kind, id string }

// indexBuild is what one listing knows of whether its index is whole, from the ledgers in the store.
//
// A build is when each shard's filling began. An index that is found whole twice, in one build, has been whole in
// between. The registry remembers the last such build, so that a page needs only the second reading.
type indexBuild struct {
	registry *registry
	client   *storeclient.Client
	name     indexName
	known    string // a build in which it has been whole, or empty
}

// ledgerSummary is what the ledgers say of an index.
type ledgerSummary struct {
	whole    int    // shards
	build    string // empty unless they all are
	progress string // changes as any is filled
}

func (b *indexBuild) awaitWhole(ctx std.Context) error {
	if b.known == "" {
		last, _ := b.registry.builds.Load(b.name)
		b.known, _ = last.(string)
	}
	_, hasDeadline := ctx.Deadline()
	var last ledgerSummary
	for polls, progressed := 1, time.Now(); b.known == ""; polls++ {
		now, err := b.poll(ctx, polls)
		if now != last && err == nil {
			last, progressed = now, time.Now()
		}
		if err == nil && b.known == "" && !hasDeadline && time.Since(progressed) >= packet.DefaultTimeout {
			err = eventbus.ErrTimeout
		}
		if err != nil {
			return fmt.Errorf("it is whole in %d of %d shards, and each needs a host with its Maintain: %w", last.whole, records.ShardCount, err)
		}
	}
	return nil
}

func (b *indexBuild) poll(ctx std.Context, number int) (ledgerSummary, error) {
	if number > 1 {
		if err := core.Sleep(ctx, wholePolls.Pause(number-1)); err != nil {
			return ledgerSummary{}, err
		}
	}
	if err := b.client.CatchUp(ctx); err != nil {
		return ledgerSummary{}, err
	}
	return b.read(ctx)
}

// isSame reports whether the index has been whole since awaitWhole. The caller has caught up with the store.
func (b *indexBuild) isSame(ctx std.Context) (bool, error) {
	before := b.known
	_, err := b.read(ctx)
	return b.known == before, err
}

// read also brings known up to date.
func (b *indexBuild) read(ctx std.Context) (sum ledgerSummary, _ error) {
	var build, progress []byte
	local := b.registry.find(kindID{name: b.name.kind})
	err := eachLedger(ctx, b.client, b.name.kind, func(entry storage.Entry, l *ledger.Ledger, _ error) {
		progress = binary.BigEndian.AppendUint64(progress, entry.Version)
		p := l.Find(b.name.id)
		if p == nil || p.Stage != ledger.Whole || local != nil && local.shards[records.ShardOfLedger(entry.Key)].refills(p) {
			return
		}
		sum.whole++
		build = binary.BigEndian.AppendUint64(build, p.Began)
	})
	if err != nil {
		return ledgerSummary{}, err
	}
	sum.progress = string(progress)
	if sum.whole == records.ShardCount {
		sum.build = string(build)
	}
	b.known = sum.build
	b.registry.builds.Store(b.name, b.known)
	return sum, nil
}
