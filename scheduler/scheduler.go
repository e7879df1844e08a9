// Package scheduler decides where tasks run: on event loops, by their [Placement], or on worker pools.
// It also watches them, and reports a task that runs for too long.
//
// Most programs use it only through the options of vertigo.New and of a deployment. Use it directly to
// open a pool of your own, to keep blocking calls in an order of your own, or to read the pools' statistics.
package scheduler

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

func init() { core.NewScheduler = newScheduler }

type scheduler struct {
	rt         *core.Runtime
	loops      *loops
	groupLoops *loops // under Balanced, loops that no other instance comes to block; else the same
	stepped    steppedLoops
	workers    *pool
	internal   *pool
	turns      *pool
	turnsUsed  atomic.Bool // until then that pool is not shown
	watchdog   *watchdog   // nil if it is off

	mu       sync.Mutex
	groups   map[string]*loopGroup
	shrinker container.Shrinker[string, *loopGroup]
	named    map[string]*pool
	closed   bool
}

func newScheduler(rt *core.Runtime) core.Scheduler {
	s := &scheduler{rt: rt, groups: map[string]*loopGroup{}, named: map[string]*pool{}}
	s.stepped.rt, s.stepped.fibers.Shared = rt, true
	count := rt.Loops
	if rt.TestScheduler != nil {
		count = 0
	}
	s.loops = newLoops(rt, 0, count, readySlots, !rt.Pinned)
	s.groupLoops = s.loops
	if !rt.Pinned {
		s.groupLoops = newLoops(rt, count, count, 0, false)
	}
	s.workers = newPool(s, workersName, rt.Workers, rt.WorkerTaskLimit)
	s.internal = newPool(s, internalName, rt.InternalWorkers, rt.WorkerTaskLimit)
	s.turns = newPool(s, turnsName, turnWorkers, rt.WorkerTaskLimit)
	if !rt.NoWatchdog {
		s.watchdog = startWatchdog(s)
	}
	rt.Collectors.Add(s.collect)
	return s
}

func (s *scheduler) collect(into *core.Collection) {
	for _, l := range s.loopsInUse() {
		into.Loops = append(into.Loops, core.LoopStats{Name: l.name, Added: l.added != nil, Lane: &l.lane, Busy: l.busy.read(l)})
	}
	for _, p := range s.pools() {
		into.Pools = append(into.Pools, stats.Pool(p.stats()))
	}
	if s.watchdog != nil {
		into.Stuck = s.watchdog.blocks.stuckNow(into.Mailboxes != nil)
	}
}

func schedulerOf(ctx context.Context) (*scheduler, *core.Context, error) {
	owner, err := core.From(ctx)
	if err != nil {
		return nil, nil, err
	}
	return owner.Runtime().Scheduler.(*scheduler), owner, nil
}

func (s *scheduler) NewMailbox(g *core.Group) *executor.Mailbox {
	switch {
	case g.Kind != core.EventLoop:
		return g.Workers.NewMailbox()
	case g.LoopGroup == "":
		return executor.NewMailbox(s.dealLoop(s.loops))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return executor.NewMailbox(s.groups[g.LoopGroup].place)
}

// loopGroup lasts as long as a deployment holds it.
type loopGroup struct {
	place   executor.Scheduler
	holders int
}

func (s *scheduler) HoldLoopGroup(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.groups[name] == nil {
		s.groups[name] = &loopGroup{place: s.dealLoop(s.groupLoops)}
	}
	s.groups[name].holders++
}

func (s *scheduler) ReleaseLoopGroup(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.groups[name].holders--
	if s.groups[name].holders == 0 {
		s.shrinker.Delete(&s.groups, name)
	}
}

// loopsInUse leaves out the groups' loops that no group has been dealt.
func (s *scheduler) loopsInUse() []*loop {
	var ofGroups []*loop
	if s.groupLoops != s.loops {
		dealt := min(s.groupLoops.dealt.Load(), uint64(len(s.groupLoops.all)))
		ofGroups = s.groupLoops.all[:dealt]
	}
	return slices.Concat(s.loops.all, ofGroups, s.loops.added.list())
}

// dealLoop takes the next loop in rotation.
func (s *scheduler) dealLoop(from *loops) executor.Scheduler {
	if s.rt.TestScheduler != nil {
		return s.stepped.newLane()
	}
	l := from.deal()
	if !from.balanced {
		return (*pinnedTo)(l)
	}
	return &l.dealt
}

func (s *scheduler) AddTaskLimit(limit time.Duration) {
	if s.watchdog != nil {
		s.watchdog.addLimit(limit)
	}
}

func (s *scheduler) Workers() core.Workers { return s.workers }

func (s *scheduler) TurnWorkers() core.Workers {
	if !s.turnsUsed.Load() {
		s.turnsUsed.Store(true)
	}
	return s.turns
}

// pools returns the standing pools and then the named ones, by name.
func (s *scheduler) pools() []*pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	named := slices.SortedFunc(maps.Values(s.named), func(a, b *pool) int { return strings.Compare(a.name, b.name) })
	standing := []*pool{s.workers, s.internal}
	if s.turnsUsed.Load() {
		standing = append(standing, s.turns)
	}
	return append(standing, named...)
}

func (s *scheduler) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	for _, p := range append(s.pools(), s.turns) {
		p.closed.Store(true)
		p.fibers.Close()
	}
	s.loops.close()
	s.groupLoops.close()
	s.stepped.fibers.Close()
	if s.watchdog != nil {
		s.watchdog.stop()
	}
}

// Pools returns the statistics of every pool in the runtime that ctx derives from: "workers", then
// "internal", which does the runtime's own blocking work, then "workers/turns" once a multi-threaded
// entity host has used it, then the named pools by name.
func Pools(ctx context.Context) ([]PoolStats, error) {
	s, _, err := schedulerOf(ctx)
	if err != nil {
		return nil, err
	}
	var stats []PoolStats
	for _, p := range s.pools() {
		stats = append(stats, p.stats())
	}
	return stats, nil
}
