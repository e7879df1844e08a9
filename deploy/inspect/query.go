package inspect

import (
	"hash/fnv"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	rowsPerPage = 15
	fewPerPage  = 10 // of rows that are tall
	// maxWords bounds the cost of a search.
	maxWords = 16
	// shortID is how much of a deployment's id the page shows, and a search needs.
	shortID = 8
)

// query is what one viewer wants to see.
type query struct {
	find   string
	lower  string
	words  []string                  // in lower case
	open   map[string]bool           // by the keys of rows
	pages  map[string]int            // by the names of lists, or the keys of the rows that have them; the first is 0
	sorts  map[string]string         // headings, by the names of lists
	held   map[string]map[string]int // the places of rows, from 1, by list and key
	moment string                    // at which the viewer has paused
}

// parseQuery reads "overview=text&open=key&page=list.2&sort=list.heading&hold=list.key.key&moment=id".
// What makes no sense is left out, as in a URL that was cut short.
func parseQuery(values url.Values) *query {
	q := &query{find: strings.TrimSpace(values.Get("overview")), open: map[string]bool{}, pages: map[string]int{},
		sorts: map[string]string{}, held: map[string]map[string]int{}, moment: values.Get("moment")}
	q.lower = strings.ToLower(q.find)
	q.words = strings.Fields(q.lower)
	if len(q.words) > maxWords {
		q.words = []string{q.lower}
	}
	for _, key := range values["open"] {
		q.open[key] = true
	}
	for _, page := range values["page"] {
		name, number, _ := strings.Cut(page, ".")
		n, err := strconv.Atoi(number)
		if err == nil && n > 0 && name != "" {
			q.pages[name] = n - 1
		}
	}
	for _, sort := range values["sort"] {
		name, heading, _ := strings.Cut(sort, ".")
		q.sorts[name] = heading
	}
	for _, hold := range values["hold"] {
		name, keys, _ := strings.Cut(hold, ".")
		q.held[name] = map[string]int{}
		for i, key := range strings.Split(keys, ".") {
			q.held[name][key] = i + 1
		}
	}
	return q
}

// keyOf returns a short name for a row, to go in a URL.
func keyOf(list, name string) string {
	hash := fnv.New64a()
	hash.Write([]byte(list + "\x00" + name))
	return strconv.FormatUint(hash.Sum64(), 36)
}

// match is how well a row answers a search. A greater one comes first.
type match uint8

const (
	none    match = iota
	partial       // it has every word, in any case
	ending        // it is the name in another case, or without its package or prefix
	exact
)

func (q *query) match(name string) match {
	if q.find == "" {
		return partial
	}
	if name == q.find {
		return exact
	}
	lower := strings.ToLower(name)
	rest, ok := strings.CutSuffix(lower, q.lower)
	if ok && (rest == "" || strings.ContainsAny(rest[len(rest)-1:], "./:*")) {
		return ending
	}
	for _, word := range q.words {
		if !strings.Contains(lower, word) {
			return none
		}
	}
	return partial
}

func (q *query) best(names []string) (found match) {
	for _, name := range names {
		found = max(found, q.match(name))
	}
	return found
}

// matchAcross finds a row whose texts have the words between them.
func (q *query) matchAcross(texts ...string) match {
	return min(partial, q.match(strings.Join(texts, " ")))
}

// list is one page of the rows that match.
type list[T any] struct {
	Rows  []T `json:"rows"`
	Total int `json:"total"`
	Page  int `json:"page"`
	Size  int `json:"size"`
	// Hidden counts the rows that do not match, and Forgotten the incidents that no row stands for any more.
	Hidden    int    `json:"hidden"`
	Forgotten uint64 `json:"forgotten,omitempty"`
	// Keys are those of a table's rows, by which a viewer can hold them.
	Keys []string `json:"keys,omitempty"`
}

// pageOf copies the page that the viewer wants, or the last. Rows that match equally well keep their order.
func pageOf[T any](q *query, name string, size int, rows []T, matches func(*T) match) list[T] {
	var found [exact + 1][]int
	l := list[T]{Rows: []T{}, Size: size}
	for i := range rows {
		m := matches(&rows[i])
		if m != none {
			found[m] = append(found[m], i)
			l.Total++
		}
	}
	l.Hidden = len(rows) - l.Total
	l.Page = min(q.pages[name], max(0, l.Total-1)/size)
	order := slices.Concat(found[exact], found[ending], found[partial])[l.Page*size:]
	for _, i := range order[:min(len(order), size)] {
		l.Rows = append(l.Rows, rows[i])
	}
	return l
}
