package executor

// nextTurn is the one place that chooses which of a lane's contexts runs next: the one ready longest.
// It returns nil when the driver wants its goroutine back.
func (l *Lane) nextTurn() *Mailbox {
	if l.filled.Load() {
		l.drainInbox()
	}
	if box := l.current; box != nil {
		l.current, l.ran = nil, l.ran+uint64(l.config.Turn-l.turnLeft)
		if box.ready = !box.empty(); box.ready {
			l.pushReady(box)
		}
		if l.firstReady != nil && !l.driver.KeepRunning(false) {
			return nil
		}
	}
	for l.firstReady == nil {
		l.fiber.owner = nil // or a parked loop would keep an ended instance from being collected
		if !l.driver.KeepRunning(true) {
			return nil
		}
		l.drainInbox()
	}
	box := l.firstReady
	if l.firstReady = box.nextReady; l.firstReady == nil {
		l.lastReady = nil
	}
	box.nextReady = nil
	l.current, l.turnLeft = box, l.config.Turn
	return box
}

// drain runs tasks on f. It returns a suspended fiber whose turn has come, nil when Drive is to end, or f
// itself after a panic. A task may suspend f, so the position is kept in the lane and not in a variable.
func (l *Lane) drain(f *Fiber) (next *Fiber) {
	defer func() {
		if f.task.port != nil {
			next = f
			defer f.finish()
			f.fail(recover())
		}
	}()
	for {
		box := l.current
		if box == nil || l.turnLeft == 0 || box.empty() {
			if box = l.nextTurn(); box == nil {
				return nil
			}
		}
		if l.flags.Load() != 0 && !l.checkFlags() {
			return nil
		}
		l.turnLeft--
		t := &f.task
		switch {
		case !box.urgent.empty():
			t.take(box.urgent.pop(&l.chunks))
		case box.burst != nil:
			l.readBurst(box, t)
		default:
			t.take(box.queue.pop(&l.chunks))
			if b, ok := t.meta.(*burst); ok {
				box.burst, box.burstPort, b.begun = b, t.port, true
				l.readBurst(box, t)
			}
		}
		port := t.port
		if l.running.Load() != port.owner {
			l.running.Store(port.owner)
		}
		if port.traits&(resuming|Overlapping) != 0 || port.hold.Load() != 0 {
			if woken := box.divert(t); woken != nil {
				return woken
			}
			continue
		}
		f.owner = port.owner
		if box.invoker == nil || port.traits&Direct != 0 {
			f.task.Run()
		} else {
			box.invoker.InvokeUserMessage(&f.task)
		}
		f.finish()
	}
}

// checkFlags does what the flags ask before a task begins, and reports whether it may.
func (l *Lane) checkFlags() bool {
	bits := l.flags.And(stepping | stepTaken)
	if bits&urgentInbox != 0 {
		l.drainInbox()
	}
	return bits&stepping == 0 || l.flags.Or(stepTaken)&stepTaken == 0
}

// divert deals with a task that is not to run here and now. For a wake-up it returns the fiber.
func (m *Mailbox) divert(from *Task) *Fiber {
	var t Task
	t.take(from)
	switch {
	case t.port.traits&resuming != 0:
		return t.body.(*Fiber)
	case t.port.hold.Load() != 0:
		m.aside = append(m.aside, t)
	default:
		t.port.owner.fork(t)
	}
	return nil
}

// Drive runs the lane until its driver says to stop. If a task calls runtime.Goexit, so does Drive;
// the lane is then still awake and in order, and its driver must drive it again.
func (l *Lane) Drive(spare *Fibers) {
	defer func() {
		l.holder.Store(0)
		l.running.Store(nil)
		l.fiber = nil
	}()
	if l.flags.Load()&stepTaken != 0 {
		l.flags.And(^uint32(stepTaken))
	}
	f := l.setHolder(spare.take())
	for {
		next, _ := f.resume()
		switch next {
		case f: // its task is suspended and keeps it
			f = l.setHolder(spare.take())
		case nil:
			l.holder.Store(0)
			spare.put(f)
			return
		default:
			// In this order: f must not look like the holder once another lane can take it.
			l.setHolder(next)
			spare.put(f)
			f = next
		}
	}
}

func (l *Lane) setHolder(f *Fiber) *Fiber {
	f.lane, l.fiber = l, f
	l.holder.Store(f.goroutine)
	return f
}
