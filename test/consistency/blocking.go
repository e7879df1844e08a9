package main

import (
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/linefile"
)

const (
	// longestBlock is in milliseconds, as is crowdBlock.
	longestBlock = 20
	crowdBlock   = 100
	// callsPerCrowd is how many calls of blockers there are for each that brings a crowd with it.
	callsPerCrowd = 64
)

// crowd calls more blockers at once than the nodes have loops, which are twice their processors. Meanwhile it calls
// the bystanders.
func (c *clients) crowd(n *node) {
	var calls sync.WaitGroup
	for range slots * (2*runtime.GOMAXPROCS(0) + 2) {
		calls.Go(func() { c.do(n, control.Call{Action: control.Block, N: crowdBlock, Timeout: callLimit}) })
	}
	time.Sleep(crowdBlock * time.Millisecond / 2)
	for range slots {
		calls.Go(func() { c.do(n, control.Call{Action: control.Greet, Timeout: callLimit}) })
	}
	calls.Wait()
}

func (t *trial) handlings(file string) ([]control.Handling, error) {
	return linefile.Read[control.Handling](filepath.Join(t.site.dir, file))
}

// awaitAddedLoops brings on more crowds if those of the clients were too few, as they may be in a short run.
func (t *trial) awaitAddedLoops() error {
	return eventually("loops have been added", func() error {
		blocks, blocksErr := t.handlings(control.BlocksFile)
		greetings, greetingsErr := t.handlings(control.GreetingsFile)
		err := errors.Join(blocksErr, greetingsErr, check.LoopsAdded(blocks, greetings))
		if err != nil {
			t.clients.crowd(t.site.node(0))
		}
		return err
	})
}

// auditRequests needs every node that has had a request to be gone, so that no handler is yet to begin.
func (t *trial) auditRequests() error {
	blocks, blocksErr := t.handlings(control.BlocksFile)
	greetings, greetingsErr := t.handlings(control.GreetingsFile)
	history, err := t.clients.history.read(blockingHandlers)
	if err = errors.Join(err, blocksErr, greetingsErr); err != nil {
		return err
	}
	beside := 0
	for _, h := range greetings {
		if h.Added > 0 {
			beside++
		}
	}
	t.say("%d handlers have blocked, with up to %d loops added on a node; bystanders have had %d requests, %d of them while the first loops were all blocked",
		len(blocks), check.MostAdded(blocks), len(greetings), beside)
	return check.Requests(history, slices.Concat(blocks, greetings))
}

func (t *trial) auditBlockingTurns() error {
	turns, turnsErr := t.handlings(control.TurnsFile)
	history, err := t.clients.history.read(blockingTurns)
	if err = errors.Join(err, turnsErr); err != nil {
		return err
	}
	t.say("%d turns have blocked on multi-threaded hosts", len(turns))
	return check.BlockingTurns(history, turns)
}
