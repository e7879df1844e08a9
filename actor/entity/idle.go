package entity

import (
	"math"

	"github.com/vertigo/vertigo/internal/timer"
)

// evictionsAtOnce keeps a host's other timers from waiting behind a great many.
const evictionsAtOnce = 1024

// markIdle lists an entity as idle. The caller holds its shard's mutex, as does that of unmarkIdle.
func (h *host) markIdle(e *entity) {
	h.mu.Lock()
	defer h.mu.Unlock()
	e.idle = true
	h.idle.Push(&e.link, e)
	if !h.idleArmed {
		h.idleArmed = h.timers.Set(&h.idleTimer, e.idleSince.Add(h.idleAfter), (*idleTimer)(h))
	}
}

// pin is markIdle for an entity that must stay in memory.
func (h *host) pin(e *entity) {
	if !e.pinned {
		e.pinned = true
		h.pinned.Add(1)
	}
}

// unmarkIdle undoes markIdle or pin.
func (h *host) unmarkIdle(e *entity) {
	if e.pinned {
		e.pinned = false
		h.pinned.Add(-1)
	}
	if e.idle {
		h.mu.Lock()
		defer h.mu.Unlock()
		e.idle = false
		h.idle.Remove(&e.link)
	}
}

func (h *host) longestIdle() *entity {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.idle.First()
}

// evict removes the entity that has been idle the longest, if that is since idleBy or before. It reports false if
// there was none. The caller holds no lock.
func (h *host) evict(idleBy timer.Instant) bool {
	e := h.longestIdle()
	if e == nil {
		return false
	}
	s := e.shard
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if h.longestIdle() != e { // it has had a call meanwhile
		return true
	}
	if e.idleSince > idleBy {
		return false
	}
	s.remove(e)
	return true
}

// isCrowded reports whether the host is over its MaxActive or its MaxBytes.
func (h *host) isCrowded() bool {
	bytes := h.stateBytes.Load() + h.bytes.Load()
	if k := h.kind; !k.volatile {
		bytes += k.deliveries.Bytes() / max(k.members.Load(), 1)
	}
	return h.active.Load() > int64(h.maxActive) || bytes > h.maxBytes
}

// trim evicts idle entities while the host is crowded.
func (h *host) trim() {
	for h.isCrowded() && h.evict(math.MaxInt64) {
	}
}

// idleTimer is a host as the handler of its timer, which is set for the entity that was the longest idle then.
type idleTimer host

func (t *idleTimer) OnTimer(closed error) {
	if closed != nil {
		return
	}
	h := (*host)(t)
	now := h.kind.rt.Now()
	for n := 0; n < evictionsAtOnce && h.evict(now.Add(-h.idleAfter)); n++ {
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	e := h.idle.First()
	h.idleArmed = e != nil && h.timers.Set(&h.idleTimer, max(e.idleSince.Add(h.idleAfter), now+1), t)
}
