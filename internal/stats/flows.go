package stats

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
)

const (
	flowSlots  = 1 << 13
	flowProbes = 16
	// exactBits is the size of a count that is exact. Past it, ever fewer sends write to the slot.
	exactBits = 10
)

// OtherNodes is the sender of what comes from the cluster.
const OtherNodes = "other nodes"

// Flow is the messages from the instances of one verticle to one address.
type Flow struct {
	From    string // empty outside deployments
	Address string
	Kind    string // of entity, if the address is one of its methods
}

// Flows counts messages only while it has a window. The zero value has none, and costs a sender one load.
type Flows struct{ window atomic.Pointer[FlowWindow] }

// Window returns where messages are to be counted, or nil if nobody is looking.
func (f *Flows) Window() *FlowWindow { return f.window.Load() }

// Turn opens a new window, and returns the last one or nil.
func (f *Flows) Turn() *FlowWindow { return f.window.Swap(new(FlowWindow)) }

// Stop ends the counting.
func (f *Flows) Stop() { f.window.Store(nil) }

// FlowWindow is a hash table of fixed size, so that counting takes no lock and allocates nothing.
type FlowWindow struct {
	slots    [flowSlots]flowSlot
	unlisted estimate // the messages of flows that found no slot
}

// flowSlot belongs to the sender that sets hash, until that sets ready. The flow then never changes.
type flowSlot struct {
	hash  atomic.Uint64
	count estimate
	ready atomic.Bool
	flow  Flow
}

var fromSeed, addressSeed, kindSeed = maphash.MakeSeed(), maphash.MakeSeed(), maphash.MakeSeed()

// Count counts one message. The arguments are the fields of its Flow.
func (w *FlowWindow) Count(from, address, kind string) {
	hash := maphash.String(fromSeed, from) ^ maphash.String(addressSeed, address)
	if kind != "" {
		hash ^= maphash.String(kindSeed, kind)
	}
	hash |= 1 << 63 // zero is a free slot
	for i := range uint64(flowProbes) {
		s := &w.slots[(hash+i)%flowSlots]
		if s.hash.Load() == 0 && s.hash.CompareAndSwap(0, hash) {
			s.flow = Flow{from, address, kind}
			s.ready.Store(true)
		}
		if s.hash.Load() == hash {
			s.count.add()
			return
		}
	}
	w.unlisted.add()
}

// All yields each flow and its count. The zero Flow stands for those that there was no room for.
func (w *FlowWindow) All() iter.Seq2[Flow, uint64] {
	return func(yield func(Flow, uint64) bool) {
		for i := range w.slots {
			if s := &w.slots[i]; s.ready.Load() && !yield(s.flow, s.count.Load()) {
				return
			}
		}
		if n := w.unlisted.Load(); n > 0 {
			yield(Flow{}, n)
		}
	}
}

// estimate is a counter that adds n one time in n, so that busy senders seldom contend for it. It is right to a few percent.
type estimate struct{ atomic.Uint64 }

func (e *estimate) add() {
	if step := uint64(1) << max(0, bits.Len64(e.Load())-exactBits); step == 1 || rand.Uint64()&(step-1) == 0 {
		e.Add(step)
	}
}
