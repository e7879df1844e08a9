package executor

import "sync"

// parker blocks a goroutine until it is unparked. It is not a channel, because those that are made in a synctest
// bubble cannot be reused outside it.
type parker struct {
	mu       sync.Mutex
	changed  sync.Cond
	unparked bool
}

var spareSleepers = sync.Pool{New: func() any {
	p := new(parker)
	p.changed.L = &p.mu
	return &sleeper{parker: p}
}}

func (p *parker) park() {
	p.mu.Lock()
	for !p.unparked {
		p.changed.Wait()
	}
	p.unparked = false
	p.mu.Unlock()
}

func (p *parker) unpark() {
	p.mu.Lock()
	p.unparked = true
	p.changed.Signal() // under mu, so that it is over before the parker is reused
	p.mu.Unlock()
}
