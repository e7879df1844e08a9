package main

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/inspect"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/linefile"
)

const (
	// spareBlockers is how many more blockers a node has than loops.
	spareBlockers = 12
	gateWidth     = 4
)

type (
	// job is a call, as its handler needs it.
	job struct {
		ID     int64
		Blocks time.Duration
	}
	tallyTurn = entity.Turn[control.Counter]
)

var (
	blockers   = eventbus.NewAddress[job, reading]("blocker")
	bystanders = eventbus.NewAddress[job, reading]("bystander")

	tallies   = entity.NewKind[control.Counter]("tally")
	addTally  = entity.NewMethod[job, int64](tallies, "add")
	readTally = entity.NewMethod[job, int64](tallies, "read")
)

// blockage is a node's part in the workloads that block. Any goroutine may use it.
type blockage struct {
	node                     string
	blocks, greetings, turns *linefile.File[control.Handling]
	loops                    int64        // that the node began with; set before the first handler runs
	blocked                  atomic.Int64 // handlers, each of which holds a loop
	busyKeys                 sync.Map     // the tallies that are in a turn

	// Whoever holds one of these needs no other task in order to let go, so there is no deadlock however few loops there are.
	mu   sync.Mutex
	gate chan struct{} // a semaphore
}

func openBlockage(node, dir string) (*blockage, error) {
	blocks, blocksErr := linefile.Open[control.Handling](filepath.Join(dir, control.BlocksFile))
	greetings, greetingsErr := linefile.Open[control.Handling](filepath.Join(dir, control.GreetingsFile))
	turns, turnsErr := linefile.Open[control.Handling](filepath.Join(dir, control.TurnsFile))
	b := &blockage{node: node, blocks: blocks, greetings: greetings, turns: turns, gate: make(chan struct{}, gateWidth)}
	return b, errors.Join(blocksErr, greetingsErr, turnsErr)
}

// deploy must be the runtime's first deployment, since it counts the loops.
func (b *blockage) deploy(ctx context.Context) error {
	snapshot, err := inspect.Take(ctx)
	if err != nil {
		return err
	}
	b.loops = int64(len(snapshot.Loops))
	_, blockersErr := deploy.Func(ctx, b.startBlocker, deploy.Instances(len(snapshot.Loops)+spareBlockers))
	_, bystanderErr := deploy.Func(ctx, b.startBystander)
	_, talliesErr := deploy.Func(ctx, b.hostTallies, deploy.MultiThreadedWorker())
	return errors.Join(blockersErr, bystanderErr, talliesErr)
}

func (b *blockage) startBlocker(ctx *vertigo.Context) error {
	running := false // plain, so that the race detector sees a task that is not ordered after the one before
	_, err := blockers.Handle(ctx, func(_ context.Context, j job) (reading, error) {
		overlaps := running
		running = true
		defer func() { running = false }()
		others := b.blocked.Add(1) - 1
		defer b.blocked.Add(-1)
		b.blocks.Append(control.Handling{ID: j.ID, Node: b.node, Overlaps: overlaps, Added: b.addedBeside(others)})
		b.block(j)
		return reading{j.ID, b.node}, nil
	})
	return err
}

func (b *blockage) startBystander(ctx *vertigo.Context) error {
	_, err := bystanders.Handle(ctx, func(_ context.Context, j job) (reading, error) {
		b.greetings.Append(control.Handling{ID: j.ID, Node: b.node, Added: b.addedBeside(b.blocked.Load())})
		return reading{j.ID, b.node}, nil
	})
	return err
}

// addedBeside returns how many loops must have been added, for a handler to run while so many others are blocked.
func (b *blockage) addedBeside(blocked int64) int64 { return max(0, blocked+1-b.loops) }

// block takes turns at sleeping, at waiting for a mutex and at waiting for a channel.
func (b *blockage) block(j job) {
	switch j.ID % 3 {
	case 1:
		b.mu.Lock()
		time.Sleep(j.Blocks / (4 * gateWidth))
		b.mu.Unlock()
	case 2:
		b.gate <- struct{}{}
		defer func() { <-b.gate }()
	}
	time.Sleep(j.Blocks)
}

// hostTallies lets them leave memory at each lull, so that loads race with turns.
func (b *blockage) hostTallies(ctx *vertigo.Context) error {
	return tallies.Host(ctx, entity.IdleAfter(100*time.Millisecond), addTally.Handle(b.onAddTally), readTally.View(b.takeTurn))
}

// onAddTally blocks between its read and its write, so that a turn beside it would lose an update.
func (b *blockage) onAddTally(t *tallyTurn, j job) (int64, error) {
	before, err := b.takeTurn(t, j)
	t.State.Value = before + 1
	return t.State.Value, err
}

// takeTurn returns the value that the tally had before the turn blocked.
func (b *blockage) takeTurn(t *tallyTurn, j job) (int64, error) {
	value := t.State.Value
	_, overlaps := b.busyKeys.LoadOrStore(t.Key, none{})
	defer b.busyKeys.Delete(t.Key)
	b.turns.Append(control.Handling{ID: j.ID, Node: b.node, Overlaps: overlaps})
	b.block(j)
	return value, nil
}

func callBlocking(ctx context.Context, c control.Call) control.Answer {
	j := job{ID: c.ID, Blocks: time.Duration(c.N) * time.Millisecond}
	var r reading
	var err error
	switch c.Action {
	case control.Block:
		r, err = blockers.Request(ctx, j, sendOptions(c)...)
	case control.Greet:
		r, err = bystanders.Request(ctx, j, sendOptions(c)...)
	case control.BlockingAdd:
		r.Value, err = addTally.Request(ctx, c.Key, j, sendOptions(c)...)
	case control.BlockingRead:
		r.Value, err = readTally.Request(ctx, c.Key, j, sendOptions(c)...)
	}
	if err != nil {
		return entityFailure(err)
	}
	return control.Answer{Outcome: control.Done, Value: r.Value, Node: r.Node}
}
