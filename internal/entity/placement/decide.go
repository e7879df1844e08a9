package placement

import (
	"maps"
	"slices"

	"github.com/vertigo/vertigo/internal/entity/spread"
	"github.com/vertigo/vertigo/internal/store/records"
)

// The rules of the record. Nothing here has a lock, a clock or a store.

// intent is what one node knows and wants.
type intent struct {
	self        records.Member
	takesShards bool
	dead        map[records.Member]bool // their leases are over
	drained     [records.ShardCount]bool
	now         uint64 // by the store's clock
}

// hosts returns the members that are to have shards.
func hosts(o *records.Owners, dead map[records.Member]bool) []records.Member {
	return slices.DeleteFunc(slices.Clone(o.Members), func(m records.Member) bool { return dead[m] || o.Leaving[m] })
}

// nextRecord returns the record as the node would have it, or nil if that is no change.
func nextRecord(o *records.Owners, want *intent) *records.Owners {
	n := &records.Owners{Revision: o.Revision + 1, Leaving: maps.Clone(o.Leaving), Shards: o.Shards, Sealed: o.Sealed}
	n.Members = slices.DeleteFunc(slices.Clone(o.Members), func(m records.Member) bool { return want.dead[m] })
	if !slices.Contains(n.Members, want.self) && want.takesShards {
		n.Members = append(n.Members, want.self)
	}
	if len(n.Members) == 0 { // the dead stay listed, which tells callers that a host may come back
		return nil
	}
	n.Leaving[want.self] = !want.takesShards

	promised := make([]records.Member, records.ShardCount)
	for i, s := range o.Shards {
		promised[i] = s.Next
	}
	owning := map[records.Member]bool{}
	for i, next := range spread.Even(promised, hosts(n, nil)) {
		s := &n.Shards[i]
		s.Next = next
		if want.dead[s.Owner] {
			s.Crashed = want.now
		}
		isFree := want.dead[s.Owner] || s.Owner == (records.Member{}) && next != s.Owner
		if isFree || s.Owner == want.self && want.drained[i] {
			s.Owner = next
			s.Epoch = n.Revision
		}
		owning[s.Owner] = true
	}
	n.Members = slices.DeleteFunc(n.Members, func(m records.Member) bool { return n.Leaving[m] && !owning[m] })
	if n.Shards == o.Shards && slices.Equal(n.Members, o.Members) && slices.Equal(hosts(n, nil), hosts(o, nil)) {
		return nil
	}
	return n
}
