// Package spread divides shards evenly among their owners, and moves as few as it can.
package spread

// Even returns an owner among members for each shard, given the present ones. No two members differ by more than
// one shard. The result depends only on the arguments, so all who compute it agree. With no members it is all zero.
func Even[T comparable](owners, members []T) []T {
	next := make([]T, len(owners))
	if members = members[:min(len(members), len(owners))]; len(members) == 0 {
		return next
	}
	share, spare := len(owners)/len(members), len(owners)%len(members) // so many members have one more
	counts := make(map[T]int, len(members))
	for _, m := range members {
		counts[m] = 0
	}
	take := func(m T) bool {
		switch count, isMember := counts[m]; {
		case !isMember || count > share || count == share && spare == 0:
			return false
		case count == share:
			spare--
		}
		counts[m]++
		return true
	}
	var free []int
	for shard, owner := range owners {
		next[shard] = owner
		if !take(owner) {
			free = append(free, shard)
		}
	}
	at := 0
	for _, shard := range free {
		for !take(members[at]) {
			at++
		}
		next[shard] = members[at]
	}
	return next
}
