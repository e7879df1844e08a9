package shareddata

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// asSchema turns an error of package records into this package's. The record must then be left as it is.
func asSchema(err error) error {
	if errors.Is(err, records.ErrNewer) {
		return fmt.Errorf("%w: a newer release wrote the record; upgrade this program", ErrSchema)
	}
	return fmt.Errorf("%w: %w", ErrSchema, err)
}

func decodeValue(record storage.Record) (value, error) {
	v, err := records.DecodeMapValue(record)
	if err != nil {
		return value{}, asSchema(err)
	}
	return value{found: record.Found, encoding: codec.Encoding(v.GetEncoding()), data: v.GetData(), expires: v.GetExpires()}, nil
}

func encodeValue(key storage.Key, v value) storage.Write {
	if !v.found {
		return storage.Delete(key)
	}
	w := storage.Put(key, records.Encode(&storev1.MapValue{
		Format: records.Format, Encoding: storev1.Encoding(v.encoding), Data: v.data, Expires: v.expires,
	}))
	if v.expires != 0 {
		w.TTL = max(time.Until(time.Unix(0, v.expires)), 1)
	}
	return w
}

func decodeCounter(record storage.Record) (int64, error) {
	c, err := records.DecodeCounter(record)
	if err != nil {
		return 0, asSchema(err)
	}
	return c.GetValue(), nil
}

func encodeCounter(key storage.Key, n int64) storage.Write {
	if n == 0 {
		return storage.Delete(key)
	}
	return storage.Put(key, records.Encode(&storev1.Counter{Format: records.Format, Value: n}))
}
