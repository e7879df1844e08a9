package entity

// A request to a durable entity waits for the sends to that key which its sender had committed, unless they are stuck.
// It keeps its place in the queue meanwhile, and the calls of other senders pass it.
//
// The caller of each method below holds the shard's mutex.

// followMail has a call that is being accepted wait for the sends that have been stamped so far.
func (s *shard) followMail(c *call) {
	if c.op == opRequest && !s.kind.volatile && (!c.relayed || c.remote.sender != "") {
		c.mailUpTo = s.kind.client.Clock()
	}
}

// nextCall returns the first call that need not wait for mail, or nil.
func (s *shard) nextCall(e *entity) *call {
	if e.calls == int32(e.blocked) { // the deliveries call back for any that has passed
		return nil
	}
	if first := e.queue.First(); first.mailUpTo == 0 {
		return first
	}
	for c := range e.queue.All() {
		if !s.waitsForMail(c) {
			return c
		}
	}
	return nil
}

func (s *shard) waitsForMail(c *call) bool {
	switch {
	case c.waiter != nil && c.waiter.HasPassed(): // now, or its sender's next request could overtake it
		s.stopWaiting(c)
		c.hasWaited = true
		return false
	case c.waiter != nil:
		return true
	case c.mailUpTo == 0 || c.hasWaited || !s.deliveries.MayHaveMail(c.key):
		return false
	}
	s.pump = true
	c.waiter = s.deliveries.Await(c.key, c.sender(s.kind.client), c.mailUpTo, c.awaited(), func(err error) {
		s.stopWaiting(c)
		c.hasWaited = true
		if err != nil {
			s.refuse(c, err)
		}
		s.advance(c.entity)
	})
	if c.waiter != nil {
		c.entity.blocked++
	}
	return c.waiter != nil
}

func (s *shard) stopWaiting(c *call) {
	if c.waiter != nil {
		s.deliveries.Cancel(c.waiter)
		s.pump = true
		c.waiter = nil
		c.entity.blocked--
	}
}

// waitAnew follows a send whose turn has come to nothing, which the entity's requests may have taken as done.
func (s *shard) waitAnew(e *entity) {
	for c := range e.queue.All() {
		s.stopWaiting(c)
		c.hasWaited = false
	}
}
