package inspect

import (
	"cmp"
	std "context"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/stats"
)

const stuckPerPage = 3

// overview is what one viewer sees: a page of each list, so it is small however large the runtime is.
type overview struct {
	At time.Time `json:"at"`
	// Age is how old the data is when it is sent, since the viewer's clock may differ.
	Age time.Duration `json:"age"`
	// Moment is what to ask for, to see other rows of the same data. If that is no longer kept, it is new.
	Moment string `json:"moment"`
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

	// These are of what comes from the store.
	DeliveriesRead freshness `json:"deliveriesRead"`
	RunsRead       freshness `json:"runsRead"`
	// FailuresCapped says that earlier failed instances may have been forgotten.
	FailuresCapped bool `json:"failuresCapped"`

	Verticles   list[verticleRow] `json:"verticles"`
	Addresses   list[addressRow]  `json:"addresses"`
	Flows       list[flowRow]     `json:"flows"`
	Kinds       list[kindRow]     `json:"kinds"`
	Feeds       list[feedRow]     `json:"feeds"`
	Indexes     list[Index]       `json:"indexes"`
	Runs        list[runRow]      `json:"runs"`
	Nodes       list[Node]        `json:"nodes"`
	Places      list[loadRow]     `json:"places"`
	Servers     list[serverRow]   `json:"servers"`
	Stuck       list[incidentRow] `json:"stuck"`
	Blocked     list[incidentRow] `json:"blocked"`
	Panics      list[incidentRow] `json:"panics"`
	DeadLetters list[incidentRow] `json:"deadLetters"`
}

func (h *history) overview(request std.Context, q *query) *overview {
	at := h.viewing.moments.pauseAt(q.moment)
	if at == nil {
		at = h.viewing.moments.keep(h.now(request))
	}
	m, runs := at.model, cmp.Or(at.runs.value, new(troubledRuns))
	kinds := m.kindsWith(at.deliveries.value)
	o := &overview{
		At: m.At, Moment: at.id, State: at.state, Rated: m.rated, Instances: len(m.members), History: at.recorded.samples,
		Alerts: m.alerts(kinds, *runs), DeliveriesRead: at.deliveries.freshness, RunsRead: at.runs.freshness,
		HasKinds: len(kinds) > 0 || at.deliveries.Old, Kinds: kindList(q, kinds),
		HasRuns: len(m.collected.Workflows) > 0, Runs: runs.list(q),
		HasNodes: len(m.Nodes) > 0, Nodes: m.nodeList(q),
		HasFeeds: len(m.Feeds) > 0, Feeds: m.feedList(q),
		HasIndexes: len(m.Indexes) > 0, Indexes: m.indexList(q),
		Verticles: m.verticleList(q), FailuresCapped: len(m.Failures) == stats.MostFailures,

		Flows:       m.flowList(q),
		Addresses:   tableOf(q, "addresses", rowsPerPage, m.addresses, addressColumns, func(a *addressRow) match { return q.match(a.Name) }),
		Places:      tableOf(q, "places", rowsPerPage, m.places, loadColumns, func(p *loadRow) match { return q.match(p.Name) }),
		Servers:     tableOf(q, "servers", rowsPerPage, m.servers, serverColumns, func(s *serverRow) match { return q.match(serverColumns.name(s)) }),
		Stuck:       incidentList(q, "stuck", stuckPerPage, m.Stuck, 0),
		Blocked:     incidentList(q, "blocked", fewPerPage, m.Blocked, m.allBlocked),
		Panics:      incidentList(q, "panics", fewPerPage, byID(m.Panics), m.allPanics),
		DeadLetters: incidentList(q, "deadLetters", fewPerPage, byID(m.DeadLetters), m.allDeadLetters),
	}
	if !at.recorded.closedAt.IsZero() {
		o.At = at.recorded.closedAt
	}
	o.Age = time.Since(o.At)
	return o
}

// now waits for the store for at most storeWait.
func (h *history) now(request std.Context) *moment {
	v := &h.viewing
	now := &moment{recorded: h.read(), state: "running"}
	now.model = v.recent(h.rt, now.recorded)
	workflows := now.model.collected.Workflows
	if len(workflows) > 0 {
		v.runs.refresh(h.rt, func(ctx std.Context) (*troubledRuns, error) { return readRuns(ctx, workflows) })
	}
	if now.model.hasStore(h.rt) {
		v.deliveries.refresh(h.rt, func(ctx std.Context) (*[]stuckKind, error) { return readDeliveries(ctx, h.rt) })
	}
	now.runs = v.runs.await(request)
	now.deliveries = v.deliveries.await(request)
	if !now.recorded.closedAt.IsZero() {
		now.state = "closed"
	} else if h.rt.Closing() {
		now.state = "closing"
	}
	return now
}

// byID puts the newest kind of incident first, so that one which repeats keeps its place.
func byID(incidents []Incident) []Incident {
	return slices.SortedFunc(slices.Values(incidents), func(a, b Incident) int { return cmp.Compare(b.ID, a.ID) })
}
