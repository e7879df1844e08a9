package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

const (
	// flowSpan is the time over which a flow's rate is taken, so that a slow one does not come and go.
	flowSpan = 5 * time.Second
	// namedConsumers is how many verticles are named as the receivers of one address.
	namedConsumers = 3

	outside = "outside code"
)

// traffic is what was counted between two models.
type traffic struct {
	counts  map[stats.Flow]uint64
	elapsed time.Duration
}

// flowRow is the messages from one verticle to the consumers of some addresses.
type flowRow struct {
	From      string   `json:"from"`
	To        []string `json:"to"`
	Rate      float64  `json:"rate"`
	Addresses int      `json:"addresses"`
	Via       string   `json:"via"` // the first of the addresses, or the one that a search has found

	via []string
}

var flowColumns = columns[flowRow]{
	name:    func(f *flowRow) string { return f.From + "\n" + strings.Join(f.To, "\n") },
	figures: func(f *flowRow) figures { return figures{{"per s", f.Rate}} },
}

func (m *model) addFlows(last interval, window *stats.FlowWindow) {
	if window == nil || last.elapsed <= 0 {
		return
	}
	m.traffic = []traffic{{maps.Collect(window.All()), last.elapsed}}
	counts, elapsed := maps.Clone(m.traffic[0].counts), last.elapsed
	for _, earlier := range last.traffic {
		if elapsed >= flowSpan {
			break
		}
		m.traffic, elapsed = append(m.traffic, earlier), elapsed+earlier.elapsed
		for flow, n := range earlier.counts {
			counts[flow] += n
		}
	}

	receiversOf, rows := m.receivers(), map[[2]string]*flowRow{}
	for flow, n := range counts {
		from, to := cmp.Or(flow.From, outside), []string{flow.Kind + " entities"}
		if flow == (stats.Flow{}) {
			from, to = "other senders", []string{"too many addresses to list"}
		} else if flow.Kind == "" {
			to = receiversOf(flow.Address)
		}
		key := [2]string{from, strings.Join(to, "\n")}
		if rows[key] == nil {
			rows[key] = &flowRow{From: from, To: to}
		}
		rows[key].Rate += float64(n) / elapsed.Seconds()
		rows[key].via = append(rows[key].via, flow.Address)
	}
	for _, row := range rows {
		slices.SortFunc(row.via, byName)
		row.Addresses = len(row.via)
		m.flows = append(m.flows, *row)
	}
	slices.SortFunc(m.flows, func(a, b flowRow) int {
		return cmp.Or(byName(a.From, b.From), slices.CompareFunc(a.To, b.To, byName))
	})
	rank(m, last, m.flows, func(f *flowRow) demand {
		return demand{id: rowID{list: "flows", name: flowColumns.name(f)}, rate: f.Rate}
	})
}

// receivers returns a function that names the verticles which consume an address.
func (m *model) receivers() func(address string) []string {
	verticles := make(map[*executor.Mailbox]string, len(m.members))
	for _, in := range m.members {
		verticles[in.mailbox] = in.group.Name
	}
	known := map[string][]string{}
	return func(address string) []string {
		if known[address] != nil {
			return known[address]
		}
		set := map[string]bool{}
		for mailbox := range m.consumers(address) {
			set[cmp.Or(verticles[mailbox], outside)] = true
		}
		names := slices.SortedFunc(maps.Keys(set), byName)
		if len(names) > namedConsumers {
			names = append(names[:namedConsumers], "and others")
		}
		at, listed := slices.BinarySearchFunc(m.Addresses, address, func(a Address, name string) int { return strings.Compare(a.Name, name) })
		if listed && m.Addresses[at].RemoteConsumers > 0 {
			names = append(names, stats.OtherNodes)
		}
		if len(names) == 0 {
			names = []string{"no consumer"}
		}
		known[address] = names
		return names
	}
}

func (m *model) flowList(q *query) list[flowRow] {
	shown := tableOf(q, "flows", fewPerPage, m.flows, flowColumns, func(f *flowRow) match {
		return max(q.match(f.From), q.best(f.To), q.best(f.via))
	})
	for i := range shown.Rows {
		f := &shown.Rows[i]
		f.Via = slices.MaxFunc(f.via, func(a, b string) int { return cmp.Compare(q.match(a), q.match(b)) })
	}
	return shown
}
