package executor

// Drive runs the lane's slices until its driver has no more. It keeps the fibers that it is not using in spare.
func (l *Lane) Drive(spare *Fibers) {
	if l.flags.Load()&stepTaken != 0 {
		l.flags.And(^uint32(stepTaken))
	}
	for f := l.setHolder(spare.take()); ; {
		switch next, _ := f.resume(); next {
		case f: // its task is suspended and keeps it, or has ended it
			if f.exited {
				f.finishExit()
			}
			f = l.setHolder(spare.take())
		case nil:
			l.Idle()
			l.holder.Store(0)
			l.fiber = nil
			spare.put(f)
			return
		default:
			l.setHolder(next)
			spare.put(f)
			f = next
		}
	}
}

// DriveOneTask is Drive, but the slice that the driver gives it ends after its first task.
func (l *Lane) DriveOneTask(spare *Fibers) {
	l.sliceSize = 1
	l.Drive(spare)
	l.sliceSize = l.config.SliceSize
}

func (l *Lane) setHolder(f *Fiber) *Fiber {
	f.lane, l.fiber = l, f
	l.holder.Store(f.goroutine)
	return f
}

// runTasks goes from task to task, and from mailbox to mailbox. It returns a suspended fiber that is to go on,
// nil when Drive is to end, or f itself after a panic. A task that waits may go on on another lane, so the position
// is kept in f and its lane, and not in a variable.
func (f *Fiber) runTasks() (next *Fiber) {
	defer func() {
		if f.task.port != nil {
			next = f
			defer f.finish()
			f.fail(recover())
		}
	}()
	f.takeLabels()
	for t := &f.task; ; {
		l := f.lane
		box := l.current
		if box == nil || l.sliceLeft == 0 || !box.hasTaskOnHand() && !box.takeInboxIfAny() {
			if box = l.nextSlice(f); box == nil {
				return nil
			}
		}
		if l.flags.Load() != 0 && !l.checkFlags() {
			return nil
		}
		l.sliceLeft--
		box.pop(t)
		port := t.port
		if l.running.Load() != port.owner {
			l.running.Store(port.owner)
		}
		if port.traits&(resuming|Overlapping) != 0 || port.Held() {
			if woken := box.divert(t); woken != nil {
				return woken
			}
			continue
		}
		if port.traits&Serial != 0 && !port.owner.admit(f) {
			continue
		}
		f.owner, f.spent = port.owner, 0
		if box.rare == nil || box.rare.invoker == nil || port.traits&Direct != 0 {
			t.Run()
		} else {
			box.rare.invoker.InvokeUserMessage(t)
		}
		t.port = nil
		if f.waitContext != nil || f.finished != nil || f.activity != nil {
			f.finish()
		}
	}
}

// nextSlice returns a mailbox that has a task, or nil when the driver wants its goroutine back.
func (l *Lane) nextSlice(f *Fiber) *Mailbox {
	var unfinished *Mailbox
	if l.current != nil {
		unfinished = l.endSlice()
	}
	box := l.driver.Next(unfinished)
	if l.fiber != f { // the driver let another goroutine drive the lane while it blocked this one
		l.setHolder(f)
	}
	if box != nil {
		l.beginSlice(box)
		if !box.hasTaskOnHand() {
			box.takeInbox()
		}
	}
	return box
}

// checkFlags clears probed, and reports whether a task may begin.
func (l *Lane) checkFlags() bool {
	return l.flags.And(stepping|stepTaken)&stepping == 0 || l.flags.Or(stepTaken)&stepTaken == 0
}

// divert deals with a task that is not to run here and now. For a wake-up it returns the fiber.
func (m *Mailbox) divert(from *Task) *Fiber {
	var t Task
	t.take(from)
	switch {
	case t.port.traits&resuming != 0:
		return t.body.(*Fiber)
	case t.port.Held() && t.port.owner.serial != nil && !t.port.owner.serial.deferred.empty():
		t.port.owner.serial.deferred.push(t.port, t.body, t.meta) // earlier tasks are there, and have yet to be set aside
	case t.port.hold.Load() != 0:
		m.needRare().aside.push(t.port, t.body, t.meta)
	default:
		t.port.owner.fork(t)
	}
	return nil
}
