package server

import "context"

// Under the test kit, a connection's goroutine must not run beside the task that wakes it, or no seed would replay.

// awaitTurn blocks that goroutine until the kit chooses it. ctx is that of one of its requests.
func (m *member) awaitTurn(ctx context.Context) {
	if m.socket.registry.rt.TestScheduler == nil {
		return
	}
	if c, ok := ctx.Value(connKey{}).(*trackedConn); ok {
		c.Conn.(interface{ AwaitTurn() }).AwaitTurn()
	}
}

// newWake returns a channel for an exchange. Under the kit, a stale signal in a used one would be a step more.
func (p *httpProtocol) newWake() chan struct{} {
	if p.member.socket.registry.rt.TestScheduler != nil {
		return make(chan struct{}, 1)
	}
	return p.wakes.Get().(chan struct{})
}
