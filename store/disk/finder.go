package disk

import (
	"errors"
	"io"

	"github.com/cockroachdb/pebble/v2"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// finder looks up keys in a view.
//
// Pebble's Get stops at the newest level that has the key, but does not ask the Bloom filters of the last, which has
// most of the keys. So receipts, which are seldom there, are sought with an iterator that does. That is set up once,
// and is quickest for keys in rising order.
type finder struct {
	view *view
	it   *pebble.Iterator // once it is needed
	held io.Closer        // of the last record from Get
}

// find returns nil if there is no record. The record is valid until the next call.
func (f *finder) find(key []byte) (stored, error) {
	f.release()
	if storage.Table(key[0]) == storage.Receipts {
		return f.seek(key)
	}
	value, held, err := f.view.snapshot.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, explain(err)
	}
	f.held = held
	return value, stored(value).check(key)
}

func (f *finder) seek(key []byte) (stored, error) {
	if f.it == nil {
		it, err := f.view.snapshot.NewIter(&pebble.IterOptions{
			LowerBound:   []byte{byte(storage.Receipts)},
			UpperBound:   []byte{byte(storage.Receipts) + 1},
			UseL6Filters: true,
		})
		if err != nil {
			return nil, explain(err)
		}
		f.it = it
	}
	if f.it.SeekPrefixGE(key) {
		return recordAt(f.it)
	}
	err := f.it.Error()
	if err != nil {
		f.close() // Pebble does not promise that it recovers
	}
	return nil, explain(err)
}

func (f *finder) release() {
	if f.held != nil {
		_ = f.held.Close()
		f.held = nil
	}
}

func (f *finder) close() {
	f.release()
	if f.it != nil {
		_ = f.it.Close() // find has returned its error
		f.it = nil
	}
}
