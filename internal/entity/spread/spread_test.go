package spread_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/vertigo/vertigo/internal/entity/spread"
)

func TestSharesAreEvenAndOnlyThoseOfWhoComesOrGoesMove(t *testing.T) {
	const shards = 128
	random, owners, members := rand.New(rand.NewPCG(1, 2)), make([]int, shards), []int{1}
	owners = spread.Even(owners, members)
	for id := 2; id < 500; id++ {
		changed := id
		at := random.IntN(len(members))
		if len(members) > 1 && random.IntN(5) < 2 {
			changed = members[at]
			members = slices.Delete(members, at, at+1)
		} else {
			members = append(members, id)
		}
		next, counts := spread.Even(owners, members), map[int]int{}
		for shard, owner := range next {
			counts[owner]++
			if owner != owners[shard] && owner != changed && owners[shard] != changed && len(members) < shards {
				t.Fatalf("shard %d moved from %d to %d when %d came or went", shard, owners[shard], owner, changed)
			}
		}
		for _, m := range members {
			if share := shards / len(members); counts[m] != share && counts[m] != share+1 {
				t.Fatalf("one of %d members has %d shards", len(members), counts[m])
			}
		}
		owners = next
	}
	if none := spread.Even(owners, nil); slices.Max(none) != 0 {
		t.Errorf("with no members the owners are %v", none)
	}
}
