package entity

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/entity/delivery"
	"github.com/vertigo/vertigo/internal/entity/room"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A handler can end the process, as by overflowing its stack, and then nothing records its failure. So what a process
// that died has left undone is suspect. A mark is committed before its turn, and removed with the turn's outcome. One
// that is found later counts a death. Suspects with none run together and the others apart, so that only the culprit
// is left with maxDeaths. It is parked. Without a crash, nothing is marked.
const (
	maxDeaths = 3
	// suspectsAtOnce is how many run together.
	suspectsAtOnce = 256
	// suspectWait is how long the others wait for a slow turn, unless that is its last try.
	suspectWait = 50 * time.Millisecond
)

var errFatal = fmt.Errorf("the process has died %d times while the handler ran", maxDeaths)

// permit is a suspect's share of the runtime's gate, until its turn has settled or has taken too long.
type permit struct {
	gate   *room.Gate
	amount atomic.Int64
	timer  timer.Entry
}

func (p *permit) OnTimer(error) { p.gate.Give(p.amount.Swap(0)) }

func (p *permit) release(timers *timer.Queue) {
	if p != nil {
		timers.Clear(&p.timer)
		p.OnTimer(nil)
	}
}

// screen precedes the handler of a delivery that was sent, or fell due, at that time.
func (t *turn) screen(at uint64) error {
	c, k := t.call, t.host.kind
	ctx := t.host.ctx.Public()
	if err := k.client.NoteRunning(ctx); err != nil {
		return fmt.Errorf("%w: %w", errSkipped, err)
	}
	if crashed := c.shard.crashed.Load(); crashed == 0 || at > crashed || c.stored.marked {
		return nil
	}
	err := t.mark()
	t.began = k.rt.Now()                                   // the wait is not the handler's
	if err != nil && err != errFatal && err != errPutOff { //nolint:errorlint // they are not wrapped
		return fmt.Errorf("%w: %w", errSkipped, err)
	}
	return err
}

// mark also marks some of the sends that follow, so that a long inbox does not take a commit for each.
func (t *turn) mark() error {
	c, k := t.call, t.host.kind
	ctx, at := t.host.ctx.Public(), c.location()
	following := c.shard.followingSuspects(c.stored.item)
	keys := []storage.Key{at.Mark(c.stored.id)}
	for _, send := range following {
		keys = append(keys, at.Mark(send.ID))
	}
	found, err := k.client.GetEach(ctx, keys...)
	if err != nil {
		return err
	}
	crashed := c.shard.crashed.Load()
	deaths := deathsIn(found[0], crashed)
	if deaths >= maxDeaths {
		c.stored.marked = true
		if c.op == opRemind && t.host.residents != nil {
			c.stored.fatal = true
			return nil
		}
		return errFatal
	}
	writes := []storage.Write{records.PutMark(keys[0], &storev1.Mark{Deaths: deaths, Crashed: crashed})}
	var marked []*delivery.Item
	for i := 0; deaths == 0 && i < len(following) && !found[i+1].Found; i++ {
		writes = append(writes, records.PutMark(keys[i+1], &storev1.Mark{Crashed: crashed}))
		marked = append(marked, following[i])
	}
	if err := t.commitMarks(writes, deaths); err != nil {
		return err
	}
	c.stored.marked = true
	c.shard.updateDeliveries(func() {
		for _, send := range marked {
			send.Marked = true
		}
	})
	return nil
}

// commitMarks first waits until a suspect with so many deaths may run.
func (t *turn) commitMarks(writes []storage.Write, deaths uint32) error {
	k, ctx := t.host.kind, t.host.ctx.Public()
	amount, wait := int64(suspectsAtOnce), suspectWait
	switch deaths {
	case 0:
		amount = int64(len(writes))
	case maxDeaths - 1:
		wait = t.host.turnLimit
	}
	p := &permit{gate: &k.registry.suspects}
	if err := t.awaitBriefly(p.gate, amount); err != nil {
		return err
	}
	p.amount.Store(amount)
	t.call.stored.permit = p
	err := k.client.Commit(ctx, writes...)
	k.timers.Set(&p.timer, k.rt.Now().Add(wait), p)
	return err
}

// deathsIn returns how many a delivery has seen, by its mark. One made since the last crash is of a try that was put off.
func deathsIn(record storage.Record, crashed uint64) uint32 {
	mark, err := records.DecodeMark(record.Value)
	switch {
	case !record.Found || err != nil:
		return 0
	case mark.GetCrashed() == crashed:
		return mark.GetDeaths()
	}
	return mark.GetDeaths() + 1
}

// followingSuspects takes the mutex.
func (s *shard) followingSuspects(item *delivery.Item) (suspects []*delivery.Item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, send := range s.deliveries.Upcoming(item, suspectsAtOnce) {
		if !send.Marked && records.TimeOf(send.ID) <= s.crashed.Load() {
			suspects = append(suspects, send)
		}
	}
	return suspects
}
