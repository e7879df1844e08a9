// Package ledger is one shard's account of its indexes and feeds, which together are called projections. It has no
// lock, clock or store: the shard's mutex guards it, and orders the commits that it speaks of.
//
//	absent → Filling → Whole
//	         Filling or Whole → Stale → absent
//
// Turns write a projection that is filling or whole. A host that cannot, because it lacks the index, makes it stale.
// Its records are then removed, after which a host that has it begins again.
//
// A ledger that has changed is part of each commit that depends on it, until one of those has succeeded. Progress is
// noted only once it is durable. So the store never has a state that its ledger does not account for.
//
// A projection is filled in batches, beside the turns. A batch reads some states after the shard's earlier commits have
// ended, and writes their records unless a turn has written them since, which Written knows. If it has had to forget,
// Resets differs and the batch does not count.
package ledger

import (
	"slices"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

// maxWritten is how many keys a projection remembers while it is filled.
const maxWritten = 4096

// The stages of a projection.
const (
	Filling = storev1.Projection_STAGE_FILLING
	Whole   = storev1.Projection_STAGE_WHOLE
	Stale   = storev1.Projection_STAGE_STALE
)

// Ledger is a shard's, for as long as this node has that. The zero value has no projection.
type Ledger struct {
	all              []*Projection
	revision, stored uint64
	wasDamaged       bool
}

// Projection is an index or a feed. Only this package changes its fields, of which storev1.Projection describes most.
type Projection struct {
	ID       string
	IsFeed   bool
	Stage    storev1.Projection_Stage
	Began    uint64
	After    string
	Skipping bool
	Schema   int64
	// Resets counts the times that it has forgotten which keys turns have written.
	Resets int

	written map[string]struct{}
}

// Decode reads what Encode has written.
func Decode(data []byte) (*Ledger, error) {
	stored, err := records.DecodeLedger(data)
	if err != nil {
		return nil, err
	}
	l := new(Ledger)
	for _, p := range stored.GetProjections() {
		l.all = append(l.all, &Projection{
			ID: string(p.GetId()), IsFeed: p.GetFeed(), Stage: p.GetStage(), Began: p.GetBegan(), After: string(p.GetAfter()),
			Skipping: p.GetSkipping(), Schema: p.GetSchema(),
		})
	}
	return l, nil
}

// Damaged returns an empty ledger, in place of one that cannot be decoded.
func Damaged() *Ledger { return &Ledger{wasDamaged: true, revision: 1} }

// WasDamaged reports whether the shard may have records of projections that the ledger lacks.
func (l *Ledger) WasDamaged() bool { return l.wasDamaged }

// Encode returns the record, and the revision to give to NoteStored.
func (l *Ledger) Encode() (record []byte, revision uint64) {
	stored := new(storev1.Ledger)
	for _, p := range l.all {
		stored.Projections = append(stored.Projections, &storev1.Projection{
			Id: []byte(p.ID), Feed: p.IsFeed, Stage: p.Stage, Began: p.Began, After: []byte(p.After),
			Skipping: p.Skipping, Schema: p.Schema,
		})
	}
	return records.Encode(stored), l.revision
}

// IsStored reports whether the store has the ledger as it is now.
func (l *Ledger) IsStored() bool { return l.stored == l.revision }

// NoteStored follows the commit of a revision.
func (l *Ledger) NoteStored(revision uint64) { l.stored = max(l.stored, revision) }

// All returns the projections. The slice stays as it is when the ledger changes.
func (l *Ledger) All() []*Projection { return l.all }

// Find returns the projection with that ID, or nil.
func (l *Ledger) Find(id string) *Projection {
	for _, p := range l.all {
		if p.ID == id {
			return p
		}
	}
	return nil
}

// BeginIndex has an index filled from the start. It takes the place of any that has its ID.
func (l *Ledger) BeginIndex(id string, began uint64, schema int64) {
	l.begin(&Projection{ID: id, Began: began, Schema: schema})
}

// BeginFeed is BeginIndex for a feed.
func (l *Ledger) BeginFeed(id string, since uint64) {
	l.begin(&Projection{ID: id, IsFeed: true, Began: since})
}

func (l *Ledger) begin(p *Projection) {
	l.Remove(p.ID)
	p.Stage = Filling
	l.all = append(l.all, p)
}

// Remove is for a projection that has no records left.
func (l *Ledger) Remove(id string) {
	l.all = slices.DeleteFunc(slices.Clone(l.all), func(p *Projection) bool { return p.ID == id })
	l.revision++
}

// MakeStale is for one that turns will no longer write.
func (l *Ledger) MakeStale(p *Projection) {
	p.Stage = Stale
	p.Reset()
	l.revision++
}

// Batch is how far some committed writes have filled a projection.
type Batch struct {
	// Resets is what the projection's was before the states were read.
	Resets int
	// Last is the last key that was read, and IsLast says that none comes after it.
	Last   string
	IsLast bool
	// Skipped says that an entity was left out.
	Skipped bool
}

// Counts reports whether a batch that began with so many resets may still write, or count as written.
func (l *Ledger) Counts(p *Projection, resets int) bool {
	return l.Find(p.ID) == p && p.Resets == resets
}

// Advance notes a batch that has been committed, if it counts.
func (l *Ledger) Advance(p *Projection, b Batch) {
	if !l.Counts(p, b.Resets) {
		return
	}
	p.After = b.Last
	p.Skipping = p.Skipping || b.Skipped
	if b.IsLast {
		p.Stage = Whole
		p.After = ""
		p.Reset()
	}
	l.revision++
}

// NoteFailure follows a turn's commit that has failed, and so may not have written what it was taken to.
func (l *Ledger) NoteFailure() {
	for _, p := range l.all {
		if p.Stage == Filling {
			p.Reset()
		}
	}
}

// NoteWritten is called as a turn's commit, with the records of its key, is submitted.
func (p *Projection) NoteWritten(key string) {
	if p.Stage != Filling || key <= p.After {
		return
	}
	if len(p.written) == maxWritten {
		p.Reset()
	}
	if p.written == nil {
		p.written = map[string]struct{}{}
	}
	p.written[key] = struct{}{}
}

// Written reports whether a batch must leave the key alone, since what it has read may be out of date.
func (p *Projection) Written(key string) bool {
	_, written := p.written[key]
	return written
}

// Reset forgets what turns have written, and so keeps the work that is under way from counting.
func (p *Projection) Reset() {
	p.written = nil
	p.Resets++
}
