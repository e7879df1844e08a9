package records

import (
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The records of shared data. Each decoder returns an empty one if there is none. After an error the record must not
// be overwritten.

// MapKey is that of an entry of a map.
func MapKey(name, key string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.MapValues, Name: name}, ID: key}
}

// CounterKey is that of a counter.
func CounterKey(name string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.Counters, Name: name}, ID: "counter"}
}

// LockKey is that of a lock.
func LockKey(name string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.Locks, Name: name}, ID: "lock"}
}

// LockFloorKey is that of the record which outlasts those of locks. No lock has its name, which is empty.
var LockFloorKey = storage.Key{Partition: storage.Partition{Table: storage.Locks}, ID: "floor"}

// DecodeMapValue reads an entry of a map.
func DecodeMapValue(record storage.Record) (*storev1.MapValue, error) {
	return decodeIfFound(record, new(storev1.MapValue))
}

// DecodeCounter reads a counter.
func DecodeCounter(record storage.Record) (*storev1.Counter, error) {
	return decodeIfFound(record, new(storev1.Counter))
}

// DecodeLock reads a lock.
func DecodeLock(record storage.Record) (*storev1.Lock, error) {
	return decodeIfFound(record, new(storev1.Lock))
}

// DecodeLockFloor reads the locks' floor.
func DecodeLockFloor(record storage.Record) (*storev1.LockFloor, error) {
	return decodeIfFound(record, new(storev1.LockFloor))
}

func decodeIfFound[R versioned](record storage.Record, into R) (R, error) {
	if !record.Found {
		return into, nil
	}
	return into, decodeVersioned(record.Value, into)
}
