package executor

import (
	"context"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/container"
)

// Host is what an owner's tasks need of the packages above. A task that runs straight through calls none of it.
type Host interface {
	// Panicked deals with a task's panic, or its call of runtime.Goexit if value is nil. It runs on that
	// task's fiber, and must call settle.
	Panicked(value any, supervised bool, settle func(error))
	// Fork returns a mailbox for one overlapping task, and the latch on which that task is counted.
	Fork(Traits) (*Mailbox, *Latch)
	// Suspending is called as a task whose Locals ask for it is about to be suspended.
	Suspending(*Fiber)
	// AfterDone is context.AfterFunc.
	AfterDone(ctx context.Context, fn func()) (stop func() bool)
}

// Owner is whose tasks they are: one life of an instance. Only the last three fields change after Init.
type Owner struct {
	box           *Mailbox
	ctx           context.Context
	host          Host
	serial        *serialState           // nil unless MakeSerial was called
	waiting       atomic.Int64           // see Suspended
	awaitingTasks atomic.Int32           // see AwaitsOwnTasks
	suspended     container.List[*Fiber] // whoever runs the mailbox's slice owns it
}

// Init puts the owner on a mailbox. The end of ctx, followed by Interrupt, ends its tasks' waits.
func (o *Owner) Init(ctx context.Context, host Host, box *Mailbox) {
	o.ctx, o.host, o.box = ctx, host, box
}

// Context returns what Init was given.
func (o *Owner) Context() context.Context { return o.ctx }

// Host returns what Init was given.
func (o *Owner) Host() Host { return o.host }

// Mailbox returns the owner's task queue.
func (o *Owner) Mailbox() *Mailbox { return o.box }

// Send queues fn through a port of its own, for what is too rare to keep one.
func (o *Owner) Send(traits Traits, fn func()) {
	port := new(Port)
	port.Open(o, Funcs{}, traits)
	port.Send(fn, nil)
}

// suspendedMessage is what a suspended Message task adds to Owner.waiting, beside the one that any task does.
const suspendedMessage = 1 << 32

// Suspended returns how many tasks are in a wait, other than control tasks, and how many of those are messages.
func (o *Owner) Suspended() (tasks, messages int) {
	waiting := o.waiting.Load()
	return int(waiting % suspendedMessage), int(waiting / suspendedMessage)
}

// The caller of each method below runs the slice of the owner's mailbox.

// Interrupt wakes the suspended tasks that wait under the owner's context, so that they see it has ended.
func (o *Owner) Interrupt() {
	o.liftSerial()
	for f := range o.suspended.All() {
		f.waitingOn.interrupt(&f.sleeper)
	}
}

// Idle reports whether no task is queued or deferred.
func (o *Owner) Idle() bool {
	return o.box.empty() && !o.box.takeInboxIfAny() && (o.serial == nil || o.serial.deferred.empty())
}

// SuspendedTasks yields the tasks that Interrupt would wake, other than control tasks.
func (o *Owner) SuspendedTasks(yield func(*Fiber) bool) {
	for f := range o.suspended.All() {
		if !f.IsControl() && !yield(f) {
			return
		}
	}
}

// AwaitSuspended waits for the end of the tasks that are suspended now and have all the given traits.
func (o *Owner) AwaitSuspended(ctx context.Context, traits Traits) error {
	if o.suspended.Empty() {
		return nil
	}
	finished := new(Latch)
	for f := range o.suspended.All() {
		if f.task.port.traits&traits == traits {
			f.finished = finished
			finished.Add(1)
		}
	}
	return finished.Wait(ctx)
}
