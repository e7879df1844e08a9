package entity

import (
	std "context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/entity/repair"
	"github.com/vertigo/vertigo/internal/packet"
	"github.com/vertigo/vertigo/internal/store/shapes"
)

// The body of a call of replaceMethod is the version, and then the JSON.
const versionSize = 8

func init() {
	packet.KeepIdentity(repair.ErrStale, repair.ErrMisfit)
	repair.Replace = replaceState
	repair.StateJSON = showState
	repair.Owner = ownerOf
	repair.Resolve = func(ctx std.Context, kind, key, method, item string, drop bool) error {
		d := Delivery{Key: key, Method: method, kind: kindID{name: kind}, item: item}
		if drop {
			return d.Drop(ctx)
		}
		return d.Retry(ctx)
	}
}

func replaceState(ctx std.Context, kind, key string, stateJSON []byte, version uint64) error {
	to := newTarget(kindID{name: kind}, replaceMethod)
	if err := checkSize("state", stateJSON, nil); err != nil {
		return to.fail(false, err)
	}
	return requestBuiltin(ctx, to, key, append(binary.BigEndian.AppendUint64(nil, version), stateJSON...))
}

func showState(ctx std.Context, kind, key string) ([]byte, error) {
	reply, err := beginRead(ctx, readTarget(kindID{name: kind}, showMethod), key, nil).finish(ctx)
	return reply.GetData(), err
}

func ownerOf(ctx std.Context, kind, key string) (string, error) {
	c := new(call)
	if err := c.open(ctx, newTarget(kindID{name: kind}, showMethod), key, nil); err != nil || c.from.Runtime().Cluster == nil {
		return "", err
	}
	k, err := kindFor(c)
	if err == nil {
		err = k.placement.Sync(ctx)
	}
	if err != nil {
		return "", err
	}
	s := k.shardOf(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.route.owner.Node, nil
}

// replace is the turn of replaceMethod.
func (d *durableState) replace(ctx std.Context, t *turn) error {
	body := t.call.body.data
	if len(body) < versionSize {
		return fmt.Errorf("%w: the call has no version", ErrInvalid)
	}
	if err := t.sync(ctx); err != nil {
		return err
	}
	record, err := t.host.kind.client.Get(ctx, t.call.location().Entity())
	if err != nil {
		return err
	}
	if !record.Found {
		record.Version = 0
	}
	if record.Version != binary.BigEndian.Uint64(body) {
		return repair.ErrStale
	}
	next, err := t.host.state.fromJSON(body[versionSize:])
	switch {
	case errors.Is(err, shapes.ErrUnread) || errors.Is(err, eventbus.ErrTooLarge):
		return err
	case err != nil:
		return fmt.Errorf("%w: %v", repair.ErrMisfit, err) //nolint:errorlint // its ErrSchema would speak of what is stored
	}
	t.next = next
	return d.overwrite(ctx, t, next)
}
