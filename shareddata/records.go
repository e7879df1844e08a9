package shareddata

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// format is the version of the records that this package writes, and the newest that it reads.
const format = 1

func valueKey(key entryKey) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.MapValues, Name: key.name}, ID: key.key}
}

func counterKey(name string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.Counters, Name: name}, ID: "counter"}
}

func lockKey(name string) storage.Key {
	return storage.Key{Partition: storage.Partition{Table: storage.Locks, Name: name}, ID: "lock"}
}

type versioned interface {
	proto.Message
	GetFormat() uint32
}

// decode leaves into empty if there is no record. After an error the record must not be overwritten.
func decode(record storage.Record, into versioned) error {
	if !record.Found {
		return nil
	}
	switch err := proto.Unmarshal(record.Value, into); {
	case err != nil:
		return fmt.Errorf("%w: the record is damaged: %w", ErrSchema, err)
	case into.GetFormat() == 0:
		return fmt.Errorf("%w: the record is damaged: it has no format", ErrSchema)
	case into.GetFormat() > format || len(into.ProtoReflect().GetUnknown()) > 0:
		return fmt.Errorf("%w: a newer release wrote the record; upgrade this program", ErrSchema)
	}
	return nil
}

func decodeValue(record storage.Record) (value, error) {
	var v storev1.MapValue
	if err := decode(record, &v); err != nil {
		return value{}, err
	}
	return value{found: record.Found, encoding: codec.Encoding(v.GetEncoding()), data: v.GetData(), expires: v.GetExpires()}, nil
}

func encodeValue(key storage.Key, v value) storage.Write {
	if !v.found {
		return storage.Delete(key)
	}
	w := storage.Put(key, records.Encode(&storev1.MapValue{
		Format: format, Encoding: storev1.Encoding(v.encoding), Data: v.data, Expires: v.expires,
	}))
	if v.expires != 0 {
		w.TTL = max(time.Until(time.Unix(0, v.expires)), 1)
	}
	return w
}

func decodeCounter(record storage.Record) (int64, error) {
	var c storev1.Counter
	if err := decode(record, &c); err != nil {
		return 0, err
	}
	return c.GetValue(), nil
}

func encodeCounter(key storage.Key, n int64) storage.Write {
	if n == 0 {
		return storage.Delete(key)
	}
	return storage.Put(key, records.Encode(&storev1.Counter{Format: format, Value: n}))
}
