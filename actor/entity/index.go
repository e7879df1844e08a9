package entity

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/vertigo/vertigo/internal/entity/change"
	"github.com/vertigo/vertigo/internal/entity/ledger"
	"github.com/vertigo/vertigo/internal/store/records"
)

// Index lists a kind's entities in groups, each in an order. It is a plain value, usable with any runtime. [NewIndex]
// makes one, the kind's hosts write it by [Index.Maintain], and [Index.List] reads it.
type Index[S any] struct {
	kind kindID
	name string
	by   func(S) (group string, order int64)
}

// NewIndex returns the durable kind's index with that name: text of 1 to 100 bytes, under which it is stored. by says
// which group has an entity, or "" for none, and its order there. It must depend on the state alone, change nothing,
// and be safe to call from any goroutine. A function that gives other results needs a new name.
//
// A bad name, a nil function or a volatile kind is reported by [Kind.Host] and [Index.List].
func NewIndex[S any](kind Kind[S], name string, by func(S) (group string, order int64)) Index[S] {
	return Index[S]{kind.id, name, by}
}

func (x Index[S]) check() error {
	if err := cmp.Or(checkName("an index", x.name), checkName("a kind", x.kind.name)); err != nil {
		return err
	}
	switch {
	case x.kind.volatile:
		return errVolatile
	case x.by == nil:
		return fmt.Errorf("the function of the index %q is nil", x.name)
	}
	return nil
}

func (x Index[S]) placeOf(state S) records.Place {
	group, order := x.by(state)
	if group == "" {
		return records.Place{}
	}
	return records.Place{Group: group, Order: order}
}

// Maintain returns the option by which a host writes the index, in the commit of each turn. A new one is filled from
// the entities that exist, in the background, and so is one whose host has another version of the [Schema]. If a host
// that lacks it changes a state, the next that has it fills it again for that 128th of the keys.
//
// A host may have 32 indexes. The first raises the store's format, so release 3dac072 no longer opens that.
func (x Index[S]) Maintain() Option {
	return func(s *settings) error {
		if err := x.check(); err != nil {
			return err
		}
		_, sameState := s.state.(*stateOf[S])
		id := records.IndexID(x.name)
		switch {
		case x.kind != s.id || !sameState:
			return fmt.Errorf("the index %q is another kind's", x.name)
		case s.findIndex(id) >= 0:
			return fmt.Errorf("the index %q is given twice", x.name)
		case len(s.indexes) == maxProjections:
			return fmt.Errorf("a host may have %d indexes", maxProjections)
		}
		place := func(state any) records.Place { return x.placeOf(*state.(*S)) }
		s.indexes = append(s.indexes, hostedIndex{id: id, name: x.name, place: place})
		return nil
	}
}

// hostedIndex is an Index where code is not generic.
type hostedIndex struct {
	id, name string
	place    func(state any) records.Place
}

// findIndex returns the place among the host's of the index with that ID, or -1.
func (s *settings) findIndex(id string) int {
	return slices.IndexFunc(s.indexes, func(x hostedIndex) bool { return x.id == id })
}

// indexFor is findIndex for one of a ledger's. An upgrade may move any entity, so one that was filled under another
// version of the Schema is as good as another index.
func (s *settings) indexFor(p *ledger.Projection) int {
	if p.Schema != s.state.schema() {
		return -1
	}
	return s.findIndex(p.ID)
}

// placeStored is place for a state that is stored already. One for which that panics is in no index, and must not keep
// the entity's turns from changing it.
func (x hostedIndex) placeStored(state any) (_ records.Place, err error) {
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("the index's function has panicked: %v", panicked)
		}
	}()
	return x.place(state), nil
}

// places is where each of a host's indexes has an entity, in their order. The entity's turn owns it.
type places struct {
	// last is for the state that the turn began with, and is nil until a turn has changed that. next is for the new one.
	last, next []records.Place
	// isLost says that the last state cannot be read, so that its entries can be removed only with the shard's.
	isLost bool
}

// find is called by a turn that has changed the state to next, which is nil if it has deleted that.
func (p *places) find(h *host, last, next *encodedState) error {
	if p.last == nil {
		found, err := h.placesOfStored(last)
		if err != nil {
			return err
		}
		p.last = found
		p.next = make([]records.Place, len(found))
	}
	p.isLost = false
	clear(p.next)
	for i := 0; next != nil && i < len(p.next); i++ {
		p.next[i] = h.indexes[i].place(next.spare) // which has been read back, as List's state will be
	}
	return nil
}

// moveIn reports false if the host lacks the index, or cannot tell where that had the entity.
func (p *places) moveIn(index *ledger.Projection, h *host) (_ change.Move, isKnown bool) {
	at := h.indexFor(index)
	if at < 0 || p.isLost {
		return change.Move{}, false
	}
	return change.Move{Index: index.ID, From: p.last[at], To: p.next[at], MayLack: index.Stage == ledger.Filling || index.Skipping}, true
}

// advance follows the submission of the turn's commit.
func (p *places) advance() { p.last, p.next = p.next, p.last }

func (h *host) placesOfStored(stored *encodedState) ([]records.Place, error) {
	found := make([]records.Place, len(h.indexes))
	if stored.record == nil {
		return found, nil
	}
	state, err := h.state.decode(stored)
	for i := 0; err == nil && i < len(found); i++ {
		found[i], _ = h.indexes[i].placeStored(state) // the filling of the index has logged it
	}
	return found, err
}
