package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

const (
	slowLink = 20_000_000 / 8 // bytes a second
	// shortFault is longer than stallLimit, and well under the time after which a silent node is given up on.
	shortFault = 3 * time.Second
)

// fault is something that happens to a node, or to the server, under traffic.
type fault struct {
	name    string
	effect  effect
	freezes bool
	// apply returns once all the processes run again.
	apply func(k *soak, s *stretch, victim *process) error
}

var faults = []fault{
	{name: "throttle", effect: delays, apply: (*soak).throttle},
	{name: "short-freeze", effect: delays, freezes: true, apply: (*soak).freezeBriefly},
	{name: "long-freeze", effect: cutsOff, freezes: true, apply: (*soak).freezeUntilDropped},
	{name: "close", effect: closes, apply: (*soak).closeNode},
	{name: "kill", effect: kills, apply: (*soak).killNode},
	{name: "server-restart", effect: cutsAll, apply: (*soak).restartServer},
}

var healthy = fault{name: "healthy", effect: delays, apply: func(k *soak, _ *stretch, _ *process) error {
	time.Sleep(k.healthy)
	return nil
}}

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

func chooseFaults(out io.Writer, names []string) (chosen []fault, _ error) {
	for _, name := range names {
		switch at := slices.Index(faultNames(), name); {
		case at < 0:
			return nil, fmt.Errorf("there is no fault %q, only %q", name, faultNames())
		case faults[at].freezes && !child.CanFreeze():
			fmt.Fprintf(out, "%s is left out: this system cannot freeze a process\n", name)
		default:
			chosen = append(chosen, faults[at])
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("no fault is left to choose from")
	}
	return chosen, nil
}

// warmUp lets traffic build up, so that a fault finds messages on their way.
func (k *soak) warmUp() { time.Sleep(time.Duration(200+k.random.IntN(300)) * time.Millisecond) }

func (k *soak) others(victim *process) []*process {
	return slices.DeleteFunc(slices.Clone(k.site.nodes[:]), func(p *process) bool { return p == victim })
}

// flood has the other nodes offer the victim more than its memory limit, for as long as wait takes.
// Meanwhile their own traffic must go on.
func (k *soak) flood(s *stretch, victim *process, wait func() error) error {
	s.impaired.from = time.Now()
	if err := command("flood", control.Command{Action: control.Flood, To: victim.id.Slot()}, k.others(victim)...); err != nil {
		return err
	}
	err := wait()
	s.impaired.to = time.Now()
	return errors.Join(err, command("end the flood", control.Command{Action: control.Flood, To: control.Anyone}, k.others(victim)...))
}

func waitBriefly() error {
	time.Sleep(shortFault)
	return nil
}

func (k *soak) throttle(s *stretch, victim *process) error {
	link := k.site.links[victim.id.Slot()]
	link.Limit(slowLink)
	defer link.Limit(0)
	return k.flood(s, victim, func() error {
		time.Sleep(shortFault + time.Duration(k.random.Float64()*float64(min(k.duration/10, 15*time.Second))))
		return nil
	})
}

func (k *soak) freeze(s *stretch, victim *process, wait func() error) error {
	k.warmUp()
	if err := victim.Freeze(); err != nil {
		return err
	}
	return errors.Join(k.flood(s, victim, wait), victim.Resume())
}

func (k *soak) freezeBriefly(s *stretch, victim *process) error {
	return k.freeze(s, victim, waitBriefly)
}

func (k *soak) freezeUntilDropped(s *stretch, victim *process) error {
	err := k.freeze(s, victim, func() error { return awaitPeers(control.Slots-2, k.others(victim)...) })
	if err == nil {
		err = awaitPeers(control.Slots-1, k.site.nodes[:]...)
	}
	k.warmUp()
	return err
}

func (k *soak) closeNode(s *stretch, victim *process) error {
	k.warmUp()
	if err := victim.stop(); err != nil {
		return err
	}
	return k.replace(s, victim)
}

func (k *soak) killNode(s *stretch, victim *process) error {
	k.warmUp()
	s.killed = time.Now()
	victim.Kill()
	<-victim.drained
	k.warmUp()
	return k.replace(s, victim)
}

func (k *soak) replace(s *stretch, victim *process) error {
	if err := k.site.startNode(victim.id + control.Slots); err != nil {
		return err
	}
	defer k.warmUp()
	return command("run", control.Command{Action: control.Run, Stretch: s.number}, k.site.nodes[victim.id.Slot()])
}

func (k *soak) restartServer(*stretch, *process) error {
	k.warmUp()
	if k.random.IntN(2) == 0 {
		k.site.server.Kill()
	} else if err := k.site.server.stop(); err != nil {
		return err
	}
	k.warmUp()
	if err := k.site.startServer(); err != nil {
		return err
	}
	// The traffic goes on while the nodes reconnect.
	return command("reconnect", control.Command{Action: control.Reach}, k.site.nodes[:]...)
}
