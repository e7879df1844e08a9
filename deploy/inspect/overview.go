package inspect

import (
	"cmp"
	std "context"
	"maps"
	"slices"
	"time"
)

const stuckPerPage = 3

// overview is what one viewer sees: a page of each list, so it is small however large the runtime is.
type overview struct {
	At time.Time `json:"at"`
	// Age is how old the data is when it is sent, since the viewer's clock may differ.
	Age time.Duration `json:"age"`
	// State is "running", "closing" or "closed".
	State      string   `json:"state"`
	Rated      bool     `json:"rated"` // false until there are two snapshots to compare
	Instances  int      `json:"instances"`
	Alerts     alerts   `json:"alerts"`
	History    []sample `json:"history"`
	HasKinds   bool     `json:"hasKinds"`
	HasFeeds   bool     `json:"hasFeeds"`
	HasIndexes bool     `json:"hasIndexes"`
	HasRuns    bool     `json:"hasRuns"` // the runtime has a workflow
	HasNodes   bool     `json:"hasNodes"`

	Verticles   list[verticleRow] `json:"verticles"`
	Addresses   list[addressRow]  `json:"addresses"`
	Flows       list[flowRow]     `json:"flows"`
	Kinds       list[kindRow]     `json:"kinds"`
	Feeds       list[feedRow]     `json:"feeds"`
	Indexes     list[Index]       `json:"indexes"`
	Runs        list[runRow]      `json:"runs"`
	Nodes       list[Node]        `json:"nodes"`
	Places      list[loadRow]     `json:"places"`
	Servers     list[Server]      `json:"servers"`
	Stuck       list[incidentRow] `json:"stuck"`
	Blocked     list[incidentRow] `json:"blocked"`
	Panics      list[incidentRow] `json:"panics"`
	DeadLetters list[incidentRow] `json:"deadLetters"`
}

// alerts count the trouble in the whole runtime, whatever is being searched for.
type alerts struct {
	Stuck      int `json:"stuck"`
	Failed     int `json:"failed"`
	Restarting int `json:"restarting"`
	Panicking  int `json:"panicking"` // places in the code
	Refusing   int `json:"refusing"`  // addresses, as is Losing
	Losing     int `json:"losing"`
	Deliveries int `json:"deliveries"`
	Feeds      int `json:"feeds"`
	Indexes    int `json:"indexes"` // that leave out a state
	Nodes      int `json:"nodes"`

	Runs troubledRuns `json:"runs"` // in the whole cluster
}

func (h *history) overview(request std.Context, q *query) *overview {
	p := h.read()
	m := h.viewing.recent(h.rt, p)
	ctx, cancel := std.WithTimeout(h.rt.Root().Public(), storeWait)
	defer cancel()
	defer std.AfterFunc(request, cancel)()
	runs := h.viewing.runs.recent(h.rt, m.collected.Workflows)

	nodes := slices.Clone(m.Nodes)
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Compare(nodeTrouble(b), nodeTrouble(a)) })
	o := &overview{
		At: m.At, State: "running", Rated: m.rated, Instances: len(m.members), Alerts: m.alerts(runs), History: p.samples,
		HasKinds: len(m.Kinds) > 0, HasRuns: len(m.collected.Workflows) > 0, HasNodes: len(m.Nodes) > 0,
		HasFeeds: len(m.Feeds) > 0, Feeds: m.feedList(q), HasIndexes: len(m.Indexes) > 0, Indexes: m.indexList(q),
		Verticles: m.verticleList(q), Flows: m.flowList(q), Kinds: m.kindList(ctx, q), Runs: runs.list(q),
		Addresses: pageOf(q, "addresses", rowsPerPage, m.addresses, func(a *addressRow) match { return q.match(a.Name) }),
		Places:    pageOf(q, "places", rowsPerPage, m.places, func(p *loadRow) match { return q.match(p.Name) }),
		Servers:   pageOf(q, "servers", rowsPerPage, m.Servers, func(s *Server) match { return q.match(s.Protocol + " " + s.Address) }),
		Nodes: pageOf(q, "nodes", rowsPerPage, nodes, func(n *Node) match {
			return max(q.match(n.ID), q.match(n.Credit.Address), q.best(slices.Collect(maps.Keys(n.Shards))))
		}),
		Stuck: incidentList(q, "stuck", stuckPerPage, m.Stuck), Blocked: incidentList(q, "blocked", fewPerPage, m.Blocked),
		Panics: incidentList(q, "panics", fewPerPage, byID(m.Panics)), DeadLetters: incidentList(q, "deadLetters", fewPerPage, byID(m.DeadLetters)),
	}
	if !p.closedAt.IsZero() {
		o.State, o.At = "closed", p.closedAt
	} else if h.rt.Closing() {
		o.State = "closing"
	}
	o.Age = time.Since(o.At)
	return o
}

// byID puts the newest kind of incident first, so that one which repeats keeps its place.
func byID(incidents []Incident) []Incident {
	return slices.SortedFunc(slices.Values(incidents), func(a, b Incident) int { return cmp.Compare(b.ID, a.ID) })
}

func nodeTrouble(n Node) trouble {
	switch {
	case n.State == "silent" || n.State == "disconnected":
		return failed
	case n.Credit.Used >= 1:
		return refusing
	}
	return fine
}

func (m *model) alerts(runs troubledRuns) alerts {
	a := alerts{Stuck: len(m.Stuck), Runs: runs}
	var instances, addresses [stuck + 1]int
	for i := range m.verticles {
		for _, in := range m.verticles[i].all {
			instances[in.Trouble]++
		}
	}
	for _, address := range m.addresses {
		addresses[address.Trouble]++
	}
	a.Failed, a.Restarting, a.Refusing, a.Losing = instances[failed], instances[restarting], addresses[refusing], addresses[losing]
	for _, in := range m.Panics {
		if m.isRecent(in.At) {
			a.Panicking++
		}
	}
	for _, k := range m.Kinds {
		a.Deliveries += k.Failing + k.Parked
	}
	for _, f := range m.feeds {
		if f.Trouble != "" {
			a.Feeds++
		}
	}
	for _, x := range m.Indexes {
		if x.Skipping > 0 {
			a.Indexes++
		}
	}
	for _, n := range m.Nodes {
		if nodeTrouble(n) != fine {
			a.Nodes++
		}
	}
	return a
}
