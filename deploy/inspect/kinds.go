package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

type kindRow struct {
	Kind
	Key  string  `json:"key"`
	Rate float64 `json:"rate"` // of commits
	// MeanCommit is the mean time of the commits since the last model, or of all commits if there has been none since.
	MeanCommit time.Duration `json:"meanCommit"`
	Trouble    trouble       `json:"trouble"`
	// Elsewhere says that this node neither hosts nor calls it.
	Elsewhere bool `json:"elsewhere"`
	// Stuck counts the deliveries of every node, and More says that the store has more than were read.
	Stuck int  `json:"stuck"`
	More  bool `json:"more"`

	// Deliveries are only for a kind that the viewer has opened, or has found by one of them.
	Deliveries *list[deliveryRow] `json:"deliveries,omitempty"`
	all        []deliveryRow
}

var kindColumns = columns[kindRow]{
	name: func(k *kindRow) string { return k.Name + " " + k.Key },
	figures: func(k *kindRow) figures {
		return figures{{"active keys", float64(k.Active)}, {"shards", float64(k.Shards)}, {"backlog", float64(k.Backlog)}, {"commits/s", k.Rate},
			{"mean", float64(k.MeanCommit)}, {"slowest", float64(k.SlowestCommit)}, {"stuck", float64(k.Stuck)}}
	},
}

func kindKey(name string, volatile bool) string { return keyOf(fmt.Sprint("kind", volatile), name) }

func (m *model) addKinds(last interval, p recorded) {
	for i, k := range m.Kinds {
		row := kindRow{Kind: k, Key: kindKey(k.Name, k.Volatile), Stuck: k.Failing + k.Parked}
		row.Trouble = p.symptoms[kindSource(k.Name, k.Volatile)].trouble(m.At)
		var before Kind
		if i < len(last.Kinds) { // kinds are only ever added, at the end
			before = last.Kinds[i]
		}
		row.Rate = last.rate(k.Commits, before.Commits)
		if k.Commits == before.Commits {
			before = Kind{}
		}
		n := k.Commits - before.Commits
		if n > 0 {
			row.MeanCommit = (k.CommitTime - before.CommitTime) / time.Duration(n)
		}
		m.kinds = append(m.kinds, row)
	}
	slices.SortFunc(m.kinds, func(a, b kindRow) int { return byName(a.Name, b.Name) })
	rank(m, last, m.kinds, func(k *kindRow) demand {
		return demand{rowID{list: "kinds", name: k.Key}, k.Trouble, k.Backlog, k.Rate}
	})
}

// kindsWith adds what the store has to this node's kinds, and puts those with stuck deliveries first.
func (m *model) kindsWith(found *[]stuckKind) []kindRow {
	kinds := slices.Clone(m.kinds)
	for _, stuck := range *cmp.Or(found, new([]stuckKind)) {
		key := kindKey(stuck.name, false)
		at := slices.IndexFunc(kinds, func(k kindRow) bool { return k.Key == key })
		if at < 0 {
			at = len(kinds)
			kinds = append(kinds, kindRow{Kind: Kind{Name: stuck.name}, Key: key, Elsewhere: true})
		}
		kinds[at].Stuck = max(kinds[at].Stuck, len(stuck.rows))
		kinds[at].More = stuck.more
		kinds[at].all = stuck.rows
	}
	slices.SortStableFunc(kinds, func(a, b kindRow) int { return trueFirst(a.Stuck > 0, b.Stuck > 0) })
	return kinds
}

func kindList(q *query, kinds []kindRow) list[kindRow] {
	shown := tableOf(q, "kinds", rowsPerPage, kinds, kindColumns, func(k *kindRow) match {
		best := q.match(k.Name)
		for i := 0; i < len(k.all) && best == none; i++ {
			best = q.matchDelivery(k.Name, &k.all[i])
		}
		return best
	})
	for i := range shown.Rows {
		k := &shown.Rows[i]
		if k.Stuck > 0 && (q.open[k.Key] || q.match(k.Name) == none) {
			page := pageOf(q, k.Key, fewPerPage, k.all, func(d *deliveryRow) match { return q.matchDelivery(k.Name, d) })
			k.Deliveries = &page
		}
	}
	return shown
}
