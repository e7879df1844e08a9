package executor

import (
	"sync/atomic"

	"github.com/petermattis/goid"
)

// Handler is what a port does with its tasks.
type Handler interface {
	// Run does the task.
	Run(body, meta any)
	// Failed settles a task whose Run panicked.
	Failed(body, meta any, err error)
}

// Funcs is the handler of tasks whose body is a func().
type Funcs struct{}

// Run calls the body.
func (Funcs) Run(body, _ any) { body.(func())() }

// Failed has nothing to settle.
func (Funcs) Failed(_, _ any, _ error) {}

// Invoker is the actor engine's way into an actor. It is given a *Task, and ends up calling its Run.
type Invoker interface {
	InvokeUserMessage(message any)
}

// Task is one entry in a mailbox. It is a value, so that sending allocates nothing.
type Task struct {
	port       *Port
	body, meta any
}

// Run gives the task to its port's handler.
func (t *Task) Run() { t.port.handler.Run(t.body, t.meta) }

// take moves a task here. Field by field, because a wide copy of what was just written stalls the processor.
func (t *Task) take(from *Task) {
	t.port, t.body, t.meta = from.port, from.body, from.meta
	*from = Task{}
}

// Traits say how a port's tasks are queued and run.
type Traits uint8

const (
	// Urgent tasks go ahead of all others that have not begun.
	Urgent Traits = 1 << iota
	// Direct tasks bypass the invoker.
	Direct
	// Overlapping tasks run in parallel, each on a lane from Host.Fork.
	Overlapping
	// Message tasks are waited for when their context drains.
	Message
	// Unsupervised tasks have their panics reported, but no policy applied.
	Unsupervised
	// multicast tasks stand for one to each port of a Multicast.
	multicast
	// resuming tasks are wake-ups, whose body is the suspended fiber.
	resuming

	// Control tasks are the runtime's own, which user code must not hold up or unwind.
	Control = Urgent | Direct
)

// Port is one way into a mailbox: a consumer, a context's posted functions, a PID.
type Port struct {
	box     *Mailbox
	lane    *Lane
	handler Handler
	owner   *Owner        // the lane's holder reads and writes it
	hold    atomic.Uint32 // not zero while tasks are set aside; each Hold gives a new value
	traits  Traits
}

// Open connects the port to the mailbox of owner.
func (p *Port) Open(owner *Owner, handler Handler, traits Traits) {
	p.box, p.lane = owner.box, owner.lane
	p.owner, p.handler, p.traits = owner, handler, traits
}

// Lane returns the lane that runs the port's tasks.
func (p *Port) Lane() *Lane { return p.lane }

// Mailbox returns where the port's tasks wait.
func (p *Port) Mailbox() *Mailbox { return p.box }

// Send queues a task. It is never refused, and may be called from any goroutine.
func (p *Port) Send(body, meta any) {
	lane := p.lane
	if lane.holder.Load() != goid.Get() {
		lane.sendToInbox(Task{p, body, meta})
		return
	}
	// Whatever is in the inbox may have been sent before this task, so it goes first.
	if lane.filled.Load() {
		lane.drainInbox()
	}
	lane.enqueue(p, body, meta)
}

// Hold sets the port's tasks aside, in order, until Release.
func (p *Port) Hold() { p.hold.Add(1) }

// Release gives the port to owner and puts its tasks back, unless Hold is called again first.
func (p *Port) Release(owner *Owner) {
	hold := p.hold.Load()
	control := new(Port)
	control.Open(owner, Funcs{}, Control)
	control.Send(func() {
		if !p.hold.CompareAndSwap(hold, 0) {
			return
		}
		p.owner = owner
		if aside := p.box.aside; aside != nil {
			for p.box.aside = nil; p.box.burst != nil; {
				aside = append(aside, Task{})
				p.lane.readBurst(p.box, &aside[len(aside)-1])
			}
			p.box.queue.prepend(aside, &p.lane.chunks)
		}
	}, nil)
}

// Reown gives the port to a new life of its instance. The caller holds the lane.
func (p *Port) Reown(owner *Owner) { p.owner = owner }

// Mailbox is the ordered task queue of one instance, through all its lives.
// Every field belongs to the holder of its lane. Those that each task touches fill the first two cache lines.
type Mailbox struct {
	ready         bool // in the lane's ready list, or taking its turn
	burstAt       int32
	burst         *burst // being read; it is ahead of queue
	burstPort     *Port
	nextReady     *Mailbox
	invoker       Invoker
	queue, urgent taskQueue
	aside         []Task // of ports that are held
}

// SetInvoker routes later tasks through invoker; nil runs them directly. The caller holds the lane.
func (m *Mailbox) SetInvoker(invoker Invoker) { m.invoker = invoker }

func (m *Mailbox) empty() bool { return m.burst == nil && m.queue.empty() && m.urgent.empty() }
