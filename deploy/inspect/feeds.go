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
	slices.SortStableFunc(m.feeds, func(a, b feedRow) int { return trueFirst(a.Trouble != "", b.Trouble != "") })
}

func (m *model) addIndexes() {
	m.indexes = slices.Clone(m.Indexes)
	slices.SortStableFunc(m.indexes, func(a, b Index) int {
		return cmp.Or(trueFirst(a.Skipping > 0, b.Skipping > 0), trueFirst(a.Building > 0, b.Building > 0))
	})
}

func (m *model) feedList(q *query) list[feedRow] {
	return pageOf(q, "feeds", fewPerPage, m.feeds, func(f *feedRow) match {
		return max(q.best([]string{f.Name, f.Kind}), min(partial, q.match(f.Kind+" "+f.Name+" "+f.Error)))
	})
}

func (m *model) indexList(q *query) list[Index] {
	return pageOf(q, "indexes", fewPerPage, m.indexes, func(x *Index) match {
		return max(q.best([]string{x.Name, x.Kind}), min(partial, q.match(x.Kind+" "+x.Name)))
	})
}
