package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/vertigo/vertigo/test/clustersoak/control"
)

// Limits on a node's live heap. Under way it may hold 32 MiB to and from each other node, and a copy of that.
const (
	peakHeapLimit    = 256 << 20
	restingHeapLimit = 32 << 20
	goroutineLimit   = 200 // at rest
)

// soak is one run. One goroutine uses it.
type soak struct {
	settings
	out    io.Writer
	site   *site
	ledger *ledger
	random *rand.Rand
	// broken has the rules that were broken. The run goes on, so that one fault does not hide another.
	broken []error
}

func (k *soak) run(chosen []fault) error {
	err := k.stretch(healthy)
	for done, end := 0, time.Now().Add(k.duration); err == nil && (done < len(chosen) || time.Now().Before(end)); done++ {
		if done%len(chosen) == 0 {
			k.random.Shuffle(len(chosen), func(i, j int) { chosen[i], chosen[j] = chosen[j], chosen[i] })
		}
		if err = k.stretch(chosen[done%len(chosen)]); err == nil {
			err = k.stretch(healthy)
		}
	}
	for _, p := range k.site.nodes {
		if err == nil {
			err = p.stop()
		}
	}
	if err == nil {
		err = k.checkAfterClose()
	}
	return errors.Join(append(k.broken, err)...)
}

// stretch runs traffic through a fault and judges it. It returns an error only if the run cannot go on.
func (k *soak) stretch(f fault) error {
	began, victim := time.Now(), k.site.nodes[k.random.IntN(control.Slots)]
	s := k.ledger.begin(f.effect, victim.id)
	title := fmt.Sprint("stretch ", s.number, ", ", f.name)
	if f.name != healthy.name && f.effect != cutsAll {
		title += " of " + victim.name
	}
	for _, p := range k.site.nodes {
		s.before[p.id], _ = p.status()
		p.resetPeak()
	}
	err := command("run", control.Command{Action: control.Run, Stretch: s.number}, k.site.nodes[:]...)
	if err == nil {
		err = f.apply(k, s, victim)
	}
	if err == nil {
		err = k.settle()
	}
	var v verdict
	if err == nil {
		v, err = k.judge(s)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	if f.name == healthy.name {
		s.checkCoverage(&v)
	}
	peak := k.checkMemory(&v)
	k.site.forgetDeparted()
	fmt.Fprintf(k.out, "%-35s %5.1fs  %v, heap %d MiB\n", title, time.Since(began).Seconds(), v, peak>>20)
	if err := v.err(); err != nil {
		k.broken = append(k.broken, fmt.Errorf("%s:\n%w", title, err))
	}
	return nil
}

// settle stops the traffic, and waits until the nodes know each other, and no others, and have dealt with it.
func (k *soak) settle() error {
	nodes := k.site.nodes[:]
	if err := command("pause", control.Command{Action: control.Pause}, nodes...); err != nil {
		return err
	}
	if err := command("flush", control.Command{Action: control.Flush}, nodes...); err != nil {
		return err
	}
	if err := awaitPeers(control.Slots-1, nodes...); err != nil {
		return err
	}
	return command("collect garbage", control.Command{Action: control.Collect}, nodes...)
}

func (k *soak) processes() []*process { return slices.Concat(k.site.nodes[:], k.site.departed) }

// judge waits for a balance, since a flush covers neither the shared addresses nor the counting of a loss.
func (k *soak) judge(s *stretch) (verdict, error) {
	for end := time.Now().Add(k.patience); ; time.Sleep(100 * time.Millisecond) {
		if err := k.readJournals(s); err != nil {
			return verdict{}, err
		}
		if v := s.judge(); !v.unbalanced || time.Now().After(end) {
			return v, nil
		}
	}
}

func (k *soak) readJournals(s *stretch) error {
	for _, p := range k.processes() {
		records, err := control.ReadNew(p.journal)
		if err != nil {
			return err
		}
		for _, r := range records {
			k.ledger.add(p.id, r)
		}
		s.after[p.id], _ = p.status()
	}
	return nil
}

// checkAfterClose treats the last closes as a stretch without traffic, in which nothing may turn up.
func (k *soak) checkAfterClose() error {
	before := k.ledger.current().after
	s := k.ledger.begin(delays, 0)
	s.before = before
	if err := k.readJournals(s); err != nil {
		return err
	}
	if err := s.judge().err(); err != nil {
		return fmt.Errorf("as the nodes closed:\n%w", err)
	}
	return nil
}

func (k *soak) checkMemory(v *verdict) (largest uint64) {
	for _, p := range k.processes() {
		resting, peak := p.status()
		largest = max(largest, peak)
		if peak > peakHeapLimit {
			v.add("memory is not bounded", "%s held %d MiB", p.name, peak>>20)
		}
		if !slices.Contains(k.site.departed, p) && (resting.Heap > restingHeapLimit || resting.Goroutines > goroutineLimit) {
			v.add("memory is not given back", "%s has %d MiB and %d goroutines at rest", p.name, resting.Heap>>20, resting.Goroutines)
		}
	}
	return largest
}
