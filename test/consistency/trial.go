package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vertigo/vertigo/test/consistency/check"
	"github.com/vertigo/vertigo/test/consistency/control"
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
}

// runTrial leaves its logs and its history in dir.
func runTrial(out io.Writer, dir string, p programs, s settings) error {
	chosen, err := chooseFaults(s.faults)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	t := &trial{settings: s, out: out, site: p.site(dir), random: rand.New(rand.NewPCG(s.seed, 0))}
	t.itemRandom = rand.New(rand.NewPCG(s.seed, math.MaxUint64))
	t.clients = &clients{site: t.site, began: time.Now(), ctx: ctx}
	if err = t.site.open(s.store); err == nil {
		err = t.run(chosen)
	}
	cancel()
	err = errors.Join(err, t.site.close())
	t.clients.running.Wait()

	history := t.clients.recorded()
	if err := errors.Join(check.Linearizable(history, waitLimit, dir), err, writeHistory(filepath.Join(dir, "history.jsonl"), history)); err != nil {
		return err
	}
	outcomes := map[control.Outcome]int{}
	for _, op := range history {
		outcomes[op.Answer.Outcome]++
	}
	t.say("passed, with %d calls done, %d failed and %d of unknown outcome", outcomes[control.Done], outcomes[control.Failed], outcomes[control.Unknown])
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
			t.say("mended")
			if err := t.awaitHealth(); err != nil {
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
	if t.unfenced { // a late commit may undo any change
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

// audit has new nodes read everything back, so that all that they say is from the store.
func (t *trial) audit() error {
	if !t.unfenced {
		if err := t.awaitWatchers(); err != nil {
			return err
		}
	}
	t.say("reading back through new nodes")
	for slot := range usualNodes {
		if err := t.site.stopNode(slot); err != nil {
			return err
		}
	}
	t.site.rolledBack = false
	if err := t.site.startNodes(0, 1); err != nil {
		return err
	}
	n, history, read := t.site.node(0), t.clients.recorded(), map[control.Call]bool{}
	for _, op := range history {
		if call := (control.Call{Action: readers[op.Call.Action], Key: op.Call.Key}); call.Action != "" && !read[call] {
			read[call] = true
			if _, err := t.clients.insist(n, call); err != nil {
				return err
			}
		}
	}
	if t.unfenced {
		return nil // the reads show the harm, and sums that a late commit has spoilt would be awaited in vain
	}
	// They must stay right, or a send or reminder that is about to count again would pass.
	if err := eventually("the wallets and chores are right", func() error { return t.checkSums(n, history) }); err != nil {
		return err
	}
	err := t.awaitRuns(n)
	if err != nil {
		return err
	}
	time.Sleep(time.Second)
	if stuck, err := t.clients.insist(n, control.Call{Action: control.ListStuck}); err != nil {
		return err
	} else if stuck.Value > 0 {
		return fmt.Errorf("%d sends or reminders are stuck", stuck.Value)
	}
	return errors.Join(t.checkSums(n, history), t.checkRuns(n, history), t.auditItems(n))
}

func (t *trial) checkSums(n *node, history []check.Op) error {
	a, err := t.clients.insist(n, control.Call{Action: control.ReadBooks})
	if err != nil {
		return err
	}
	return errors.Join(t.checkWallets(n, history), check.Chores(history, *a.Books))
}

func (t *trial) checkWallets(n *node, history []check.Op) error {
	wallets := map[string]control.Wallet{}
	for i := range walletCount {
		a, err := t.clients.insist(n, control.Call{Action: control.Statement, Key: walletKey(i)})
		if err != nil {
			return err
		}
		wallets[walletKey(i)] = *a.Wallet
	}
	return check.Wallets(history, wallets)
}

func writeHistory(path string, history []check.Op) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffer := bufio.NewWriter(file)
	for i := 0; i < len(history) && err == nil; i++ {
		err = json.NewEncoder(buffer).Encode(history[i])
	}
	return errors.Join(err, buffer.Flush(), file.Close())
}
