package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/test/consistency/control"
)

// callers is how many call without a pause while a node joins or leaves.
const callers = 16

// meter measures one store. It keeps no history, and its nodes have no other work.
type meter struct {
	settings
	out       io.Writer
	site      *site
	ids       atomic.Int64
	shardKeys [shardCount]string // a counter in each shard
}

func measure(out io.Writer, dir string, p programs, s settings) (err error) {
	m := &meter{settings: s, out: out, site: p.site(dir)}
	for i := 0; slices.Contains(m.shardKeys[:], ""); i++ {
		key := fmt.Sprint("shard-", i)
		m.shardKeys[shardOf(key)] = key
	}
	defer func() { err = errors.Join(err, m.site.close()) }()
	if err := m.site.open(s.store); err != nil {
		return err
	}
	for _, step := range []func() error{m.spread, m.joinAndLeave, m.afterKill, m.afterFreeze, m.idleCPU} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (m *meter) say(format string, args ...any) {
	fmt.Fprintf(m.out, "%s: %s\n", m.store, fmt.Sprintf(format, args...))
}

func (m *meter) call(p *process, c control.Call) (control.Answer, error) {
	c.ID, c.Timeout = m.ids.Add(1), waitLimit
	a := p.call(c)
	if a.Outcome != control.Done {
		return a, fmt.Errorf("%s of %q through %s: %s", c.Action, c.Key, p.name, a.Error)
	}
	return a, nil
}

// eachShard calls visit for them all at once.
func eachShard(visit func(shard int) error) error {
	var errs [shardCount]error
	var visits sync.WaitGroup
	for shard := range shardCount {
		visits.Go(func() { errs[shard] = visit(shard) })
	}
	visits.Wait()
	if i := slices.IndexFunc(errs[:], func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

// settled returns each shard's node, once so many nodes have shards and none has moved for two seconds.
func (m *meter) settled(nodes int) (owners [shardCount]string, _ error) {
	var since time.Time
	err := eventually("the shards have settled", func() error {
		last := owners
		time.Sleep(250 * time.Millisecond)
		if err := eachShard(func(shard int) error {
			a, err := m.call(m.site.node(0).process, control.Call{Action: control.Read, Key: m.shardKeys[shard]})
			owners[shard] = a.Node
			return err
		}); err != nil {
			return err
		}
		if owners != last {
			since = time.Now()
		}
		if counts := shares(owners); len(counts) != nodes || time.Since(since) < 2*time.Second {
			return fmt.Errorf("the nodes have %v", counts)
		}
		return nil
	})
	return owners, err
}

func shares(owners [shardCount]string) []int {
	counts := map[string]int{}
	for _, owner := range owners {
		counts[owner]++
	}
	return slices.Sorted(maps.Values(counts))
}

func (m *meter) spread() error {
	report := func(when string) error {
		owners, err := m.settled(usualNodes)
		counts, even := shares(owners), float64(shardCount)/usualNodes
		if err == nil {
			m.say("shards on each node %s: %v, within %.1f%% of even", when, counts,
				100*max(even-float64(slices.Min(counts)), float64(slices.Max(counts))-even)/even)
		}
		return err
	}
	if err := report("at the start"); err != nil {
		return err
	}
	if err := m.site.restartInTurn(); err != nil {
		return err
	}
	return report("after a rolling restart")
}

// move is what callers saw of joins, or of leaves.
type move struct {
	mu            sync.Mutex
	calls, failed int
	failure       error // the last
	longest       time.Duration
	mostMoved     int
}

func (m *meter) joinAndLeave() error {
	var quiet, joins, leaves move
	for range m.rounds {
		if err := m.watchMove(&quiet, usualNodes, usualNodes, func() error { return nil }); err != nil {
			return err
		}
		if err := m.watchMove(&joins, usualNodes, slots, func() error { return m.site.startNodes(usualNodes) }); err != nil {
			return err
		}
		if err := m.watchMove(&leaves, slots, usualNodes, func() error { return m.site.stopNode(usualNodes) }); err != nil {
			return err
		}
	}
	for i, v := range []*move{&quiet, &joins, &leaves} {
		m.say("%s: %d of %d calls failed, the longest wait was %v, and at most %.1f%% of keys moved",
			[]string{"nothing happens", "a fourth node joins", "it leaves"}[i],
			v.failed, v.calls, v.longest.Round(time.Millisecond), 100*float64(v.mostMoved)/shardCount)
		if v.failure != nil {
			m.say("the last failure: %v", v.failure)
		}
	}
	return nil
}

// watchMove has the nodes that stay add to keys of every shard, with no ID and no retry, until the change has settled.
func (m *meter) watchMove(v *move, nodesBefore, nodesAfter int, change func() error) error {
	before, err := m.settled(nodesBefore)
	if err != nil {
		return err
	}
	var over atomic.Bool
	var running sync.WaitGroup
	for caller := range callers {
		running.Go(func() {
			for i := caller; !over.Load(); i += callers {
				began := time.Now()
				_, err := m.call(m.site.node(caller%usualNodes).process, control.Call{Action: control.Add, Key: m.shardKeys[i%shardCount]})
				v.mu.Lock()
				v.calls, v.longest = v.calls+1, max(v.longest, time.Since(began))
				if err != nil {
					v.failed, v.failure = v.failed+1, err
				}
				v.mu.Unlock()
			}
		})
	}
	var after [shardCount]string
	if err = change(); err == nil {
		after, err = m.settled(nodesAfter)
	}
	over.Store(true)
	running.Wait()
	moved := 0
	for shard := range shardCount {
		if before[shard] != after[shard] {
			moved++
		}
	}
	v.mostMoved = max(v.mostMoved, moved)
	return err
}

func (m *meter) afterKill() error {
	return m.timeTakeOver("kill -9", func(n *node) error { n.kill(); return nil })
}

func (m *meter) afterFreeze() error { return m.timeTakeOver("a silent freeze", (*node).Freeze) }

// timeTakeOver times from the harm until another node has been answered a write to each shard that the victim had.
func (m *meter) timeTakeOver(event string, harm func(*node) error) error {
	var times []time.Duration
	for round := range m.rounds {
		owners, err := m.settled(usualNodes)
		if err != nil {
			return err
		}
		time.Sleep(time.Second * time.Duration(round) / time.Duration(m.rounds)) // leases are renewed each second
		slot := round % usualNodes
		victim, caller, began := m.site.node(slot), m.site.node((slot+1)%usualNodes), time.Now()
		if err := harm(victim); err != nil {
			return err
		}
		if err := eachShard(func(shard int) (err error) {
			if owners[shard] == victim.name {
				_, err = m.call(caller.process, control.Call{Action: control.Add, Key: m.shardKeys[shard], Once: true})
			}
			return err
		}); err != nil {
			return err
		}
		times = append(times, time.Since(began).Round(time.Millisecond))
		m.site.killNode(slot)
		if err := m.site.startNodes(slot); err != nil {
			return err
		}
	}
	slices.Sort(times)
	m.say("keys served again after %s: %v at the median and %v at worst, of %d", event, times[len(times)/2], slices.Max(times), len(times))
	return nil
}
