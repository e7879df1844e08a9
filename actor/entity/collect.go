package entity

import (
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/stats"
)

func (r *registry) collect(to *core.Collection) {
	for _, k := range r.kinds() {
		sum := stats.Kind{Name: k.name, Volatile: k.volatile, Shards: k.ownedShards()}
		sum.Commits = k.commits.Read(time.Duration(r.rt.Now()))
		for _, h := range k.allHosts() {
			sum.Active += int(h.active.Load())
			sum.Backlog += h.backlog()
			sum.Finished += h.finished.Load()
			to.AddMailbox(&h.port, stats.Mailbox{Backlog: h.backlog(), Finished: h.finished.Load()})
		}
		for i := range k.shards {
			sum.Failing += int(k.shards[i].failing.Load())
			sum.Parked += int(k.shards[i].parked.Load())
		}
		sum.Feeds = k.feedStats()
		if to.Mailboxes != nil { // only a snapshot is worth the shards' mutexes
			sum.Indexes = k.indexStats()
		}
		if r.peers != nil && to.Mailboxes != nil {
			sum.Owners = k.shardsByNode()
		}
		to.Kinds = append(to.Kinds, sum)
	}
}

func (k *kind) feedStats() (feeds []stats.Feed) {
	for _, f := range k.feeds.all() {
		sum := stats.Feed{Name: f.name, Served: k.servesFeed(f.name)}
		sum.Abandoned = !sum.Served && unhostedFor(k.feeds.recordOf(f.name)) >= feedAbandoned
		oldest, trouble := f.queue.Status()
		if oldest != 0 {
			sum.Lag = max(time.Since(time.Unix(0, int64(oldest))), 0)
		}
		if trouble != nil {
			sum.Error = stats.Headline(trouble.Error())
		}
		feeds = append(feeds, sum)
	}
	slices.SortFunc(feeds, func(a, b stats.Feed) int { return strings.Compare(a.Name, b.Name) })
	return feeds
}

// indexStats has those of this node's hosts, since a ledger has no names.
func (k *kind) indexStats() (indexes []stats.Index) {
	for _, h := range k.allHosts() {
		for _, x := range h.indexes {
			if !slices.ContainsFunc(indexes, func(known stats.Index) bool { return known.Name == x.name }) {
				indexes = append(indexes, k.statsOf(x))
			}
		}
	}
	return indexes
}

func (k *kind) statsOf(x hostedIndex) stats.Index {
	sum := stats.Index{Name: x.name}
	for i := range k.shards {
		s := &k.shards[i]
		s.mu.Lock()
		if s.projections.ledger != nil {
			p := s.projections.ledger.Find(x.id)
			if p == nil || p.Stage != ledger.Whole {
				sum.Building++
			} else if p.Skipping {
				sum.Skipping++
			}
		}
		s.mu.Unlock()
	}
	return sum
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
