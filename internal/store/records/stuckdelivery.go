package records

import (
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// StuckDelivery is a Stuck record together with what its key says.
type StuckDelivery struct {
	Key, Item string
	Parked    bool
	// Attempts counts the runs of its handler that have failed, and not the turns that found none.
	Attempts int
	// Record is never nil. If Damage is not nil, it has only what could be read.
	Record *storev1.Stuck
	Damage error
}

// StuckDeliveryOf does not fail, since a delivery whose record is damaged is stuck all the same, and can be dropped.
func StuckDeliveryOf(entry storage.Entry) StuckDelivery {
	record, damage := DecodeStuck(entry.Value)
	return StuckDelivery{
		Key: entry.Key.ID, Item: StuckItem(entry.Key), Parked: IsParked(entry.Key),
		Attempts: int(record.GetAttempts() - record.GetUnhandled()), Record: record, Damage: damage,
	}
}
