package inspect

import (
	"cmp"
	std "context"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

// Take returns a snapshot of the runtime that ctx derives from, even a closed one. Its time and memory grow
// with the number of verticles and addresses, so with many, keep it off the event loops.
func Take(ctx std.Context) (*Snapshot, error) {
	owner, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	return take(owner.Runtime()).Snapshot, nil
}

// reading is a snapshot, and what the page needs beyond that.
type reading struct {
	*Snapshot
	collected  *core.Collection
	members    []member
	lastPanics map[stats.InstanceID]time.Time
	forwarded  map[string]uint64 // the messages that have gone to other nodes, by address
	// These count all there have been, which is more than the snapshot may list.
	allBlocked, allPanics, allDeadLetters uint64
}

// member is a living instance.
type member struct {
	Instance
	group   *core.Group
	mailbox *executor.Mailbox
}

func take(rt *core.Runtime) reading {
	s := &Snapshot{At: time.Now(), Addresses: []Address{}}
	r := reading{Snapshot: s, forwarded: map[string]uint64{}}
	collected := core.Collection{
		Mailboxes: map[*executor.Mailbox]stats.Mailbox{},
		EachAddress: func(a stats.Address) {
			s.Addresses = append(s.Addresses, Address{a.Name, a.Consumers, a.RemoteConsumers, a.Backlog, a.Sent, a.Handled, a.Refused, a.DeadLetters})
			if a.Forwarded > 0 {
				r.forwarded[a.Name] = a.Forwarded
			}
		},
	}
	rt.Collect(&collected)
	slices.SortFunc(s.Addresses, func(a, b Address) int { return strings.Compare(a.Name, b.Name) })

	s.Loops = convert(collected.Loops, func(l core.LoopStats) Loop {
		loop := Loop{Name: l.Name, Busy: l.Busy, Queued: max(collected.Queued[l.Lane], 0)}
		running := core.ContextOf(l.Lane.Running())
		if running != nil {
			loop.Running = running.Group().Name
		}
		return loop
	})
	t := tree{collected: &collected, loops: map[*executor.Lane]*Loop{}, children: map[*core.Group][]core.Generation{}}
	for i, l := range collected.Loops {
		t.loops[l.Lane] = &s.Loops[i]
	}
	s.Deployments = t.build()

	s.Pools = convert(collected.Pools, func(p stats.Pool) Pool { return Pool(p) })
	s.Servers = convert(collected.Servers, func(server stats.Server) Server { return Server(server) })
	// Before the lists, so that an incident which comes in between is not taken for one that they leave out.
	r.allBlocked, r.allPanics, r.allDeadLetters = rt.Overruns.Total(), rt.Panics.Total(), rt.DeadLetters.Log.Total()
	incident := func(in stats.Incident) Incident { return Incident(in) }
	s.Stuck, s.Blocked = convert(collected.Stuck, incident), convert(rt.Overruns.Recent(), incident)
	s.Panics, s.DeadLetters = convert(rt.Panics.Recent(), incident), convert(rt.DeadLetters.Log.Recent(), incident)
	s.Failures = convert(rt.Failures.Recent(), func(f stats.Failure) Failure { return Failure(f) })
	s.Kinds = convert(collected.Kinds, kindOf)
	s.Feeds, s.Indexes = feedsOf(collected.Kinds), indexesOf(collected.Kinds)
	s.Nodes = convert(collected.Nodes, func(n stats.Node) Node { return nodeOf(n, collected.Kinds) })
	r.collected, r.members, r.lastPanics = &collected, t.members, rt.Panics.Instances()
	return r
}

func kindOf(k stats.Kind) Kind {
	return Kind{
		Name: k.Name, Volatile: k.Volatile, Shards: k.Shards, Active: k.Active, Backlog: k.Backlog, Failing: k.Failing, Parked: k.Parked,
		Commits: k.Commits.Count, FailedCommits: k.Commits.Failed, CommitTime: k.Commits.Total, SlowestCommit: k.Commits.Slowest,
	}
}

func feedsOf(kinds []stats.Kind) []Feed {
	feeds := []Feed{}
	for _, k := range kinds {
		for _, f := range k.Feeds {
			feeds = append(feeds, Feed{Kind: k.Name, Name: f.Name, Lag: f.Lag, Error: f.Error, Served: f.Served, Abandoned: f.Abandoned})
		}
	}
	slices.SortFunc(feeds, func(a, b Feed) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return feeds
}

func indexesOf(kinds []stats.Kind) []Index {
	indexes := []Index{}
	for _, k := range kinds {
		for _, x := range k.Indexes {
			indexes = append(indexes, Index{Kind: k.Name, Name: x.Name, Building: x.Building, Skipping: x.Skipping})
		}
	}
	slices.SortFunc(indexes, func(a, b Index) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) })
	return indexes
}

func nodeOf(n stats.Node, kinds []stats.Kind) Node {
	node := Node{ID: n.ID, Host: n.Host, Self: n.Self, State: n.State, Silence: n.Silence, Shards: map[string]int{},
		QueuedBytes: n.QueuedBytes, Unfinished: n.Unfinished, Credit: Credit(n.Credit)}
	for _, k := range kinds {
		shards := k.Owners[n.ID]
		if shards > 0 {
			node.Shards[k.Name] += shards
		}
	}
	return node
}

// convert never returns nil, so that JSON has a list where there is nothing.
func convert[T, U any](from []T, each func(T) U) []U {
	to := make([]U, len(from))
	for i := range from {
		to[i] = each(from[i])
	}
	return to
}

// tree arranges a collection's generations under their parents.
type tree struct {
	collected *core.Collection
	loops     map[*executor.Lane]*Loop
	children  map[*core.Group][]core.Generation
	members   []member
}

func (t *tree) build() []Deployment {
	living := make(map[*core.Group]bool, len(t.collected.Generations))
	for _, g := range t.collected.Generations {
		living[g.Group] = true
	}
	for _, g := range t.collected.Generations {
		parent := g.Group.Parent
		if !living[parent] { // a child that is stuck may outlast its parent
			parent = nil
		}
		t.children[parent] = append(t.children[parent], g)
	}
	return convert(t.children[nil], t.deployment)
}

func (t *tree) deployment(g core.Generation) Deployment {
	d := Deployment{ID: g.Group.ID, Name: g.Group.Name, Instances: make([]Instance, 0, g.Count)}
	kind, where := context.Kind(g.Group.Kind).String(), ""
	if g.Group.Kind != core.EventLoop {
		where = "pool-" + g.Group.Workers.Name()
	}
	for observed := range g.Instances {
		status, life := observed.Status(), observed.Life()
		if status.Stage == "ended" {
			continue
		}
		held := t.collected.Mailboxes[life.Mailbox()]
		queued, suspended := life.Pending()
		in := Instance{
			Index: life.Index(), Kind: kind, Where: cmp.Or(where, "loop"), Stage: status.Stage, Restarts: status.Restarts,
			Queued: max(held.Backlog+status.Queued+queued, 0), Suspended: suspended, Finished: held.Finished,
		}
		loop := t.loops[life.Lane()]
		if loop != nil { // the test kit has none
			in.Where = loop.Name
			loop.Instances++
			loop.Queued += status.Queued
		}
		d.Instances = append(d.Instances, in)
		t.members = append(t.members, member{in, g.Group, life.Mailbox()})
	}
	children := t.children[g.Group]
	if children != nil {
		d.Children = convert(children, t.deployment)
	}
	return d
}
