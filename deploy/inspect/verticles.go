package inspect

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

const (
	instancesPerPage = 20
	// shownWhenClosed is how many instances a verticle shows unasked, if they are in trouble or have been searched for.
	shownWhenClosed = 3
)

// verticleRow is the instances of one name, of however many deployments.
type verticleRow struct {
	Key         string  `json:"key"`
	Name        string  `json:"name"`
	Trouble     trouble `json:"trouble"`
	Living      int     `json:"living"`
	Deployments int     `json:"deployments"`
	Rate        float64 `json:"rate"`
	Queued      int     `json:"queued"`
	Suspended   int     `json:"suspended"`
	Restarts    int     `json:"restarts"`

	Instances list[instanceRow] `json:"instances"` // a viewer's part of all
	// Unshown counts the instances that are in trouble or have been found, but are only listed once it is opened.
	Unshown int `json:"unshown"`
	all     []instanceRow
}

type instanceRow struct {
	Instance
	ID      string   `json:"id"`
	Parent  string   `json:"parent,omitempty"`
	Rate    float64  `json:"rate"`
	Trouble trouble  `json:"trouble"`
	Failure *Failure `json:"failure,omitempty"`
}

var verticleColumns = columns[verticleRow]{
	name: func(v *verticleRow) string { return v.Name },
	figures: func(v *verticleRow) figures {
		return figures{{"instances", float64(v.Living)}, {"per s", v.Rate}, {"queued", float64(v.Queued)},
			{"suspended", float64(v.Suspended)}, {"restarts", float64(v.Restarts)}}
	},
}

var instanceColumns = columns[instanceRow]{
	name: func(in *instanceRow) string { return in.ID + " " + strconv.Itoa(in.Index) },
	figures: func(in *instanceRow) figures {
		return figures{{"per s", in.Rate}, {"queued", float64(in.Queued)}, {"suspended", float64(in.Suspended)}, {"restarts", float64(in.Restarts)}}
	},
}

// addVerticles comes after addAddresses.
func (m *model) addVerticles(last interval) {
	byInstance, byMailbox := m.troubles()
	living, places := make(map[stats.InstanceID]bool, len(m.members)), map[string]int{}
	add := func(name string, in instanceRow) {
		at, known := places[name]
		if !known {
			at, places[name] = len(m.verticles), len(m.verticles)
			m.verticles = append(m.verticles, verticleRow{Name: name})
		}
		m.verticles[at].all = append(m.verticles[at].all, in)
	}
	for _, in := range m.members {
		key := stats.InstanceID{Deployment: in.group.ID, Index: in.Index}
		row := instanceRow{Instance: in.Instance, ID: in.group.ID, Rate: last.rate(in.Finished, last.finished[in.mailbox]),
			Trouble: max(troubleOf(in.Instance), byInstance[key], byMailbox[in.mailbox])}
		if in.group.Parent != nil {
			row.Parent = in.group.Parent.Name
		}
		living[key] = true
		if in.Finished > 0 {
			m.finished[in.mailbox] = in.Finished
		}
		add(in.group.Name, row)
	}
	for i, f := range m.Failures {
		key := stats.InstanceID{Deployment: f.DeploymentID, Index: f.Instance}
		if !living[key] { // or it has been replaced
			living[key] = true
			add(f.Verticle, instanceRow{Instance: Instance{Index: f.Instance, Restarts: f.Restarts}, ID: f.DeploymentID,
				Trouble: failed, Failure: &m.Failures[i]})
		}
	}
	for i := range m.verticles {
		m.verticles[i].sumUp()
		rank(m, last, m.verticles[i].all, func(in *instanceRow) demand {
			return demand{rowID{"instances", in.ID, in.Index}, in.Trouble, in.Queued, in.Rate}
		})
	}
	slices.SortFunc(m.verticles, func(a, b verticleRow) int { return byName(a.Name, b.Name) })
	rank(m, last, m.verticles, func(v *verticleRow) demand {
		return demand{rowID{list: "verticles", name: v.Name}, v.Trouble, v.Queued, v.Rate}
	})
}

func troubleOf(in Instance) trouble {
	switch {
	case in.Stage == "restarting":
		return restarting
	case in.Restarts > 0:
		return restarted
	case in.Stage != "running":
		return changing
	}
	return fine
}

