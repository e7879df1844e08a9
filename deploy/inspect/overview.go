package inspect

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// These keep the page small however large the runtime is.
const (
	shownPerPlace  = 12
	shownAddresses = 25
	shownPlaces    = 256
	shownNameBytes = 256
)

// overview is what the page shows: the totals, and the few verticles and addresses that most need a look.
type overview struct {
	At        time.Time      `json:"at"`
	Instances int            `json:"instances"`
	Places    []*place       `json:"places"`
	Addresses []ratedAddress `json:"addresses"`
	Matching  int            `json:"matching"` // addresses
	History   []sample       `json:"history"`

	Servers     []Server   `json:"servers"`
	Stuck       []Incident `json:"stuck"`
	Blocked     []Incident `json:"blocked"`
	Panics      []Incident `json:"panics"`
	DeadLetters []Incident `json:"deadLetters"`
}

// place is a loop or a pool.
type place struct {
	Name      string          `json:"name"`
	Pool      *Pool           `json:"pool,omitempty"`
	Queued    int             `json:"queued"`
	Matching  int             `json:"matching"`
	Instances []ratedInstance `json:"instances"`
}

type ratedInstance struct {
	Instance
	instanceKey
	Name   string  `json:"name"`
	Parent string  `json:"parent,omitempty"`
	Rate   float64 `json:"rate"`
	Stuck  bool    `json:"stuck"`
}

type instanceKey struct {
	ID     string `json:"id"`
	number int
}

type ratedAddress struct {
	Address
	Rate float64 `json:"rate"`
}

// rated is a snapshot, and the rates since the one before it. It does not change once made.
type rated struct {
	*Snapshot
	finished       map[instanceKey]uint64
	instanceRates  map[instanceKey]float64
	addressHandled map[string]uint64
	addressRates   map[string]float64
}

// rate compares s with an earlier snapshot, which may be nil. The maps leave out what is idle.
func rate(s *Snapshot, before *rated) *rated {
	r := &rated{s, map[instanceKey]uint64{}, map[instanceKey]float64{}, map[string]uint64{}, map[string]float64{}}
	eachInstance(s.Deployments, "", func(d *Deployment, _ string, in Instance) {
		if in.Finished > 0 {
			r.finished[instanceKey{d.ID, in.Index}] += in.Finished
		}
	})
	for _, a := range s.Addresses {
		if a.Handled > 0 {
			r.addressHandled[a.Name] = a.Handled
		}
	}
	if before != nil && s.At.After(before.At) {
		rates(r.instanceRates, r.finished, before.finished, s.At.Sub(before.At))
		rates(r.addressRates, r.addressHandled, before.addressHandled, s.At.Sub(before.At))
	}
	return r
}

func rates[K comparable](into map[K]float64, now, before map[K]uint64, between time.Duration) {
	for key, count := range now {
		if count > before[key] {
			into[key] = float64(count-before[key]) / between.Seconds()
		}
	}
}

func eachInstance(deployments []Deployment, parent string, visit func(d *Deployment, parent string, in Instance)) {
	for i := range deployments {
		d := &deployments[i]
		for _, in := range d.Instances {
			visit(d, parent, in)
		}
		eachInstance(d.Children, d.Name, visit)
	}
}

// overview keeps to the verticles and addresses whose name or id contains find, whatever its case.
func (r *rated) overview(find string) *overview {
	find = strings.ToLower(find)
	matches := func(text string) bool { return find == "" || strings.Contains(strings.ToLower(text), find) }
	o := &overview{At: r.At, Addresses: []ratedAddress{},
		Servers: r.Servers, Stuck: r.Stuck, Blocked: r.Blocked, Panics: r.Panics, DeadLetters: r.DeadLetters}

	places := map[string]*place{}
	add := func(p *place) {
		p.Instances, places[p.Name], o.Places = []ratedInstance{}, p, append(o.Places, p)
	}
	for _, l := range r.Loops[:min(len(r.Loops), shownPlaces)] {
		add(&place{Name: l.Name, Queued: l.Queued})
	}
	for _, p := range r.Pools[:min(len(r.Pools), shownPlaces)] {
		add(&place{Name: "pool-" + p.Name, Pool: &p, Queued: p.Queued})
	}
	stuck := map[instanceKey]bool{}
	for _, in := range r.Stuck {
		stuck[instanceKey{in.DeploymentID, in.Instance}] = true
	}
	eachInstance(r.Deployments, "", func(d *Deployment, parent string, in Instance) {
		o.Instances++
		if p, key := places[in.Where], (instanceKey{d.ID, in.Index}); p != nil && (matches(d.Name) || matches(d.ID)) {
			p.Matching++
			shown := ratedInstance{in, key, shorten(d.Name), shorten(parent), r.instanceRates[key], stuck[key]}
			p.Instances = keepFirst(p.Instances, shown, shownPerPlace, instanceOrder)
		}
	})
	for _, a := range r.Addresses {
		if matches(a.Name) {
			o.Matching++
			shown := ratedAddress{a, r.addressRates[a.Name]}
			shown.Name = shorten(a.Name)
			o.Addresses = keepFirst(o.Addresses, shown, shownAddresses, addressOrder)
		}
	}
	return o
}

func shorten(name string) string {
	if len(name) > shownNameBytes {
		return name[:shownNameBytes] + "…"
	}
	return name
}

func instanceOrder(a, b ratedInstance) int {
	trouble := func(in ratedInstance) int {
		switch {
		case in.Stuck:
			return 2
		case in.Stage != "running":
			return 1
		}
		return 0
	}
	return cmp.Or(cmp.Compare(trouble(b), trouble(a)), cmp.Compare(b.Queued+b.Suspended, a.Queued+a.Suspended),
		cmp.Compare(b.Rate, a.Rate), cmp.Compare(b.Restarts, a.Restarts), cmp.Compare(b.Finished, a.Finished))
}

// addressOrder counts a backlog as a second's traffic, so that an address that has stalled is not lost from view.
func addressOrder(a, b ratedAddress) int {
	return cmp.Or(cmp.Compare(b.Rate+float64(b.Backlog), a.Rate+float64(a.Backlog)),
		cmp.Compare(b.Sent+b.Refused+b.DeadLetters, a.Sent+a.Refused+a.DeadLetters))
}

// keepFirst adds item to a sorted list of at most limit, after its equals.
func keepFirst[T any](list []T, item T, limit int, order func(a, b T) int) []T {
	at := len(list)
	for at > 0 && order(item, list[at-1]) < 0 {
		at--
	}
	if at == limit {
		return list
	}
	list = slices.Insert(list, at, item)
	return list[:min(len(list), limit)]
}
