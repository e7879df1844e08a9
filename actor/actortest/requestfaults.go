package actortest

import (
	"cmp"
	"slices"
	"time"

	"github.com/vertigo/vertigo/internal/core"
)

// heldRequest is a request to an entity that is on its way.
type heldRequest struct {
	core.EntityRequest
	due time.Time
}

// follows reports whether the two are from one sender to one key, and so keep their order.
func (h heldRequest) follows(other core.EntityRequest) bool {
	return h.From == other.From && h.Kind == other.Kind && h.Key == other.Key
}

// HoldRequest applies MayDrop and MayDelay to a request to an entity.
func (b *boot) HoldRequest(r core.EntityRequest) bool {
	k := b.kit
	drops, delay := k.drawRequestFaults(r)
	switch {
	case drops:
		k.locked(func() {
			k.trace.add(event{who: "the network", what: "loses", address: r.Kind + "." + r.Method, body: r.Key})
		})
	case delay >= 0:
		b.inner.AfterFunc(delay, func() {
			k.releaseRequests(func(h heldRequest) bool { return h.follows(r) && !h.due.After(time.Now()) })
		})
	}
	return drops || delay >= 0
}

// drawRequestFaults returns a negative delay for none, and otherwise holds the request.
func (k *Kit) drawRequestFaults(r core.EntityRequest) (drops bool, delay time.Duration) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var f addressFaults
	for _, to := range []destination{{kind: r.Kind, name: r.Method}, {kind: r.Kind}} {
		set := k.faults.byAddress[to]
		if set == nil {
			continue
		}
		if !f.hasChance {
			f.dropChance, f.hasChance = set.dropChance, set.hasChance
		}
		f.maxDelay = cmp.Or(f.maxDelay, set.maxDelay)
	}
	if f.dropChance > 0 && k.faults.random.Float64() < f.dropChance {
		return true, -1
	}
	delay = -1
	if f.maxDelay > 0 && !k.faults.closing {
		delay = k.faults.drawDelay(f.maxDelay)
	}
	for _, earlier := range k.faults.held {
		if earlier.follows(r) {
			delay = max(delay, time.Until(earlier.due), 0)
		}
	}
	if delay >= 0 {
		k.faults.held = append(k.faults.held, heldRequest{r, time.Now().Add(delay)})
	}
	return false, delay
}

// releaseRequests lets the chosen requests arrive, oldest first.
func (k *Kit) releaseRequests(chosen func(heldRequest) bool) {
	var released []heldRequest
	k.locked(func() {
		k.faults.held = slices.DeleteFunc(k.faults.held, func(h heldRequest) bool {
			goes := chosen(h)
			if goes {
				released = append(released, h)
			}
			return goes
		})
	})
	for _, h := range released {
		h.Arrive()
	}
}
