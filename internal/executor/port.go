package executor

import "sync/atomic"

// Traits say how a port's tasks are queued and run.
type Traits uint16

const (
	// Urgent tasks go ahead of all others that have not begun.
	Urgent Traits = 1 << iota
	// Direct tasks bypass the invoker.
	Direct
	// Overlapping tasks run in parallel, each on a mailbox from Host.Fork.
	Overlapping
	// Message tasks are waited for when their context drains.
	Message
	// Unsupervised tasks have their panics reported, but no policy applied.
	Unsupervised
	// resuming tasks are wake-ups, whose body is the suspended fiber.
	resuming
	// deferrable wake-ups are those of ordinary tasks.
	deferrable
	// Serial tasks do not begin while another of their owner's is unfinished. See Activity.
	Serial
	// Barrier tasks, if they are also Serial, wait only for the tasks that are deferred ahead of them.
	Barrier
	// Turn tasks, if they are also Overlapping, are those of entities.
	Turn

	// Control tasks are the runtime's own, which user code must not hold up or unwind.
	Control = Urgent | Direct
)

// Port is one way into a mailbox: a consumer, a context's posted functions, a PID.
type Port struct {
	box     *Mailbox
	handler Handler
	owner   *Owner        // whoever runs the mailbox's slice reads and writes it
	hold    atomic.Uint32 // not zero while tasks are set aside; each Hold gives a new value
	traits  Traits
}

// Open connects the port to the mailbox of owner.
func (p *Port) Open(owner *Owner, handler Handler, traits Traits) {
	p.box, p.owner, p.handler, p.traits = owner.box, owner, handler, traits
}

// Mailbox returns where the port's tasks wait.
func (p *Port) Mailbox() *Mailbox { return p.box }

// Send queues a task. It is never refused, and may be called from any goroutine.
func (p *Port) Send(body, meta any) {
	f := cachedFiber()
	if f == nil {
		f = lookUpFiber()
	}
	var from *Lane
	m := p.box
	if f != nil {
		from = f.lane
		from.sent++
		if from.current == m {
			m.sendToSelf(p, body, meta)
			return
		}
	}
	if m.claim(p, body, meta) {
		m.scheduler.Ready(m, from)
		return
	}
	m.mu.Lock()
	if p.traits&Urgent == 0 && m.openBurst == nil && m.inbox.pushInPlace(p, body, meta) {
		m.mu.Unlock() // the inbox was not empty, so the state says so already
		return
	}
	m.addToInbox(from, p, body, meta, nil)
}

// SendAndRun is Send for a plain goroutine that will wait for the task. If the mailbox is idle and its scheduler
// agrees, the caller runs the task itself, up to its first wait. So it must hold no lock, nor its thread.
func (p *Port) SendAndRun(body, meta any) {
	if inline, ok := p.box.scheduler.(InlineScheduler); ok && p.box.claim(p, body, meta) {
		inline.RunHere(p.box)
		return
	}
	p.Send(body, meta)
}

// Held reports whether the port's tasks are being set aside.
func (p *Port) Held() bool { return p.hold.Load() != 0 }

// Hold sets the port's tasks aside, in order, until Release.
func (p *Port) Hold() { p.hold.Add(1) }

// Release gives the port to owner and puts its tasks back, unless Hold is called again first.
func (p *Port) Release(owner *Owner) {
	hold := p.hold.Load()
	owner.Send(Control, func() {
		if p.hold.CompareAndSwap(hold, 0) {
			p.owner = owner
			if p.box.rare != nil {
				p.box.putBack(&p.box.rare.aside)
			}
		}
	})
}

// Reown gives the port to a new life of its instance. The caller runs the mailbox's slice.
func (p *Port) Reown(owner *Owner) { p.owner = owner }
