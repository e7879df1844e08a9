package entity

import (
	std "context"
	"sync"
	"sync/atomic"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// watchGroups has a runtime's watchers of one key that have the same state wait on one read. So a change costs the
// owner and the link the same however many they are.
//
// One of them leads, which means that it makes the read. A state can come twice, so a reply serves only those that had
// theirs before that read began: a later one takes the lead, and cancels the read. Whoever leaves a group that has no
// leader wakes another member, so none is left waiting.
type watchGroups struct {
	clock atomic.Uint64 // orders the beginnings of reads and their replies

	mu     sync.Mutex
	byName map[watchName]*watchGroup
}

type watchName struct{ kind, key, seen string }

// watchGroup is guarded by the mutex of its watchGroups.
type watchGroup struct {
	name    watchName
	members int
	began   uint64         // when its leader's read did, or zero if it has none
	cancel  std.CancelFunc // ends that
	waiting executor.WaitList[struct{}]

	result seenState // whose reply is nil until the group has ended
}

// seenState is a reply, and a time after it came.
type seenState struct {
	reply *wirev1.StateReply
	at    uint64
}

func (gs *watchGroups) note(reply *wirev1.StateReply) seenState {
	return seenState{reply, gs.clock.Add(1)}
}

// await returns what the group's read gives, or if the caller leads it, what read returns. With no reply and no
// error, the caller asks again. since is when it got the state that it has.
func (gs *watchGroups) await(ctx std.Context, name watchName, since uint64, read func(std.Context) (*wirev1.StateReply, error)) (seenState, error) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	g := gs.join(name)
	defer gs.leave(g)
	for g.result.reply == nil && g.began > since {
		if err := g.waiting.Wait(ctx, &gs.mu, struct{}{}); err != nil {
			return seenState{}, err
		}
	}
	if g.result.reply != nil {
		return g.result, nil
	}
	return gs.lead(ctx, g, read)
}

// The caller of each method below holds mu.

func (gs *watchGroups) join(name watchName) *watchGroup {
	if gs.byName == nil {
		gs.byName = map[watchName]*watchGroup{}
	}
	if gs.byName[name] == nil {
		gs.byName[name] = &watchGroup{name: name}
	}
	gs.byName[name].members++
	return gs.byName[name]
}

func (gs *watchGroups) leave(g *watchGroup) {
	g.members--
	if g.members == 0 {
		gs.remove(g)
	} else if g.began == 0 {
		woken := 0
		g.waiting.WakeWhile(func(struct{}) bool {
			woken++
			return woken == 1
		})
	}
}

func (gs *watchGroups) remove(g *watchGroup) {
	if gs.byName[g.name] == g {
		delete(gs.byName, g.name)
	}
	if len(gs.byName) == 0 { // a map never shrinks by itself
		gs.byName = nil
	}
}

// lead unlocks mu while it reads.
func (gs *watchGroups) lead(ctx std.Context, g *watchGroup, read func(std.Context) (*wirev1.StateReply, error)) (seenState, error) {
	if g.began != 0 {
		g.cancel()
	}
	began := gs.clock.Add(1)
	leading, cancel := std.WithCancel(ctx)
	defer cancel()
	g.began, g.cancel = began, cancel
	reply, err := gs.readUnlocked(leading, read)
	result := gs.note(reply)
	if g.began != began {
		return result, nil // any error is for the new leader to meet
	}
	g.began = 0
	if reply != nil && err == nil {
		g.result = result
		gs.remove(g)
		g.waiting.WakeAll()
	}
	return result, err
}

func (gs *watchGroups) readUnlocked(ctx std.Context, read func(std.Context) (*wirev1.StateReply, error)) (*wirev1.StateReply, error) {
	gs.mu.Unlock()
	defer gs.mu.Lock()
	return read(ctx)
}
