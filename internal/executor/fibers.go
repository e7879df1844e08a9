package executor

import "sync"

// maxIdleFibers bounds the stacks that a loop or pool keeps after a burst of waits.
const maxIdleFibers = 128

// Fibers keeps the idle fibers of one loop or pool. The zero value is ready.
type Fibers struct {
	// Shared must be set if several goroutines drive lanes with these fibers.
	Shared bool

	mu     sync.Mutex
	idle   []*Fiber
	closed bool
}

func (fs *Fibers) take() *Fiber {
	if fs.Shared {
		fs.mu.Lock()
		defer fs.mu.Unlock()
	}
	last := len(fs.idle) - 1
	if last < 0 {
		return newFiber()
	}
	f := fs.idle[last]
	fs.idle[last], fs.idle = nil, fs.idle[:last]
	return f
}

func (fs *Fibers) put(f *Fiber) {
	if fs.Shared {
		fs.mu.Lock()
		defer fs.mu.Unlock()
	}
	if fs.closed || len(fs.idle) == maxIdleFibers {
		f.stop()
		return
	}
	f.lane, f.owner, f.task = nil, nil, Task{}
	fs.idle = append(fs.idle, f)
}

// Close ends the idle fibers. Later ones end as soon as they are idle.
func (fs *Fibers) Close() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.idle {
		f.stop()
	}
	fs.idle, fs.closed = nil, true
}
