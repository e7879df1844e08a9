package boltfile

import (
	"bytes"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// maxDepth is more than any tree has whose branches have two children each.
	maxDepth = 64
	// maxNodePages bounds what a damaged length makes us read. bbolt splits a node that has over four values.
	maxNodePages = 16 * storage.MaxValue / pageSize
)

// page is one with those that it overflows into, or the leaf inside a small bucket's header.
type page []byte

func (p page) id() uint64    { return native.Uint64(p) }
func (p page) flags() uint16 { return native.Uint16(p[8:]) }
func (p page) count() uint64 { return uint64(native.Uint16(p[10:])) }

func malformed(id uint64) error { return storage.Damaged("page %d is malformed", id) }

// use refuses a page that has been met before, so that a damaged link leads neither in a loop nor to old records.
func (f *File) use(id uint64) error {
	if id < 2 || id >= f.pages || f.used[id/64]&(1<<(id%64)) != 0 {
		return storage.Damaged("page %d is out of range, or is used twice", id)
	}
	f.used[id/64] |= 1 << (id % 64)
	return nil
}

func (f *File) read(id, maxPages uint64) (page, error) {
	err := f.use(id)
	if err != nil {
		return nil, err
	}
	p := make(page, pageSize)
	_, err = f.r.ReadAt(p, int64(id*pageSize))
	if err != nil {
		return nil, err
	}
	overflow := uint64(native.Uint32(p[12:]))
	if p.id() != id || overflow >= maxPages {
		return nil, malformed(id)
	}
	if overflow == 0 {
		return p, nil
	}
	for i := range overflow {
		err := f.use(id + 1 + i)
		if err != nil {
			return nil, err
		}
	}
	p = make(page, (overflow+1)*pageSize)
	_, err = f.r.ReadAt(p, int64(id*pageSize))
	return p, err
}

func (f *File) useFreePages(id uint64) error {
	p, err := f.read(id, f.pages*8/pageSize+4)
	if err != nil {
		return err
	}
	count := p.count()
	ids := p[pageHeaderSize:]
	if count == 0xffff { // the real count comes first
		count = native.Uint64(ids)
		ids = ids[8:]
	}
	if p.flags() != freelistPage || count > uint64(len(ids))/8 {
		return malformed(id)
	}
	for i := range count {
		err := f.use(native.Uint64(ids[8*i:]))
		if err != nil {
			return err
		}
	}
	return nil
}

// walker visits the leaves of one bucket.
type walker struct {
	file  *File
	visit func(flags uint32, key, value []byte) error
	last  []byte // the key before
}

func (f *File) walk(b Bucket, visit func(flags uint32, key, value []byte) error) error {
	w := &walker{file: f, visit: visit}
	if b.root != 0 {
		return w.descend(b.root, 0)
	}
	leaf := page(b.inline)
	if len(leaf) < pageHeaderSize || leaf.flags() != leafPage || leaf.count() == 0 && len(leaf) > pageHeaderSize {
		return storage.Damaged("a bucket is malformed")
	}
	return w.node(leaf, 0)
}

func (w *walker) descend(id uint64, depth int) error {
	p, err := w.file.read(id, maxNodePages)
	if err != nil {
		return err
	}
	isNewFile := w.file.pages == 4 // which alone has an empty page
	if p.flags() != leafPage && p.flags() != branchPage || p.count() == 0 && !isNewFile || depth > maxDepth {
		return malformed(id)
	}
	return w.node(p, depth)
}

// node relies on bbolt leaving no gaps between the elements, the keys and the values. So a wrong count shows.
func (w *walker) node(p page, depth int) error {
	end := pageHeaderSize + p.count()*elementSize
	if end > uint64(len(p)) {
		return malformed(p.id())
	}
	for i := range p.count() {
		at := pageHeaderSize + i*elementSize
		fields := p[at:]
		var valueSize uint64
		if p.flags() == leafPage {
			valueSize = uint64(native.Uint32(fields[12:]))
			fields = fields[4:]
		}
		keyAt := end
		valueAt := keyAt + uint64(native.Uint32(fields[4:]))
		end = valueAt + valueSize
		if at+uint64(native.Uint32(fields)) != keyAt || end > uint64(len(p)) {
			return malformed(p.id())
		}
		var err error
		if p.flags() == leafPage {
			err = w.element(native.Uint32(p[at:]), p[keyAt:valueAt], p[valueAt:end])
		} else {
			err = w.descend(native.Uint64(fields[8:]), depth+1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) element(flags uint32, key, value []byte) error {
	if bytes.Compare(w.last, key) >= 0 {
		return storage.Damaged("the keys around %.100q are out of order", key)
	}
	w.last = key
	return w.visit(flags, key, value)
}
