package placement

import (
	"maps"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

// model is some nodes that take turns to write one record.
type model struct {
	t       *rapid.T
	record  *records.Owners
	nodes   []records.Member // that live
	hosting map[records.Member]bool
	dead    map[records.Member]bool
}

// pass has a node write what it wants, and reports whether that was a change. Of the shards that it has promised to
// others, those that drains selects have drained. It checks the rules that every write must keep.
func (m *model) pass(self records.Member, dead map[records.Member]bool, drains func(shard int) bool) bool {
	old := m.record
	want := &intent{self: self, takesShards: m.hosting[self], dead: dead}
	for i, s := range old.Shards {
		want.drained[i] = s.Owner == self && s.Next != self && drains(i)
	}
	next := nextRecord(old, want)
	if next == nil {
		return false
	}
	m.record = testutil.Must(records.DecodeOwners(next.Encode()))
	testutil.Equal(m.t, m.record.Shards, next.Shards)
	testutil.Equal(m.t, next.Revision, old.Revision+1)
	for i, s := range next.Shards {
		last := old.Shards[i]
		mayMove := last.Owner == records.Member{} || dead[last.Owner] || want.drained[i]
		if !mayMove && (s.Owner != last.Owner || s.Epoch != last.Epoch) {
			m.t.Fatalf("%v took shard %d from %v, which lives and has not drained it", self, i, last.Owner)
		}
		if s.Owner != last.Owner && s.Epoch != next.Revision {
			m.t.Fatalf("shard %d has a new owner in its old epoch", i)
		}
	}
	return true
}

// settle has all nodes make passes, with all known, until none writes. It returns how many shards each then has.
func (m *model) settle() map[records.Member]int {
	for rounds, changed := 0, true; changed; rounds++ {
		if rounds > 2*len(m.nodes)+2 {
			m.t.Fatalf("the nodes still write after %d rounds", rounds)
		}
		changed = false
		for _, self := range m.nodes {
			changed = m.pass(self, m.dead, func(int) bool { return true }) || changed
		}
	}
	shares := map[records.Member]int{}
	for _, s := range m.record.Shards {
		shares[s.Owner]++
	}
	return shares
}

func (m *model) join() records.Member {
	node := records.Member{Lease: strconv.Itoa(len(m.nodes) + len(m.dead))}
	m.nodes = append(m.nodes, node)
	m.hosting[node] = true
	return node
}

func TestAShardLeavesOnlyAnOwnerThatIsDeadOrHasDrainedItAndAllEndsEven(t *testing.T) {
	testutil.SeedProperties()
	rapid.Check(t, func(t *rapid.T) {
		m := &model{t: t, record: testutil.Must(records.DecodeOwners(nil)), hosting: map[records.Member]bool{}, dead: map[records.Member]bool{}}
		m.join()
		pick := func() records.Member { return rapid.SampledFrom(m.nodes).Draw(t, "node") }
		t.Repeat(map[string]func(*rapid.T){
			"join":       func(*rapid.T) { m.join() },
			"host again": func(*rapid.T) { m.hosting[pick()] = true },
			"leave":      func(*rapid.T) { delete(m.hosting, pick()) },
			"die": func(*rapid.T) {
				node := pick()
				m.join()
				m.nodes = slices.DeleteFunc(m.nodes, func(other records.Member) bool { return other == node })
				m.dead[node] = true
				delete(m.hosting, node)
			},
			"pass": func(t *rapid.T) {
				known := m.dead
				if rapid.Bool().Draw(t, "has not heard of the dead") {
					known = nil
				}
				every := rapid.IntRange(1, 3).Draw(t, "drains one in")
				m.pass(pick(), known, func(shard int) bool { return shard%every == 0 })
			},
		})

		m.join()
		shares := m.settle()
		counts := slices.Collect(maps.Values(shares))
		if len(shares) != len(m.hosting) || len(m.record.Members) != len(m.hosting) || slices.Max(counts)-slices.Min(counts) > 1 {
			t.Fatalf("the hosts %v end with the shares %v", m.hosting, shares)
		}

		before, newcomer := m.record.Shards, m.join()
		m.settle()
		for i, s := range m.record.Shards {
			if s.Owner != before[i].Owner && s.Owner != newcomer {
				t.Fatalf("as %v joined, shard %d moved from %v to %v", newcomer, i, before[i].Owner, s.Owner)
			}
		}
	})
}
