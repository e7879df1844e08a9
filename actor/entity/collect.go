package entity

import (
	std "context"
	"iter"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stats"
)

func (r *registry) collect(to *core.Collection) {
	for _, k := range r.kinds() {
		sum := stats.Kind{Name: k.name, Volatile: k.volatile, Shards: k.ownedShards(), Stuck: k.stuckForViewer}
		sum.Commits = k.commits.Read(time.Duration(r.rt.Now()))
		for _, h := range k.allHosts() {
			sum.Active += int(h.active.Load())
			sum.Backlog += h.backlog()
			to.AddMailbox(&h.port, stats.Mailbox{Backlog: h.backlog(), Finished: h.finished.Load()})
		}
		for i := range k.shards {
			sum.Failing += int(k.shards[i].failing.Load())
			sum.Parked += int(k.shards[i].parked.Load())
		}
		if r.peers != nil && to.Mailboxes != nil { // only a snapshot is worth the shards' mutexes
			sum.Owners = k.shardsByNode()
		}
		to.Kinds = append(to.Kinds, sum)
	}
}

// shardsByNode is for a kind that is shared.
func (k *kind) shardsByNode() map[string]int {
	owners := map[string]int{}
	for i := range k.shards {
		s := &k.shards[i]
		s.mu.Lock()
		owners[s.route.owner.Node]++
		s.mu.Unlock()
	}
	return owners
}

// stuckForViewer is Kind.Stuck as plain data, for the shards that this node has and counts.
func (k *kind) stuckForViewer(ctx std.Context) iter.Seq2[stats.Delivery, error] {
	return func(yield func(stats.Delivery, error) bool) {
		for d, err := range (Kind[struct{}]{id: k.kindID}).Stuck(ctx) {
			if err == nil && k.shardOf(d.Key).state() == elsewhere {
				continue
			}
			shown := stats.Delivery{Key: d.Key, Method: d.Method, Reminder: d.Reminder, Attempts: d.Attempts, Parked: d.Parked}
			if d.Err != nil {
				shown.Error = stats.Headline(d.Err.Error())
			}
			if !yield(shown, err) {
				return
			}
		}
	}
}
