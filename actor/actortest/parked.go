package actortest

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// ExpectStuck accepts the stored sends, reminders and workflows' runs that are parked when the test ends, whether it is
// called before or after they are parked. There need not be any. Without it each of those fails the test, unless
// Kind.Stuck or Workflow.List has yielded it while it was parked.
//
// The kit does not settle at the end of a test, and a stored send that has not had its turn is not parked. So call
// [Kit.Settle] after the last send, or [Kit.Advance] if it must run out of attempts first.
func (k *Kit) ExpectStuck() { k.locked(func() { k.stuckExpected = true }) }

func (b *boot) Listed(p core.Parked) { b.kit.locked(func() { b.kit.listed[p] = true }) }

// checkParked reads the store itself, since the runtime has closed. The caller holds mu.
func (k *Kit) checkParked() {
	var lines []string
	add := func(p core.Parked, line string) {
		if !k.listed[p] {
			lines = append(lines, line)
		}
	}
	for _, entry := range k.scan(storage.Stuck) {
		if records.IsParked(entry.Key) {
			add(core.Parked{Kind: entry.Key.Name, Key: entry.Key.ID, Item: records.StuckItem(entry.Key)}, describeDelivery(entry))
		}
	}
	for _, entry := range k.scan(storage.Runs) {
		if entry.Key.Partition == records.RunsIn(entry.Key.Name, storev1.RunState_RUN_STATE_PARKED).Partition {
			key, _ := records.ParseListed(entry.Key)
			add(core.Parked{Kind: entry.Key.Name, Key: key}, describeRun(entry, key))
		}
	}
	if len(lines) > 0 {
		k.t.Errorf("actortest: the test ends with %d parked, and has neither listed that nor called ExpectStuck:\n%s",
			len(lines), strings.Join(lines[:min(len(lines), maxDescribed)], "\n"))
	}
}

func describeDelivery(entry storage.Entry) string {
	stuck, _ := records.DecodeStuck(entry.Value) // a damaged one is still named
	what := "a send"
	if len(stuck.GetReminder()) > 0 {
		what = fmt.Sprintf("the reminder %q", stuck.GetReminder())
	}
	return fmt.Sprintf("%s to %q of %q: %s", what, entry.Key.Name+"."+stuck.GetMethod(), entry.Key.ID, stuck.GetError())
}

func describeRun(entry storage.Entry, key string) string {
	summary, _ := records.DecodeRunSummary(entry.Value) // likewise
	workflow := strings.TrimPrefix(entry.Key.Name, records.WorkflowPrefix)
	return fmt.Sprintf("the run %q of %q: %s", key, workflow, summary.GetError().GetText())
}

// scan returns all the records of a table.
func (k *Kit) scan(table storage.Table) (entries []storage.Entry) {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			k.t.Errorf("actortest: reading the store: %v", err)
		}
	}
	names, err := k.records.Names(ctx, table)
	check(err)
	for _, name := range names {
		shards, err := k.records.Shards(ctx, table, name)
		check(err)
		for _, shard := range shards {
			page, err := k.records.Scan(ctx, storage.Range{Partition: storage.Partition{Table: table, Name: name, Shard: shard}}, math.MaxInt)
			check(err)
			entries = append(entries, page.Entries...)
		}
	}
	return entries
}
