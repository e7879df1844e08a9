package records

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The index of reminders has an entry for each entity's first, in the order of time. Times are in microseconds since 1970.

const (
	// Never is when an entity with no reminder is due.
	Never    = math.MaxInt64
	timeSize = 8
)

// Due is an entry of the index: an entity, and when its first reminder is due.
type Due struct {
	At  int64
	Key string
}

// Compare orders entries as the index does.
func (d Due) Compare(other Due) int {
	return cmp.Or(cmp.Compare(d.At, other.At), cmp.Compare(d.Key, other.Key))
}

// ID returns that of the entry's record.
func (d Due) ID() string { return string(binary.BigEndian.AppendUint64(nil, uint64(d.At))) + d.Key }

// ParseDue undoes ID.
func ParseDue(id string) Due {
	if len(id) < timeSize {
		return Due{}
	}
	return Due{int64(binary.BigEndian.Uint64([]byte(id[:timeSize]))), id[timeSize:]}
}

// Due is the key of the entity's entry.
func (l Location) Due(at int64) storage.Key {
	return storage.Key{Partition: l.Shard.All(storage.Due).Partition, ID: Due{at, l.Key}.ID()}
}

// DueAt returns a time as it is stored. It rounds up, so that no reminder is early.
func DueAt(at time.Time) int64 {
	switch seconds := at.Unix(); {
	case seconds < 0:
		return 0
	case seconds > Never/2_000_000:
		return Never - 1
	}
	return at.Add(time.Microsecond - 1).UnixMicro()
}

// FirstReminder returns the one whose next try is due first, or nil if none has one.
func FirstReminder(reminders []*storev1.Reminder) (first *storev1.Reminder) {
	soonest := int64(Never)
	for _, r := range reminders {
		due := NextTry(r).Due
		if due < soonest {
			first, soonest = r, due
		}
	}
	return first
}

// FirstDue returns when FirstReminder is due, or Never.
func FirstDue(reminders []*storev1.Reminder) int64 {
	if first := FirstReminder(reminders); first != nil {
		return NextTry(first).Due
	}
	return Never
}
