package telemetry

import (
	"cmp"
	"slices"

	"github.com/vertigo/vertigo/internal/stats"
)

// addressSums adds up the addresses by their labels.
type addressSums struct {
	labels     *labels
	sums       map[*label]stats.Address
	unlabelled []stats.Address // with no label so far
}

func (a *addressSums) add(address stats.Address) {
	if l := a.labels.within(address.Name, 0); l != a.labels.other || a.labels.full() {
		a.addTo(l, address)
	} else {
		a.unlabelled = append(a.unlabelled, address)
	}
}

func (a *addressSums) addTo(l *label, address stats.Address) {
	sum := a.sums[l]
	sum.Add(address)
	a.sums[l] = sum
}

// assignLabels gives the free labels to the busiest. Idle addresses leave half of them for later.
func (a *addressSums) assignLabels() {
	traffic := func(f stats.Address) uint64 { return f.Sent + f.Refused + f.DeadLetters }
	slices.SortFunc(a.unlabelled, func(x, y stats.Address) int { return cmp.Compare(traffic(y), traffic(x)) })
	for _, address := range a.unlabelled {
		limit := a.labels.limit
		if traffic(address) == 0 {
			limit /= 2
		}
		a.addTo(a.labels.within(address.Name, limit), address)
	}
}
