package inspect

import (
	"cmp"
	std "context"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/livepage"
	"github.com/vertigo/vertigo/internal/stats"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
)

// mostDeliveries is how many of a kind's stuck deliveries are read.
const mostDeliveries = 2000

type deliveryRow struct {
	Key      string `json:"key"`
	Method   string `json:"method"`
	Reminder string `json:"reminder"`
	Attempts int    `json:"attempts"`
	Parked   bool   `json:"parked"`
	Error    string `json:"error"`
	// ExactKey and ExactItem say which delivery it is.
	ExactKey  string `json:"exactKey"`
	ExactItem string `json:"exactItem"`
	// Owner is nil unless nodes share the store.
	Owner *owner `json:"owner,omitempty"`
}

// owner is the node that has a shard. The zero value is nobody.
type owner struct {
	// ID is its id on the bus, or outside a cluster that of its lease.
	ID string `json:"id"`
	// Host is empty for a node that does not give it.
	Host string `json:"host"`
}

// stuckKind is the stuck deliveries of one kind, on every node.
type stuckKind struct {
	name string
	rows []deliveryRow // by key
	more bool          // than mostDeliveries
}

// hasStore reports whether there is a store to read. Looking must not create one for a cluster that uses none.
func (m *model) hasStore(rt *core.Runtime) bool {
	isDurable := func(k Kind) bool { return !k.Volatile }
	usesStore := func(n stats.Node) bool { return n.UsesStore }
	return storeclient.InUse(rt) || slices.ContainsFunc(m.collected.Nodes, usesStore) ||
		storeclient.Has(rt) && slices.ContainsFunc(m.Kinds, isDurable)
}

// readDeliveries asks the store which kinds have any, so it finds those that this node neither hosts nor calls.
func readDeliveries(ctx std.Context, rt *core.Runtime) (*[]stuckKind, error) {
	client, err := storeclient.Of(ctx, rt)
	if err != nil {
		return nil, err
	}
	names, err := client.Names(ctx, storage.Stuck)
	if err != nil {
		return nil, err
	}
	var kinds []stuckKind
	for _, name := range names {
		kind, err := readKind(ctx, client, name, storeclient.IsShared(rt))
		if err != nil {
			return nil, err
		}
		if len(kind.rows) > 0 {
			slices.SortStableFunc(kind.rows, func(a, b deliveryRow) int {
				return cmp.Or(byName(a.Key, b.Key), strings.Compare(a.ExactItem, b.ExactItem))
			})
			kinds = append(kinds, kind)
		}
	}
	return &kinds, nil
}

// readKind does not use Client.Records, which may commit in order to catch up. The next reading comes soon enough.
func readKind(ctx std.Context, client *storeclient.Client, name string, isShared bool) (stuckKind, error) {
	kind := stuckKind{name: name}
	shards, err := client.Shards(ctx, storage.Stuck, name)
	if err != nil {
		return kind, err
	}
	var owners [records.ShardCount]*owner
	if isShared && len(shards) > 0 {
		err := readOwners(ctx, client, name, &owners)
		if err != nil {
			return kind, err
		}
	}
	for _, shard := range shards {
		for entry, err := range client.Range(ctx, storage.Range{Partition: storage.Partition{Table: storage.Stuck, Name: name, Shard: shard}}) {
			if err != nil || len(kind.rows) == mostDeliveries {
				kind.more = true
				return kind, err
			}
			kind.rows = append(kind.rows, deliveryOf(entry, owners[records.ShardOf(entry.Key.ID)]))
		}
	}
	return kind, nil
}

func deliveryOf(entry storage.Entry, owner *owner) deliveryRow {
	d := records.StuckDeliveryOf(entry)
	text := string(d.Record.GetError())
	if d.Damage != nil {
		text = d.Damage.Error()
	}
	return deliveryRow{
		Key: d.Key, Method: d.Record.GetMethod(), Reminder: string(d.Record.GetReminder()), Attempts: d.Attempts, Parked: d.Parked,
		Error: stats.Headline(text), ExactKey: livepage.Escape(d.Key), ExactItem: livepage.Escape(d.Item), Owner: owner,
	}
}

// readOwners takes them from the store, and not from the bus, which nodes on PostgreSQL need not have.
func readOwners(ctx std.Context, client *storeclient.Client, kind string, into *[records.ShardCount]*owner) error {
	record, err := client.Get(ctx, records.KindKey(kind, false))
	if err != nil {
		return err
	}
	owners, damage := records.DecodeOwners(record.Value)
	if damage != nil {
		return nil //nolint:nilerr // the deliveries can be listed without their owners
	}
	known := map[records.Member]*owner{{}: {}}
	for _, member := range owners.Members {
		lease, err := client.Get(ctx, records.WriterKey(member.Lease))
		if err != nil {
			return err
		}
		writer, _ := records.DecodeWriter(member.Lease, lease.Value) // a damaged one names no host
		known[member] = &owner{cmp.Or(member.Node, member.Lease), stats.HostOf(writer.GetHost())}
		if writer.GetRevoked() {
			known[member] = new(owner)
		}
	}
	for i, shard := range owners.Shards {
		into[i] = known[shard.Owner]
	}
	return nil
}

func (q *query) matchDelivery(kind string, d *deliveryRow) match {
	if q.find == "" {
		return partial
	}
	words := []string{kind, d.Key, d.Method, d.Reminder, d.Error}
	if d.Owner != nil {
		words = append(words, d.Owner.Host, d.Owner.ID[:min(len(d.Owner.ID), shortID)])
	}
	return max(q.match(d.Key), q.matchAcross(words...))
}
