package inspect

import (
	"cmp"
	"slices"
	"time"
)

// tolerableLag is how far behind a feed may be before it is in trouble.
const tolerableLag = time.Minute

type feedRow struct {
	Feed
	// Trouble is "abandoned", "failing", "behind" or empty.
	Trouble string `json:"trouble"`
}

func feedRowOf(f Feed) feedRow {
	row := feedRow{Feed: f}
	switch {
	case f.Abandoned:
		row.Trouble = "abandoned"
	case f.Error != "":
		row.Trouble = "failing"
	case f.Lag > tolerableLag:
		row.Trouble = "behind"
	}
	return row
}

// addFeeds puts those in trouble first. It does not order by lag, so that rows keep their places while they are read.
func (m *model) addFeeds() {
	m.feeds = convert(m.Feeds, feedRowOf)
	slices.SortStableFunc(m.feeds, func(a, b feedRow) int {
		return cmp.Or(trueFirst(a.Trouble != "", b.Trouble != ""), byName(a.Kind, b.Kind), byName(a.Name, b.Name))
	})
}

func (m *model) addIndexes() {
	m.indexes = slices.Clone(m.Indexes)
	slices.SortStableFunc(m.indexes, func(a, b Index) int {
		return cmp.Or(trueFirst(a.Skipping > 0, b.Skipping > 0), trueFirst(a.Building > 0, b.Building > 0),
			byName(a.Kind, b.Kind), byName(a.Name, b.Name))
	})
}

var feedColumns = columns[feedRow]{
	name:    func(f *feedRow) string { return f.Kind + "\n" + f.Name },
	figures: func(f *feedRow) figures { return figures{{"lag", float64(f.Lag)}} },
}

var indexColumns = columns[Index]{
	name: func(x *Index) string { return x.Kind + "\n" + x.Name },
	figures: func(x *Index) figures {
		return figures{{"shards to build", float64(x.Building)}, {"shards with omissions", float64(x.Skipping)}}
	},
}

func (m *model) feedList(q *query) list[feedRow] {
	return tableOf(q, "feeds", fewPerPage, m.feeds, feedColumns, func(f *feedRow) match {
		return max(q.best([]string{f.Name, f.Kind}), q.matchAcross(f.Kind, f.Name, f.Error))
	})
}

func (m *model) indexList(q *query) list[Index] {
	return tableOf(q, "indexes", fewPerPage, m.indexes, indexColumns, func(x *Index) match {
		return max(q.best([]string{x.Name, x.Kind}), q.matchAcross(x.Kind, x.Name))
	})
}
