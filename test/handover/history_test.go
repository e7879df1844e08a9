package handover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// settling is how long the nodes get, once the last call has ended, to deliver what is stored and to even out.
const settling = 10 * time.Second

// history is every turn that began, committed or not, and every call. A turn names the one whose state it was given,
// so a key's final state leads back through exactly the turns that took effect.
type history struct {
	t        *testing.T
	graceful bool

	mu      sync.Mutex
	turns   []turn // by number, from 1
	ended   []outcome
	replied map[string]int // each key's latest turn that a caller has seen
	owners  *records.Owners
}

type turn struct {
	key    string
	order  order
	parent int
	at     time.Time
}

// outcome is a call's. A view has no order, and a send no reply.
type outcome struct {
	key         string
	order       order
	seen, reply int // seen is the key's latest reply as the call began
	err         error
}

func newHistory(t *testing.T, graceful bool) *history {
	return &history{t: t, graceful: graceful, turns: make([]turn, 1), replied: map[string]int{}, owners: new(records.Owners)}
}

func (h *history) addTurn(t turn) int {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.turns = append(h.turns, t)
	return len(h.turns) - 1
}

// begin returns the function that records the end of a call.
func (h *history) begin(from *node, key string, o order) func(reply int, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	began, seen := time.Now(), h.replied[key]
	return func(reply int, err error) {
		what := fmt.Sprintf("the call %q from %s to key %s", o.Name, from.name, key)
		if !errors.Is(err, context.Canceled) || from.runs() { // a close cancels its own node's sends
			h.mayFail(what, err)
		}
		if took := time.Since(began); h.graceful && took > longestCall {
			h.t.Errorf("with no fault, %s at %v took %v", what, began, took)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		h.ended = append(h.ended, outcome{key, o, seen, reply, err})
		h.replied[key] = max(h.replied[key], reply)
	}
}

// mayFail allows an error only in a script that has faults.
func (h *history) mayFail(what string, err error) {
	if err != nil && h.graceful {
		h.t.Errorf("with no fault, %s failed at %v: %v", what, time.Now(), err)
	}
}

// checkCommit follows the record of owners, and checks that only a shard's owner writes its entities.
func (h *history) checkCommit(writes []storage.Write) {
	for _, w := range writes {
		if w.Key == records.KindKey(chains.Name(), false) {
			h.owners = testutil.Must(records.DecodeOwners(w.Value))
		} else if owner := h.owners.Shards[w.Key.Shard].Owner; w.Key.Table == storage.Entities && owner.Lease != writes[0].Key.ID {
			h.t.Errorf("at %v lease %s committed for key %s, whose owner is %v", time.Now(), writes[0].Key.ID, w.Key.ID, owner)
		}
	}
}

// checkEnd checks all that must hold once the faults and the calls are over.
func (h *history) checkEnd(ctx context.Context) {
	time.Sleep(settling)
	h.checkShares(ctx)
	for d, err := range chains.Stuck(ctx) {
		h.t.Errorf("a delivery is stuck: %+v, %v", d, err)
	}
	final := make([]int, keyCount)
	for key := range final {
		var err error
		final[key], err = last.Request(ctx, strconv.Itoa(key), struct{}{})
		testutil.OK(h.t, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	effects := h.effects(final)
	h.checkCalls(effects)
	h.checkDeliveries(effects)
}

// checkShares asks one key of each shard for its node.
func (h *history) checkShares(ctx context.Context) {
	asked := map[uint16]*future.Future[string]{}
	for i := 0; len(asked) < records.ShardCount; i++ {
		if key := strconv.Itoa(i); asked[records.ShardOf(key)] == nil {
			asked[records.ShardOf(key)] = whose.RequestAsync(ctx, key, struct{}{}, eventbus.Timeout(longestCall))
		}
	}
	shares := map[string]int{}
	for _, reply := range asked {
		node, err := reply.Await(ctx)
		testutil.OK(h.t, err)
		shares[node]++
	}
	if counts := slices.Sorted(maps.Values(shares)); len(counts) != nodeCount || counts[nodeCount-1]-counts[0] > 1 {
		h.t.Errorf("the shards are not even: %v", shares)
	}
}

// effects returns the turn in which each order took effect, and checks that none did twice or out of its sender's order.
func (h *history) effects(final []int) map[string]int {
	effects := map[string]int{}
	for _, number := range final {
		later := map[string]order{}
		for ; number != 0; number = h.turns[number].parent {
			o := h.turns[number].order
			if effects[o.Name] != 0 {
				h.t.Errorf("%s took effect twice, at %v and %v", o.Name, h.turns[number].at, h.turns[effects[o.Name]].at)
			}
			effects[o.Name] = number
			if next, ok := later[o.Sender]; ok && o.Sender != "" && next.Rank < o.Rank {
				h.t.Errorf("%s overtook %s at %v", o.Name, next.Name, h.turns[number].at)
			}
			later[o.Sender] = o
		}
	}
	return effects
}

func (h *history) checkCalls(effects map[string]int) {
	possible := map[string]bool{} // the orders of which some call may have taken effect
	for _, c := range h.ended {
		failure, _ := errors.AsType[*eventbus.Error](c.err)
		refused := failure != nil && !failure.Delivered || errors.Is(c.err, entity.ErrNotCommitted)
		possible[c.order.Name] = possible[c.order.Name] || !refused
		switch effect := effects[c.order.Name]; {
		case c.err != nil:
		case c.order.Name == "":
			if c.reply < c.seen || effects[h.turns[c.reply].order.Name] != c.reply {
				h.t.Errorf("a view of key %s saw turn %d, which is lost or older than turn %d", c.key, c.reply, c.seen)
			}
		case effect == 0:
			h.t.Errorf("%s to key %s was acknowledged, and is lost", c.order.Name, c.key)
		case c.reply != 0 && c.reply != effect:
			h.t.Errorf("%s took effect in turn %d, and got the reply of turn %d", c.order.Name, effect, c.reply)
		}
	}
	for _, c := range h.ended {
		if !possible[c.order.Name] && effects[c.order.Name] != 0 {
			h.t.Errorf("%s took effect, though its error denies that: %v", c.order.Name, c.err)
		}
	}
}

// checkDeliveries checks that a turn's send or reminder took effect if and only if the turn did.
func (h *history) checkDeliveries(effects map[string]int) {
	var slowest time.Duration
	for number, t := range h.turns {
		name := sendOf(number)
		if t.order.Remind > 0 {
			name = reminderOf(number)
		} else if t.order.SendTo == "" {
			continue
		}
		committed, delivered := effects[t.order.Name] == number, effects[name] != 0
		wait := h.turns[effects[name]].at.Sub(t.at.Add(t.order.Remind))
		if committed != delivered {
			h.t.Errorf("%s, on key %s at %v: committed is %v, and delivered is %v", name, t.key, t.at, committed, delivered)
		} else if delivered && wait < 0 {
			h.t.Errorf("%s came %v early", name, -wait)
		}
		slowest = max(slowest, wait)
	}
	if h.graceful && slowest > longestCall {
		h.t.Errorf("a delivery took %v, though nothing failed", slowest)
	}
	h.t.Logf("%d calls, %d turns, %d effects; the slowest delivery took %v", len(h.ended), len(h.turns)-1, len(effects), slowest)
}
