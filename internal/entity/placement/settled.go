package placement

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// settled is what a pass went by that found nothing to do. A poll that finds it all the same would decide the same, so
// it neither decodes the record nor visits the shards. Only the Keeper's goroutine uses it.
type settled struct {
	value  []byte
	owners *records.Owners
	lease  *storeclient.Lease
	want   *intent
}

// settle notes a pass that wrote nothing, unless a shard is on its way from this node.
func (k *Keeper) settle(record storage.Record, o *records.Owners, want *intent) {
	isLeaving := func(s records.Ownership) bool { return s.Owner == want.self && s.Next != s.Owner }
	if !slices.ContainsFunc(o.Shards[:], isLeaving) {
		k.settled = &settled{value: record.Value, owners: o, lease: k.lease, want: want}
	}
}

func (k *Keeper) isStillSettled(ctx context.Context, record storage.Record) bool {
	last := k.settled
	if last == nil || last.lease != k.lease || k.lease.Context.Err() != nil || !bytes.Equal(last.value, record.Value) {
		return false
	}
	k.applying.Lock()
	followed := k.revision
	k.applying.Unlock()
	if followed != last.owners.Revision || k.mustSeal(last.owners) {
		return false
	}
	want, err := k.intent(ctx, last.owners)
	return err == nil && want.takesShards == last.want.takesShards && maps.Equal(want.dead, last.want.dead)
}
