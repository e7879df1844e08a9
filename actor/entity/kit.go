package entity

import (
	std "context"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/named"
	"github.com/vertigo/vertigo/internal/reply"
)

// Where the test kit sees or steers entities.

func init() {
	named.Of = func(value any) (named.Target, bool) {
		v, ok := value.(interface{ named() named.Target })
		if !ok {
			return named.Target{}, false
		}
		return v.named(), true
	}
}

func (k Kind[S]) named() named.Target {
	return named.Target{Kind: k.id.name, Volatile: k.id.volatile, Err: checkName("a kind", k.id.name)}
}

func (m Method[S, Q, R]) named() named.Target {
	to := m.target()
	return named.Target{Kind: to.kind.name, Method: to.method, Volatile: to.kind.volatile, Err: to.err}
}

// submit gives the call to its shard, unless the test kit loses or delays it.
func (c *call) submit() error {
	kit := c.from.Runtime().TestScheduler
	if kit != nil && c.op == opRequest {
		request := core.EntityRequest{From: c.from, Kind: c.to.kind.name, Method: c.to.method, Key: c.key, Arrive: c.arriveLate}
		if kit.HoldRequest(request) {
			return nil
		}
	}
	return c.shard.submit(c)
}

func (c *call) arriveLate() {
	if c.race.Has(reply.Ended) {
		return
	}
	if err := c.shard.submit(c); err != nil {
		c.end(value{}, c.to.fail(false, err))
	}
}

// askKit returns the test kit's reason, if there is one, why h may not serve its kind.
func (h *host) askKit() error {
	kit := h.ctx.Runtime().TestScheduler
	if kit == nil {
		return nil
	}
	return kit.AdmitHost(h.ctx, h.id.name)
}

// noteListed tells the test kit that the test knows of a delivery.
func (d Delivery) noteListed(ctx std.Context) {
	from, err := core.From(ctx)
	if err == nil && d.Parked {
		from.Runtime().NoteListed(core.Parked{Kind: d.kind.name, Key: d.Key, Item: d.item})
	}
}
