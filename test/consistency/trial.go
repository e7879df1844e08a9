package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/linefile"
)

// trial is one run on one store. One goroutine uses it.
type trial struct {
	settings
	out        io.Writer
	site       *site
	clients    *clients
	random     *rand.Rand
	itemRandom *rand.Rand // for the quiet items, so that those do not change a seed's faults
	spareKeys  int
	poisons    int64 // messages sent that kill a node
	inflicted  int   // faults

	seen          []control.Sight // all that newSights has given
	newSights     linefile.Tail[control.Sight]
	newFootprints linefile.Tail[control.Footprint]
}

// runTrial leaves its logs and its history in dir.
func runTrial(out io.Writer, dir string, p programs, s settings) error {
	chosen, err := chooseFaults(s.faults)
	if err != nil {
		return err
	}
	history, err := openHistory(dir)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	t := &trial{settings: s, out: out, site: p.site(dir), random: rand.New(rand.NewPCG(s.seed, 0))}
	t.itemRandom = rand.New(rand.NewPCG(s.seed, math.MaxUint64))
	t.clients = &clients{site: t.site, began: time.Now(), ctx: ctx, history: history}
	t.newSights.Path = filepath.Join(dir, control.SightsFile)
	t.newFootprints.Path = filepath.Join(dir, control.FootprintsFile)
	if err = t.site.open(s.store); err == nil {
		err = t.run(chosen)
	}
	cancel()
	err = errors.Join(err, t.site.close())
	t.clients.running.Wait()

	for _, l := range loadNames() {
		t.say("%s: %v", l, history.total(l))
	}
	if err = errors.Join(err, history.judge(), history.close()); err != nil {
		return err
	}
	t.say("passed, after %d faults and with %d nodes started", t.inflicted, len(t.site.started))
	return nil
}

// say gives the time as the logs have it, and as the history does.
func (t *trial) say(format string, args ...any) {
	fmt.Fprintf(t.out, "%s %7.3f s  %s: %s\n", time.Now().Format("15:04:05.000"), time.Since(t.clients.began).Seconds(), t.store, fmt.Sprintf(format, args...))
}

func (t *trial) run(chosen []fault) error {
	stop := t.clients.start(t.seed, t.pause)
	defer stop()
	if err := t.awaitHealth(); err != nil {
		return err
	}
	for round, began := 0, time.Now(); round == 0 || time.Since(began) < t.duration; round++ {
		for place, i := range t.random.Perm(len(chosen)) {
			if round > 0 && time.Since(began) >= t.duration {
				break
			}
			if err := t.changeProgram(place, len(chosen)); err != nil {
				return err
			}
			slot := t.random.IntN(usualNodes)
			t.say("%s, with %s", chosen[i].name, t.site.node(slot).name)
			if err := chosen[i].inflict(t, slot); err != nil {
				return fmt.Errorf("in the fault %s: %w", chosen[i].name, err)
			}
			t.inflicted++
			t.say("mended")
			if err := errors.Join(t.checkFootprints(), t.awaitHealth()); err != nil {
				return fmt.Errorf("after the fault %s: %w", chosen[i].name, err)
			}
		}
	}
	stop()
	if err := t.awaitCalls(); err != nil {
		return err
	}
	return t.audit()
}

// checkFootprints reports and judges those of the nodes that have closed since its last call.
func (t *trial) checkFootprints() error {
	footprints, err := t.newFootprints.Next()
	for _, f := range footprints {
		t.say("%s had %d goroutines and %.1f MB of heap after %v, and its close has left %d and %.1f MB", f.Node,
			f.Open.Goroutines, float64(f.Open.Heap)/1e6, f.Lived.Round(time.Second), f.Closed.Goroutines, float64(f.Closed.Heap)/1e6)
		err = errors.Join(err, check.Footprint(f))
	}
	return err
}

// changeProgram has some nodes lack the items' index and feed for the first half of a round's faults.
func (t *trial) changeProgram(place, faults int) error {
	switch {
	case t.unfenced:
		return nil
	case place == 0 && !t.site.rolledBack:
		t.say("rolling back to a program without the index and the feed")
		if err := t.site.rollBack(); err != nil {
			return err
		}
		return t.stirQuietItems()
	case place == faults/2:
		t.say("rolling forward")
		return t.site.rollForward()
	}
	return nil
}

// awaitHealth checks the quiet items while the clients make progress.
func (t *trial) awaitHealth() error {
	switch {
	case t.unfenced && t.inflicted > 0: // a late commit may have undone any change, and so stopped any workload
		return nil
	case t.unfenced:
		return t.clients.awaitProgress()
	}
	var progress errgroup.Group
	progress.Go(t.clients.awaitProgress)
	err := t.stirQuietItems()
	if err == nil {
		err = t.checkQuietItems()
	}
	return errors.Join(err, progress.Wait())
}

func (t *trial) awaitCalls() error {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		t.clients.running.Wait()
	}()
	select {
	case <-ended:
		return nil
	case <-time.After(waitLimit + 2*callLimit):
		return errors.New("a call has long outlasted its timeout")
	}
}
