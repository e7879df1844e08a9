package entity

import (
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/entity/spread"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/proto/storev1"
)

// member is a node, for as long as one lease of its holds. The zero value is nobody.
type member struct{ lease, node string }

// ownership is one shard's.
type ownership struct {
	owner, next member
	epoch       uint64
}

// owners is a kind's record in a shared store: who has each shard. A value is never changed once it is shared.
//
// Any node may write the record, by compare-and-set. But a shard leaves its owner only by that owner's own write,
// or once its lease has been revoked, after which none of its commits can succeed. So only one node can commit for a key.
type owners struct {
	revision, clock uint64
	members         []member
	leaving         map[member]bool
	shards          [shardCount]ownership
}

func decodeOwners(data []byte) (*owners, error) {
	var stored storev1.Kind
	if err := proto.Unmarshal(data, &stored); err != nil {
		return nil, fmt.Errorf("%w: the kind's own record is damaged: %w", ErrSchema, err)
	}
	if len(data) > 0 && (stored.GetShards() != shardCount || len(stored.GetOwners()) > shardCount) {
		return nil, fmt.Errorf("%w: it is stored in %d shards, and this program has %d", ErrSchema, stored.GetShards(), shardCount)
	}
	o := &owners{revision: stored.GetRevision(), clock: stored.GetClock(), leaving: map[member]bool{}}
	for _, m := range stored.GetMembers() {
		o.members = append(o.members, member{m.GetLease(), m.GetNode()})
		o.leaving[member{m.GetLease(), m.GetNode()}] = m.GetLeaving()
	}
	byPlace := append([]member{{}}, o.members...)
	for i, s := range stored.GetOwners() {
		if int(max(s.GetOwner(), s.GetNext())) >= len(byPlace) {
			return nil, fmt.Errorf("%w: the kind's own record is damaged: a shard's owner is no member", ErrSchema)
		}
		o.shards[i] = ownership{byPlace[s.GetOwner()], byPlace[s.GetNext()], s.GetEpoch()}
	}
	return o, nil
}

func (o *owners) encode() []byte {
	stored, places := &storev1.Kind{Shards: shardCount, Revision: o.revision, Clock: o.clock}, map[member]uint32{}
	for i, m := range o.members {
		stored.Members = append(stored.Members, &storev1.Member{Lease: m.lease, Node: m.node, Leaving: o.leaving[m]})
		places[m] = uint32(i + 1)
	}
	for _, s := range o.shards {
		stored.Owners = append(stored.Owners, &storev1.Ownership{Owner: places[s.owner], Next: places[s.next], Epoch: s.epoch})
	}
	return records.Encode(stored)
}

// hosts returns the members that are to have shards.
func (o *owners) hosts(dead map[member]bool) []member {
	return slices.DeleteFunc(slices.Clone(o.members), func(m member) bool { return dead[m] || o.leaving[m] })
}

// intent is what one node knows and wants.
type intent struct {
	self    member
	hosts   bool
	dead    map[member]bool // their leases are over
	drained [shardCount]bool
}

// after returns the record as the node would have it, or nil if that is as it is.
func (o *owners) after(want *intent) *owners {
	n := &owners{revision: o.revision + 1, leaving: maps.Clone(o.leaving), shards: o.shards}
	n.members = slices.DeleteFunc(slices.Clone(o.members), func(m member) bool { return want.dead[m] })
	if !slices.Contains(n.members, want.self) && want.hosts {
		n.members = append(n.members, want.self)
	}
	if len(n.members) == 0 { // the dead stay listed, which tells callers that a host may come back
		return nil
	}
	n.leaving[want.self] = !want.hosts

	next := make([]member, shardCount)
	for i, s := range o.shards {
		next[i] = s.next
	}
	owning := map[member]bool{}
	for i, next := range spread.Even(next, n.hosts(nil)) {
		s := &n.shards[i]
		s.next = next
		if want.dead[s.owner] || s.owner == (member{}) && next != s.owner || s.owner == want.self && want.drained[i] {
			s.owner, s.epoch = next, n.revision
		}
		owning[s.owner] = true
	}
	n.members = slices.DeleteFunc(n.members, func(m member) bool { return n.leaving[m] && !owning[m] })
	if n.shards == o.shards && slices.Equal(n.members, o.members) && slices.Equal(n.hosts(nil), o.hosts(nil)) {
		return nil
	}
	return n
}
