package jetstore

import (
	"github.com/google/btree"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// window keeps the first records of a range, in its direction, out of answers that come in the order of their writes.
// It lets go of those that others push past its limits, and so has every record that it was shown in its span.
type window struct {
	span
	limit, maxBytes int
	keysOnly        bool

	entries *btree.BTreeG[storage.Entry] // in the range's direction
	size    int
	cut     bool // a record was let go, and the span stops at it
}

func newWindow(r storage.Range, maxBytes int, keysOnly bool) *window {
	from, beforeID := r.Bounds()
	less := func(a, b storage.Entry) bool { return a.Key.Compare(b.Key) < 0 }
	if r.Backward {
		less = func(a, b storage.Entry) bool { return a.Key.Compare(b.Key) > 0 }
	}
	return &window{
		span:  span{from: from, end: storage.Key{Partition: r.Partition, ID: beforeID}, backward: r.Backward},
		limit: r.Limit, maxBytes: maxBytes, keysOnly: keysOnly,
		entries: btree.NewG(8, less),
	}
}

// set replaces what the window has under a key. A record that was not found removes it.
func (w *window) set(key storage.Key, record storage.Record) {
	if !w.covers(key) {
		return
	}
	if w.keysOnly {
		record.Value = nil
	}
	e := storage.Entry{Key: key, Record: record}
	if old, ok := w.entries.Delete(e); ok {
		w.size -= old.Size()
	}
	if record.Found {
		w.entries.ReplaceOrInsert(e)
		w.size += e.Size()
		w.trim()
	}
}

func (w *window) trim() {
	for w.entries.Len() > 1 {
		last, _ := w.entries.Max()
		if w.size-last.Size() < w.maxBytes && (w.limit == 0 || w.entries.Len() <= w.limit) {
			return
		}
		w.entries.DeleteMax()
		w.size -= last.Size()
		w.stopAt(last.Key)
		w.cut = true
	}
}

// retain removes the records whose keys fail a test.
func (w *window) retain(keep func(storage.Key) bool) {
	w.entries.Clone().Ascend(func(e storage.Entry) bool {
		if !keep(e.Key) {
			w.set(e.Key, storage.Record{})
		}
		return true
	})
}

// page returns the first of the window's records.
func (w *window) page(limit, maxBytes int) storage.Page {
	pager := storage.Pager{Limit: limit, MaxBytes: maxBytes}
	w.entries.Ascend(func(e storage.Entry) bool {
		if !pager.Admit() {
			return false
		}
		pager.Add(e)
		return true
	})
	pager.More = pager.More || w.cut
	return pager.Page
}
