package main

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/test/consistency/control"
)

// waitLimit bounds each wait for a process or for the cluster. Only a run that fails waits so long.
const waitLimit = 90 * time.Second

// process is a node or a NATS server. Its methods may be called from any goroutine.
type process struct {
	*child.Process
	name     string
	ready    chan struct{}
	drained  chan struct{} // closed after its last answer has been read
	expected atomic.Bool   // its exit is the test's doing

	mu      sync.Mutex
	waiting map[int64]chan control.Answer
}

// launch starts a process, which may not be ready yet. Its log is in dir.
func launch(dir, name, program string, args ...string) (*process, error) {
	started, err := child.StartLogged(filepath.Join(dir, name+".log"), program, args...)
	if err != nil {
		return nil, err
	}
	p := &process{
		Process: started, name: name, ready: make(chan struct{}), drained: make(chan struct{}), waiting: map[int64]chan control.Answer{},
	}
	go p.read(p.Output())
	return p, nil
}

func (p *process) read(answers io.ReadCloser) {
	defer close(p.drained)
	defer func() { _ = answers.Close() }()
	for input := json.NewDecoder(answers); ; {
		var a control.Answer
		if input.Decode(&a) != nil {
			return
		}
		if a.ID == 0 {
			close(p.ready)
			continue
		}
		p.mu.Lock()
		if waiter := p.waiting[a.ID]; waiter != nil {
			delete(p.waiting, a.ID)
			waiter <- a
		}
		p.mu.Unlock()
	}
}

func (p *process) awaitReady() error {
	select {
	case <-p.ready:
		return nil
	case <-p.drained:
		return fmt.Errorf("%s exited as it started: see its log", p.name)
	case <-time.After(waitLimit):
		return fmt.Errorf("%s did not start in %v", p.name, waitLimit)
	}
}

// call waits for the answer or for the process's end, however long that is frozen.
func (p *process) call(c control.Call) control.Answer {
	answer := make(chan control.Answer, 1)
	p.mu.Lock()
	p.waiting[c.ID] = answer
	p.mu.Unlock()
	if err := p.Tell(c); err != nil { // a line is one short write, which a pipe takes whole or not at all
		return control.Answer{ID: c.ID, Outcome: control.Failed, Error: "the process had gone"}
	}
	select {
	case a := <-answer:
		return a
	case <-p.drained:
	}
	select {
	case a := <-answer:
		return a
	default:
		return control.Answer{ID: c.ID, Outcome: control.Unknown, Error: "the process ended"}
	}
}

func (p *process) kill() {
	p.expected.Store(true)
	p.Kill()
	<-p.drained
}

// stop closes the process cleanly.
func (p *process) stop() error {
	p.expected.Store(true)
	err := p.Stop(waitLimit)
	<-p.drained
	if err != nil {
		return fmt.Errorf("closing %s: %w: see its log", p.name, err)
	}
	return nil
}
