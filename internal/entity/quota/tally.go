package quota

import (
	"github.com/twmb/murmur3"

	"github.com/vertigo/vertigo/internal/store/records"
)

const (
	// uncountedSends is how many a key is sent before its inbox is counted, so that most never are.
	uncountedSends = 256
	// sharedSends is how many the keys of one tally are sent before one of them is counted, so that none can hide
	// among the rest. A key that is counted leaves the tally.
	sharedSends = 2048
)

// tallies picks the keys that are worth a count, in fixed memory.
type tallies [4096]struct {
	last     uint32 // names the key that was last sent to
	run, all uint16 // the sends to that key in a row, and to any
}

// add notes a send, and reports whether to count its inbox.
func (t *tallies) add(to records.Location) bool {
	hash := murmur3.SeedStringSum64(uint64(murmur3.StringSum32(to.Shard.Kind)), to.Key)
	tally := &t[hash%uint64(len(t))]
	name := uint32(hash >> 32)
	if tally.last != name {
		tally.last = name
		tally.run = 0
	}
	tally.run++
	tally.all++
	if tally.run <= uncountedSends && tally.all <= sharedSends {
		return false
	}
	tally.run = 0
	tally.all = 0
	return true
}
