package change

import (
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Projected is what a new state means for indexes and feeds.
type Projected struct {
	Moves []Move
	// Feeds are the IDs of those that get State, which is nil after a deletion, under Version.
	Feeds   []string
	Version uint64
	State   *storev1.State
}

// Move is an entity's change of place in an index.
type Move struct {
	Index    string
	From, To records.Place
	// MayLack says that the index may not have the entity at From yet.
	MayLack bool
}

// Project appends the last steps of a turn's writes to those of Apply. They are apart because they depend on the
// shard's ledger, and so are taken as the commit gets its place among the shard's.
func Project(at records.Location, writes []storage.Write, x *Projected) []storage.Write {
	b := builder{at: at, Result: Result{Writes: writes}}
	for _, move := range x.Moves {
		b.moveEntry(move)
	}
	b.addChanges(x)
	return b.Writes
}

func (b *builder) moveEntry(m Move) {
	if m.From != m.To && m.From.Group != "" {
		b.remove(b.at.IndexEntry(m.Index, m.From))
	}
	if (m.From != m.To || m.MayLack) && m.To.Group != "" {
		b.Writes = append(b.Writes, storage.Put(b.at.IndexEntry(m.Index, m.To), nil))
	}
}

func (b *builder) addChanges(x *Projected) {
	if len(x.Feeds) == 0 {
		return
	}
	record := records.Encode(&storev1.Change{Key: []byte(b.at.Key), State: x.State})
	for _, feed := range x.Feeds {
		b.Writes = append(b.Writes, storage.Put(b.at.Shard.Change(feed, x.Version), record))
	}
}
