package inspect

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/vertigo/vertigo/internal/stats"
)

type addressRow struct {
	*Address
	// Rate is of the messages that are handled here or go to other nodes, and Forwarded the latter's part.
	Rate      float64 `json:"rate"`
	Forwarded float64 `json:"forwarded"`
	Trouble   trouble `json:"trouble"` // the greater of the next two

	lossTrouble, backlogTrouble trouble
}

var addressColumns = columns[addressRow]{
	name: func(a *addressRow) string { return a.Name },
	figures: func(a *addressRow) figures {
		return figures{{"consumers", float64(a.Consumers)}, {"per s", a.Rate}, {"backlog", float64(a.Backlog)}, {"sent", float64(a.Sent)},
			{"handled", float64(a.Handled)}, {"refused", float64(a.Refused)}, {"dead", float64(a.DeadLetters)}}
	},
}

func (m *model) addAddresses(last interval, p recorded) {
	m.addresses = make([]addressRow, len(m.Addresses))
	for i := range m.Addresses {
		a := &m.Addresses[i]
		row := addressRow{Address: a, Forwarded: last.rate(m.forwarded[a.Name], last.forwarded[a.Name])}
		row.Rate = row.Forwarded + last.rate(a.Handled, last.handled[a.Name])
		s := p.symptoms[addressSource(a.Name)].after(counts{a.Refused, a.DeadLetters, a.Handled, a.Backlog, a.Consumers}, m.At, m.At)
		row.lossTrouble, row.backlogTrouble = s.lossTrouble(m.At), s.backlogTrouble(m.At)
		row.Trouble = max(row.lossTrouble, row.backlogTrouble)
		m.addresses[i] = row
		if a.Handled > 0 {
			m.handled[a.Name] = a.Handled
		}
	}
	slices.SortFunc(m.addresses, func(a, b addressRow) int { return byName(a.Name, b.Name) })
	rank(m, last, m.addresses, func(a *addressRow) demand {
		return demand{rowID{list: "addresses", name: a.Name}, a.Trouble, a.Backlog, a.Rate}
	})
}

type serverRow struct {
	Server
	Trouble trouble `json:"trouble"`
}

var serverColumns = columns[serverRow]{
	name: func(s *serverRow) string { return s.Protocol + " " + s.Address },
	figures: func(s *serverRow) figures {
		return figures{{"instances", float64(s.Members)}, {"open", float64(s.Connections)}, {"accepted", float64(s.Accepted)}, {"refused", float64(s.Refused)}}
	},
}

func (m *model) addServers(p recorded) {
	m.servers = convert(m.Servers, func(s Server) serverRow {
		return serverRow{s, p.symptoms[serverSource(s.Protocol, s.Address)].trouble(m.At)}
	})
	slices.SortStableFunc(m.servers, func(a, b serverRow) int { return cmp.Compare(b.Trouble, a.Trouble) })
}

var nodeColumns = columns[Node]{
	name: func(n *Node) string { return n.Host + " " + n.ID },
	figures: func(n *Node) figures {
		shards := 0
		for _, held := range n.Shards {
			shards += held
		}
		return figures{{"shards", float64(shards)}, {"credit left", 1 - n.Credit.Used}, {"unfinished", float64(n.Unfinished)},
			{"bytes queued", float64(n.QueuedBytes)}, {"silent", float64(n.Silence)}}
	},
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

func (m *model) nodeList(q *query) list[Node] {
	nodes := slices.Clone(m.Nodes)
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Compare(nodeTrouble(b), nodeTrouble(a)) })
	return tableOf(q, "nodes", rowsPerPage, nodes, nodeColumns, func(n *Node) match {
		return max(q.best([]string{n.ID, n.Host, n.Credit.Address}), q.best(slices.Collect(maps.Keys(n.Shards))))
	})
}

// loadRow is a loop or a pool.
type loadRow struct {
	Name    string  `json:"name"`
	Load    float64 `json:"load"`
	Queued  int     `json:"queued"`
	Trouble trouble `json:"trouble"`
	Pool    *Pool   `json:"pool,omitempty"`
}

var loadColumns = columns[loadRow]{
	name:    func(p *loadRow) string { return p.Name },
	figures: func(p *loadRow) figures { return figures{{"busy", p.Load}, {"queued", float64(p.Queued)}} },
}

func (m *model) addLoads(p recorded) {
	for _, l := range m.Loops {
		m.places = append(m.places, loadRow{Name: l.Name, Load: p.load(l.Name), Queued: l.Queued})
	}
	for _, pool := range m.Pools {
		m.places = append(m.places, loadRow{Name: "pool-" + pool.Name, Load: float64(pool.Running) / float64(max(pool.Size, 1)), Queued: pool.Queued,
			Pool: &pool, Trouble: p.symptoms[poolSource(pool.Name)].trouble(m.At)})
	}
	held := map[string]trouble{}
	for _, in := range m.Stuck {
		held[in.Where] = stuck
	}
	for i := range m.places {
		m.places[i].Trouble = max(m.places[i].Trouble, held[m.places[i].Name])
	}
	slices.SortStableFunc(m.places, func(a, b loadRow) int { return cmp.Compare(b.Trouble, a.Trouble) })
}

type incidentRow struct {
	Incident
	Headline string `json:"headline"` // Text without its stack
	// Site is the innermost call of the program's own, and Line the line of Text that names it, or -1.
	Site string `json:"site,omitempty"`
	Line int    `json:"line"`
}

// incidentList is given how many there have been, of which incidents may only be the latest.
func incidentList(q *query, name string, size int, incidents []Incident, all uint64) list[incidentRow] {
	rows := convert(incidents, func(in Incident) incidentRow {
		return incidentRow{Incident: in, Headline: stats.Headline(in.Text), Line: -1}
	})
	shown := pageOf(q, name, size, rows, func(in *incidentRow) match {
		if q.find == "" {
			return partial
		}
		whose := instanceRow{Instance: Instance{Index: in.Instance, Where: in.Where}, ID: in.DeploymentID}
		found := max(q.match(in.Verticle), q.match(in.Where), q.match(in.Headline), q.matchAcross(in.Verticle, in.Where, in.Headline))
		if in.Verticle != "" {
			found = max(found, q.matchInstance(strings.ToLower(in.Verticle), &whose))
		}
		for _, frame := range stats.UserFrames(in.Text) { // not the other calls, which are in every stack
			found = max(found, min(partial, q.match(siteOf(frame))))
		}
		return found
	})
	for i := range shown.Rows {
		in, frames := &shown.Rows[i], stats.UserFrames(shown.Rows[i].Text)
		if frames != nil {
			in.Site, in.Line = siteOf(frames[0]), frames[0].Index
		}
	}
	shown.Forgotten = all
	for _, in := range incidents {
		shown.Forgotten -= min(in.Count, shown.Forgotten)
	}
	return shown
}

func siteOf(f stats.Frame) string { return path.Base(f.Function) + " (" + path.Base(f.Source) + ")" }
