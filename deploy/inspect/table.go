package inspect

import (
	"cmp"
	"slices"
	"strings"
)

// columns describe the rows of a table, which a viewer can sort and hold in place.
type columns[T any] struct {
	name    func(*T) string // which no other row has
	figures func(*T) figures
}

// figures are a row's numbers, under the headings that the page gives them.
type figures []struct {
	heading string
	value   float64
}

func (f figures) under(heading string) float64 {
	for _, figure := range f {
		if figure.heading == heading {
			return figure.value
		}
	}
	return 0
}

// sorted puts the greatest figure first, or under "name" the first name. A "-" before the heading turns that round.
func (c columns[T]) sorted(rows []T, by string) []T {
	type entry struct {
		row   *T
		name  string
		value float64
	}
	heading, isReversed := strings.CutPrefix(by, "-")
	entries := make([]entry, len(rows))
	for i := range rows {
		entries[i] = entry{&rows[i], c.name(&rows[i]), c.figures(&rows[i]).under(heading)}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(b.value, a.value), byName(a.name, b.name)) })
	if isReversed {
		slices.Reverse(entries)
	}
	return convert(entries, func(e entry) T { return *e.row })
}

// tableOf is pageOf, in the order that the viewer has chosen. The rows that the viewer holds keep their places.
func tableOf[T any](q *query, name string, size int, rows []T, c columns[T], matches func(*T) match) list[T] {
	ranks := matches
	by := q.sorts[name]
	if by != "" {
		rows = c.sorted(rows, by)
		ranks = func(row *T) match { return min(matches(row), partial) }
	}
	l := pageOf(q, name, size, rows, ranks)
	key := func(row T) string { return keyOf(name, c.name(&row)) }
	held := q.held[name]
	if held != nil {
		var kept []T
		for i := range rows {
			if held[key(rows[i])] > 0 && matches(&rows[i]) != none {
				kept = append(kept, rows[i])
			}
		}
		slices.SortFunc(kept, func(a, b T) int { return cmp.Compare(held[key(a)], held[key(b)]) })
		others := slices.DeleteFunc(slices.Clone(l.Rows), func(row T) bool { return held[key(row)] > 0 })
		copy(l.Rows, append(kept, others...))
	}
	l.Keys = convert(l.Rows, key)
	return l
}
