package records

import (
	"cmp"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// Member is a node, for as long as one lease of its holds. The zero value is nobody.
type Member struct{ Lease, Node string }

// Ownership is who has a shard, and who is to have it next.
type Ownership struct {
	Owner, Next Member
	// Epoch is the revision in which Owner got the shard.
	Epoch uint64
	// Crashed is when an owner of it was last found dead, by a writer's clock, or zero.
	Crashed uint64
}

// Owners is a kind's own record. In a store that nodes share, it says who has each shard.
// A value is never changed once it is shared.
type Owners struct {
	Revision uint64
	// Clock is that of its writer's stamps, so that a new owner's follow the last one's.
	Clock   uint64
	Members []Member
	Leaving map[Member]bool
	Shards  [ShardCount]Ownership
	// Sealed says that a program which reads only format 1 refuses the record. It is never undone.
	Sealed bool
}

// Seal returns the next revision, which differs only in being sealed.
func (o *Owners) Seal() *Owners {
	next := *o
	next.Revision++
	next.Sealed = true
	return &next
}

// KindKey is that of a kind's own record.
func KindKey(kind string, volatile bool) storage.Key {
	key := storage.Key{Partition: storage.Partition{Table: storage.Kinds, Name: kind}, ID: "kind"}
	if volatile {
		key.ID = "volatile"
	}
	return key
}

// Unowned returns a kind's record for a store that nodes do not share.
func Unowned(sealed bool) []byte { return Encode(emptyKind(sealed)) }

func emptyKind(sealed bool) *storev1.Kind {
	if sealed {
		return &storev1.Kind{SealedShards: ShardCount}
	}
	return &storev1.Kind{Shards: ShardCount}
}

// DecodeOwners reads a kind's record, or with no data returns that of a new kind.
func DecodeOwners(data []byte) (*Owners, error) {
	var stored storev1.Kind
	if err := decodeOpen(data, &stored, "the kind's own record"); err != nil {
		return nil, asSchema(err)
	}
	shards := cmp.Or(stored.GetShards(), stored.GetSealedShards())
	if len(data) > 0 && (shards != ShardCount || len(stored.GetOwners()) > ShardCount) {
		return nil, fmt.Errorf("%w: it is stored in %d shards, and this program has %d", ErrSchema, shards, ShardCount)
	}
	o := &Owners{Revision: stored.GetRevision(), Clock: stored.GetClock(), Leaving: map[Member]bool{}}
	o.Sealed = len(data) > 0 && stored.GetShards() == 0
	for _, m := range stored.GetMembers() {
		member := Member{m.GetLease(), m.GetNode()}
		o.Members = append(o.Members, member)
		o.Leaving[member] = m.GetLeaving()
	}
	byPlace := append([]Member{{}}, o.Members...)
	for i, s := range stored.GetOwners() {
		if int(max(s.GetOwner(), s.GetNext())) >= len(byPlace) {
			return nil, fmt.Errorf("%w: the kind's own record is damaged: a shard's owner is no member", ErrSchema)
		}
		o.Shards[i] = Ownership{byPlace[s.GetOwner()], byPlace[s.GetNext()], s.GetEpoch(), s.GetCrashed()}
	}
	return o, nil
}

// Encode undoes DecodeOwners.
func (o *Owners) Encode() []byte {
	stored := emptyKind(o.Sealed)
	stored.Revision = o.Revision
	stored.Clock = o.Clock
	places := map[Member]uint32{}
	for i, m := range o.Members {
		stored.Members = append(stored.Members, &storev1.Member{Lease: m.Lease, Node: m.Node, Leaving: o.Leaving[m]})
		places[m] = uint32(i + 1)
	}
	for _, s := range o.Shards {
		ownership := &storev1.Ownership{Owner: places[s.Owner], Next: places[s.Next], Epoch: s.Epoch, Crashed: s.Crashed}
		stored.Owners = append(stored.Owners, ownership)
	}
	return Encode(stored)
}
