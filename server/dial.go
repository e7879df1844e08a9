package server

import (
	std "context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/vertigo/vertigo/context"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// Dial connects to addr and returns a connection that ctx owns. It stays open through the verticle's Stop,
// and is closed among its close hooks. In a task, Dial suspends only that task.
func Dial(ctx *context.Context, addr string, opts ...Option) (*Conn, error) {
	conn, err := dial((*core.Context)(ctx), addr, opts)
	if err != nil {
		return nil, fmt.Errorf("server: dialling %.200q: %w", addr, err)
	}
	return conn, nil
}

func dial(owner *core.Context, addr string, opts []Option) (*Conn, error) {
	set, err := settingsFor(owner, protocolDial, opts)
	if err != nil {
		return nil, err
	}
	at, err := endpointOf(addr, "")
	if err != nil {
		return nil, err
	}
	connect := new(net.Dialer).DialContext
	if set.tls != nil {
		connect = (&tls.Dialer{Config: set.tls}).DialContext
	}
	limit, cancel := std.WithTimeout(owner.Public(), set.HeaderTimeout)
	defer cancel()
	var stream net.Conn
	_ = offload(owner.Runtime(), func() { stream, err = connect(limit, at.network, at.address) }, cancel) // err says so too
	if err != nil {
		return nil, err
	}
	raw := stream
	if secured, ok := stream.(*tls.Conn); ok {
		raw = secured.NetConn()
	}
	owned := &dialled{dialler: diallerOf(owner)}
	owned.conn = &Conn{rt: owner.Runtime(), raw: raw, stream: stream, limits: set.limits, onClosed: func() { owner.Detach(&owned.link) }}
	owned.conn.start()
	if owned.dialler == nil || !owner.Attach(&owned.link, owned, core.Cancel) {
		owned.conn.fail(core.ErrClosed)
		return nil, core.ErrClosed
	}
	return owned.conn, nil
}

// dialled is a connection as its owner's resource.
type dialled struct {
	conn    *Conn
	dialler *dialler
	link    container.Link[core.Resource]
}

func (d *dialled) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase == core.Release {
		d.conn.endWithinGrace()
		d.dialler.closing = append(d.dialler.closing, d.conn)
	}
}

// dialler waits for an owner's dialled connections to close, so that they take one grace and not one each.
// It is attached before the first of them, and so released after the last.
type dialler struct {
	owner   *core.Context
	link    container.Link[core.Resource]
	closing []*Conn // the task that releases the owner's resources owns it
}

// diallerOf returns nil if the owner is cancelled.
func diallerOf(owner *core.Context) *dialler {
	r := registryService.Of(owner.Runtime())
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.diallers[owner] == nil {
		if d := (&dialler{owner: owner}); owner.Attach(&d.link, d, core.Cancel) {
			r.diallers[owner] = d
		}
	}
	return r.diallers[owner]
}

func (d *dialler) OnPhase(phase core.Phase, req *stopping.Request) {
	switch phase {
	case core.Cancel:
		r := registryService.Of(d.owner.Runtime())
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.diallers, d.owner)
	case core.Release:
		for _, conn := range d.closing {
			conn.fail(conn.open.Wait(req.Context))
		}
		d.closing = nil
	default:
	}
}
