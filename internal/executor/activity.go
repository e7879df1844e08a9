package executor

import "sync/atomic"

// Activity is a task together with the calls that it has begun on other goroutines. It ends when they all have.
//
// While that of a Serial task goes on, it is its owner's current one, and other Serial tasks are deferred. A task
// that is sent with the activity as its meta, such as a listener that the task may be waiting for, joins it instead.
type Activity struct {
	open    atomic.Int32 // tasks and calls; only one of those adds to it
	serial  *Owner       // whose current activity it is, or nil
	onEnded func()       // written before the task ends
}

// serialState orders an owner's Serial tasks. Whoever runs the mailbox's slice owns it.
type serialState struct {
	current  *Activity // it may have ended
	deferred taskQueue
	waking   atomic.Bool // tasks are deferred, so the activity's end must bring them back
	lifted   bool
}

// MakeSerial lets the owner have Serial ports. It is called before any task is sent.
func (o *Owner) MakeSerial() { o.serial = new(serialState) }

// admit reports whether the Serial task that f has taken may begin. If not, it defers it.
func (o *Owner) admit(f *Fiber) bool {
	s := o.serial
	if s.lifted {
		return true
	}
	if s.current != nil && f.task.meta == s.current {
		f.activity = s.current
		return true
	}
	if f.task.port.traits&Barrier != 0 && s.deferred.empty() {
		return true
	}
	if joined, _ := f.task.meta.(*Activity); joined != nil { // another owner's activity, which must not wait for this owner
		f.task.meta = nil
		joined.EndCall()
	}
	if s.busy() || !s.deferred.empty() {
		s.deferred.push(f.task.port, f.task.body, f.task.meta)
		f.task = Task{}
		// In this order, against EndCall, which ends the activity and then looks at waking.
		s.waking.Store(true)
		if !s.busy() {
			o.bringBack()
		}
		return false
	}
	s.current = &Activity{serial: o}
	s.current.open.Store(1)
	f.activity = s.current
	return true
}

func (s *serialState) busy() bool { return s.current != nil && s.current.open.Load() > 0 }

// bringBack queues the deferred tasks again. The caller runs the mailbox's slice.
func (o *Owner) bringBack() {
	if s := o.serial; s.lifted || !s.busy() {
		s.waking.Store(false)
		o.box.putBack(&s.deferred)
	}
}

// liftSerial is for an owner that has been cancelled, whose last tasks must not wait for a call that ignores that.
func (o *Owner) liftSerial() {
	if o.serial != nil {
		o.serial.lifted = true
		o.bringBack()
	}
}

// Join counts a task that is about to be sent with a as its meta, and reports false if a is nil or has ended.
func (a *Activity) Join() bool {
	for a != nil {
		if open := a.open.Load(); open == 0 || a.open.CompareAndSwap(open, open+1) {
			return open > 0
		}
	}
	return false
}

// EndCall undoes Fiber.BeginCall. It may be called from any goroutine, and does nothing to nil.
func (a *Activity) EndCall() {
	if a == nil || a.open.Add(-1) > 0 {
		return
	}
	if a.onEnded != nil {
		a.onEnded()
	}
	if o := a.serial; o != nil && o.serial.waking.Load() {
		o.Send(Control, o.bringBack)
	}
}

// Only the task that runs on a fiber calls the methods below.

// TrackCalls makes the task an activity, if it is not one already.
func (f *Fiber) TrackCalls() {
	if f.activity == nil {
		f.activity = new(Activity)
		f.activity.open.Store(1)
	}
}

// AfterCalls has fn called, on any goroutine, once the task and its calls have ended. It follows TrackCalls.
func (f *Fiber) AfterCalls(fn func()) {
	if f.activity == nil || f.activity.open.Load() == 1 {
		fn()
		return
	}
	f.activity.onEnded = fn
}

// BeginCall counts a call in the task's activity, and returns the activity. It returns nil if there is none, or no fiber.
func (f *Fiber) BeginCall() *Activity {
	if f == nil || f.activity == nil {
		return nil
	}
	f.activity.open.Add(1)
	return f.activity
}

// Adopt makes the task part of the activity that it has joined, if it is not yet. It does nothing to nil.
func (f *Fiber) Adopt(joined *Activity) {
	switch {
	case joined == nil || joined == f.activity:
	case f.activity == nil && joined.serial == nil:
		f.activity = joined
	default:
		joined.EndCall()
	}
}

// Activity returns the task's activity, or nil if there is none or no fiber.
func (f *Fiber) Activity() *Activity {
	if f == nil {
		return nil
	}
	return f.activity
}

// SerialActivity returns the activity of a Serial task. It returns nil for any other, or for no fiber.
func (f *Fiber) SerialActivity() *Activity {
	if f == nil || f.activity == nil || f.activity.serial == nil {
		return nil
	}
	return f.activity
}

// LeaveSerial lets other Serial tasks begin while this one waits.
func (f *Fiber) LeaveSerial() {
	if a := f.SerialActivity(); a != nil {
		f.activity = nil
		a.EndCall()
	}
}

// WaitsForCaller reports whether a task sent to the port could not begin until the calling task has ended.
func (p *Port) WaitsForCaller() bool {
	if p.traits&Serial == 0 {
		return false
	}
	a := Current().SerialActivity()
	return a != nil && a.serial.box == p.box
}
