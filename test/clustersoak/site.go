package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/internal/testing/proxy"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

// waitLimit bounds each wait for a process. Only a run that fails waits so long.
const waitLimit = 45 * time.Second

// site is the processes, and the link from each node to the server. One goroutine uses it.
type site struct {
	dir, program string
	seed         uint64
	addr         string
	server       *process
	links        [control.Slots]*proxy.Proxy
	nodes        [control.Slots]*process
	departed     []*process // nodes that ended in this stretch
}

// process is a node or the server.
type process struct {
	*child.Process
	name     string
	id       control.Process
	journal  *os.File
	commands int
	drained  chan struct{} // closed after its last status has been read

	mu       sync.Mutex
	latest   control.Status
	peakHeap uint64
	reported chan struct{} // closed and replaced with each status
	ready    bool
}

func (s *site) start() error {
	addrs, err := child.FreeAddresses(1) // the server comes back there after each restart
	if err != nil {
		return err
	}
	s.addr = addrs[0]
	for slot := range s.links {
		if s.links[slot], err = proxy.Start(s.addr); err != nil {
			return err
		}
	}
	err = s.startServer()
	for id := control.Process(0); id < control.Slots && err == nil; id++ {
		err = s.startNode(id)
	}
	return err
}

func (s *site) startServer() (err error) {
	s.server, err = s.launch("server", "-addr", s.addr, "-store", filepath.Join(s.dir, "store"))
	return err
}

// startNode puts a node in its slot, whose last process must have ended.
func (s *site) startNode(id control.Process) error {
	journal, err := os.Create(filepath.Join(s.dir, id.String()+".journal"))
	if err != nil {
		return err
	}
	p, err := s.launch(id.String(), "-addr", s.links[id.Slot()].Addr(), "-journal", journal.Name(),
		"-process", fmt.Sprint(uint16(id)), "-seed", fmt.Sprint(s.seed))
	if err != nil {
		return errors.Join(err, journal.Close())
	}
	if old := s.nodes[id.Slot()]; old != nil {
		s.departed = append(s.departed, old)
	}
	p.id, p.journal, s.nodes[id.Slot()] = id, journal, p
	return nil
}

// launch returns once the process has printed its first status.
func (s *site) launch(name string, args ...string) (*process, error) {
	started, err := child.StartLogged(filepath.Join(s.dir, name+".log"), s.program, args...)
	if err != nil {
		return nil, err
	}
	p := &process{Process: started, name: name, drained: make(chan struct{}), reported: make(chan struct{})}
	go p.read(p.Output())
	if err := p.await("start", func(control.Status) bool { return true }); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// forgetDeparted drops the nodes that have ended, once their journals have been read.
func (s *site) forgetDeparted() {
	for _, p := range s.departed {
		_ = p.journal.Close() // it was only read
	}
	s.departed = nil
}

func (s *site) close() (err error) {
	s.forgetDeparted()
	for _, p := range s.nodes {
		if p != nil {
			p.Kill()
			err = errors.Join(err, p.journal.Close())
		}
	}
	if s.server != nil {
		s.server.Kill()
	}
	for _, link := range s.links {
		if link != nil {
			link.Close()
		}
	}
	return err
}

func (p *process) read(statuses io.ReadCloser) {
	defer close(p.drained)
	defer func() { _ = statuses.Close() }()
	var status control.Status
	for input := json.NewDecoder(statuses); input.Decode(&status) == nil; {
		p.mu.Lock()
		p.latest, p.peakHeap, p.ready = status, max(p.peakHeap, status.Heap), true
		close(p.reported)
		p.reported = make(chan struct{})
		p.mu.Unlock()
	}
}

// status returns the latest, and the largest heap since the last resetPeak.
func (p *process) status() (_ control.Status, peakHeap uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.latest, p.peakHeap
}

func (p *process) resetPeak() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.peakHeap = 0
}

// await waits for a status that matches.
func (p *process) await(what string, matches func(control.Status) bool) error {
	for timeout := time.After(waitLimit); ; {
		p.mu.Lock()
		status, ready, reported := p.latest, p.ready, p.reported
		p.mu.Unlock()
		if ready && matches(status) {
			return nil
		}
		select {
		case <-reported:
		case <-p.drained:
			return fmt.Errorf("%s exited and did not %s: see its log", p.name, what)
		case <-timeout:
			return fmt.Errorf("%s did not %s in %v: %+v", p.name, what, waitLimit, status)
		}
	}
}

// stop closes the process cleanly, and waits for its last status.
func (p *process) stop() error {
	err := p.Stop(waitLimit)
	<-p.drained
	if err != nil {
		return fmt.Errorf("closing %s: %w: see its log", p.name, err)
	}
	return nil
}

// command tells all the nodes at once, and waits until each has finished.
func command(what string, c control.Command, nodes ...*process) error {
	for _, p := range nodes {
		p.commands++
		if err := p.Tell(c); err != nil {
			return fmt.Errorf("%s cannot be told to %s: %w: see its log", p.name, what, err)
		}
	}
	for _, p := range nodes {
		if err := p.await(what, func(s control.Status) bool { return s.Commands == p.commands }); err != nil {
			return err
		}
	}
	return nil
}

// awaitPeers waits until each of the nodes knows exactly so many others.
func awaitPeers(count int, nodes ...*process) error {
	for _, p := range nodes {
		if err := p.await(fmt.Sprint("have ", count, " peers"), func(s control.Status) bool { return s.Peers == count }); err != nil {
			return err
		}
	}
	return nil
}