// troubles returns what incidents and addresses say of instances.
func (m *model) troubles() (map[stats.InstanceID]trouble, map[*executor.Mailbox]trouble) {
	byInstance, byMailbox := map[stats.InstanceID]trouble{}, map[*executor.Mailbox]trouble{}
	for _, in := range m.Blocked {
		if m.isRecent(in.At) {
			byInstance[stats.InstanceID{Deployment: in.DeploymentID, Index: in.Instance}] = blocked
		}
	}
	for id, at := range m.lastPanics {
		if m.isRecent(at) {
			byInstance[id] = panicked
		}
	}
	for _, in := range m.Stuck {
		byInstance[stats.InstanceID{Deployment: in.DeploymentID, Index: in.Instance}] = stuck
	}
	for _, a := range m.addresses {
		if a.Trouble == fine {
			break // as are the rest
		}
		for mailbox, full := range m.consumers(a.Name) {
			if full || a.Consumers == 1 || a.Trouble == stalled && m.collected.Mailboxes[mailbox].Backlog > 0 {
				byMailbox[mailbox] = max(byMailbox[mailbox], a.Trouble)
			}
		}
	}
	return byInstance, byMailbox
}

func (m *model) isRecent(at time.Time) bool { return m.At.Sub(at) < historySpan }

func (v *verticleRow) sumUp() {
	deployments := map[string]bool{}
	for _, in := range v.all {
		deployments[in.ID] = true
		if in.Failure == nil {
			v.Living++
		}
		v.Trouble, v.Rate, v.Restarts = max(v.Trouble, in.Trouble), v.Rate+in.Rate, v.Restarts+in.Restarts
		v.Queued, v.Suspended = v.Queued+in.Queued, v.Suspended+in.Suspended
	}
	v.Deployments = len(deployments)
	slices.SortFunc(v.all, func(a, b instanceRow) int {
		return cmp.Or(cmp.Compare(a.Index, b.Index), strings.Compare(a.ID, b.ID))
	})
}

// verticleList returns a page of the verticles that match, each with a page of its instances if it is open.
func (m *model) verticleList(q *query) list[verticleRow] {
	shown := tableOf(q, "verticles", rowsPerPage, m.verticles, verticleColumns, func(v *verticleRow) match {
		best, lowerName := q.match(v.Name), strings.ToLower(v.Name)
		for i := 0; i < len(v.all) && best < exact && q.find != ""; i++ {
			best = max(best, q.matchInstance(lowerName, &v.all[i]))
		}
		return best
	})
	for i := range shown.Rows {
		v := &shown.Rows[i]
		v.Key = keyOf("verticle", v.Name)
		lowerName, named := strings.ToLower(v.Name), q.match(v.Name)
		matches := func(in *instanceRow) match { return max(min(named, partial), q.matchInstance(lowerName, in)) }
		if q.open[v.Key] {
			q.sorts[v.Key] = q.sorts["verticles"]
			v.Instances = tableOf(q, v.Key, instancesPerPage, v.all, instanceColumns, matches)
			continue
		}
		v.Instances = pageOf(q, "", shownWhenClosed, v.all, func(in *instanceRow) match {
			found := matches(in)
			if in.Trouble == fine && named != none && found < exact {
				return none
			}
			return found
		})
		v.Unshown = v.Instances.Total - len(v.Instances.Rows)
	}
	return shown
}

// matchInstance finds an instance by words of its verticle's name, its number, its deployment's id, its place or its error.
func (q *query) matchInstance(lowerName string, in *instanceRow) match {
	found := partial
	for _, word := range q.words {
		number, err := strconv.Atoi(strings.TrimPrefix(word, "#"))
		switch {
		case err == nil && number == in.Index, word == in.ID:
			found = exact
		case word == "instance" && len(q.words) > 1, strings.Contains(lowerName, word), strings.EqualFold(word, in.Where):
		case in.Failure != nil && strings.Contains(strings.ToLower(in.Failure.Text), word):
		case len(word) < shortID || !strings.HasPrefix(in.ID, word):
			return none
		}
	}
	return found
}
