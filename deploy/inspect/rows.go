package inspect

import (
	"cmp"
	std "context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/stats"
)

// storeWait is how long an answer waits for the store. The page must not go stale because the store is slow.
const storeWait = 700 * time.Millisecond

type addressRow struct {
	*Address
	Rate    float64 `json:"rate"`
	Trouble trouble `json:"trouble"`
}

func (m *model) addAddresses(last interval, p recorded) {
	m.addresses = make([]addressRow, len(m.Addresses))
	for i := range m.Addresses {
		a := &m.Addresses[i]
		row := addressRow{Address: a, Rate: last.rate(a.Handled, last.handled[a.Name])}
		if lost := p.losses[a.Name].after(a.Refused, a.DeadLetters, m.At); m.isRecent(lost.refusedAt) {
			row.Trouble = refusing
		} else if m.isRecent(lost.deadAt) {
			row.Trouble = losing
		}
		m.addresses[i] = row
		if a.Handled > 0 {
			m.handled[a.Name] = a.Handled
		}
	}
	slices.SortFunc(m.addresses, func(a, b addressRow) int {
		if order := cmp.Or(cmp.Compare(b.Trouble, a.Trouble), busier(a.Backlog, b.Backlog, a.Rate, b.Rate)); order != 0 {
			return order
		}
		return byName(a.Name, b.Name)
	})
}

type kindRow struct {
	Kind
	Key  string  `json:"key"`
	Rate float64 `json:"rate"` // of commits
	// MeanCommit is the mean time of the commits since the last model, or of all commits if there has been none since.
	MeanCommit time.Duration `json:"meanCommit"`

	// These are only for a kind that the viewer has opened.
	Deliveries *list[deliveryRow] `json:"deliveries,omitempty"`
	Error      string             `json:"error,omitempty"`

	source *stats.Kind
}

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
}

// percentEncoded keeps the bytes that JSON would alter. The result can go in a URL's path or in its query.
func percentEncoded(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }

func (m *model) addKinds(last interval) {
	for i, k := range m.Kinds {
		row := kindRow{Kind: k, Key: keyOf(fmt.Sprint("kind", k.Volatile), k.Name), source: &m.collected.Kinds[i]}
		var before Kind
		if i < len(last.Kinds) { // kinds are only ever added, at the end
			before = last.Kinds[i]
		}
		row.Rate = last.rate(k.Commits, before.Commits)
		if k.Commits == before.Commits {
			before = Kind{}
		}
		if n := k.Commits - before.Commits; n > 0 {
			row.MeanCommit = (k.CommitTime - before.CommitTime) / time.Duration(n)
		}
		m.kinds = append(m.kinds, row)
	}
	slices.SortFunc(m.kinds, func(a, b kindRow) int {
		return cmp.Or(cmp.Compare(b.Failing+b.Parked, a.Failing+a.Parked), byName(a.Name, b.Name))
	})
}

// kindList reads the stuck deliveries of the kinds that are open. ctx derives from the runtime.
func (m *model) kindList(ctx std.Context, q *query) list[kindRow] {
	shown := pageOf(q, "kinds", rowsPerPage, m.kinds, func(k *kindRow) match { return q.match(k.Name) })
	for i := range shown.Rows {
		if k := &shown.Rows[i]; q.open[k.Key] && k.Failing+k.Parked > 0 {
			k.readDeliveries(ctx, q.pages[k.Key])
		}
	}
	return shown
}

// readDeliveries reads as far as one past the page, or to the last page if there are fewer.
func (k *kindRow) readDeliveries(ctx std.Context, page int) {
	k.Deliveries = &list[deliveryRow]{Rows: []deliveryRow{}, Size: fewPerPage}
	read := k.Deliveries
	for d, err := range k.source.Stuck(ctx) {
		if err != nil {
			k.Error = stats.Headline(err.Error())
			break
		}
		read.Total++
		if len(read.Rows) == read.Size {
			if read.Page == page {
				read.Total = max(read.Total, k.Failing+k.Parked)
				break
			}
			read.Page, read.Rows = read.Page+1, read.Rows[:0]
		}
		read.Rows = append(read.Rows, deliveryRow{d.Key, d.Method, d.Reminder, d.Attempts, d.Parked, d.Error, percentEncoded(d.Key), percentEncoded(d.Item)})
	}
}

// loadRow is a loop or a pool.
type loadRow struct {
	Name   string  `json:"name"`
	Load   float64 `json:"load"`
	Queued int     `json:"queued"`
	Stuck  bool    `json:"stuck"`
	Pool   *Pool   `json:"pool,omitempty"`
}

func (m *model) addLoads(p recorded) {
	for _, l := range m.Loops {
		m.places = append(m.places, loadRow{Name: l.Name, Load: p.load(l.Name), Queued: l.Queued})
	}
	for _, pool := range m.Pools {
		m.places = append(m.places, loadRow{Name: "pool-" + pool.Name, Load: float64(pool.Running) / float64(max(pool.Size, 1)), Queued: pool.Queued, Pool: &pool})
	}
	held := map[string]int{}
	for _, in := range m.Stuck {
		held[in.Where] = 1
	}
	for i := range m.places {
		m.places[i].Stuck = held[m.places[i].Name] > 0
	}
	slices.SortStableFunc(m.places, func(a, b loadRow) int { return cmp.Compare(held[b.Name], held[a.Name]) })
}

type incidentRow struct {
	Incident
	// Site is the innermost call of the program's own, and Line the line of Text that names it, or -1.
	Site string `json:"site,omitempty"`
	Line int    `json:"line"`
}

func incidentList(q *query, name string, size int, incidents []Incident) list[incidentRow] {
	rows := convert(incidents, func(in Incident) incidentRow { return incidentRow{Incident: in, Line: -1} })
	shown := pageOf(q, name, size, rows, func(in *incidentRow) match {
		if q.find == "" {
			return partial
		}
		whose := instanceRow{Instance: Instance{Index: in.Instance, Where: in.Where}, ID: in.DeploymentID}
		found := max(q.match(in.Verticle), q.match(in.Where), q.match(stats.Headline(in.Text)))
		if in.Verticle != "" {
			found = max(found, q.matchInstance(strings.ToLower(in.Verticle), &whose))
		}
		for _, frame := range stats.UserFrames(in.Text) { // not the other calls, which are in every stack
			found = max(found, min(partial, q.match(siteOf(frame))))
		}
		return found
	})
	for i := range shown.Rows {
		if in, frames := &shown.Rows[i], stats.UserFrames(shown.Rows[i].Text); frames != nil {
			in.Site, in.Line = siteOf(frames[0]), frames[0].Index
		}
	}
	return shown
}

func siteOf(f stats.Frame) string { return path.Base(f.Function) + " (" + path.Base(f.Source) + ")" }
