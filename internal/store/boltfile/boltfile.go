// Package boltfile reads the bbolt file of the disk store's layout 1, and makes the marker that takes its place.
//
// It does without bbolt, which trusts its file: that maps pages which a truncated one lacks, follows a loop of pages
// until the stack overflows, and goes back one commit in silence if a meta page is damaged. Here each page is checked
// as it is read, with plain reads, and memory holds one path through the tree and a bit for each page.
package boltfile

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math/bits"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// The numbers of bbolt's format, version 2, which is in the machine's byte order.
const (
	pageSize = 4096

	magic         = 0xED0CDAED
	formatVersion = 2

	pageHeaderSize   = 16
	elementSize      = 16
	bucketHeaderSize = 16
	metaSumAt        = 56

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10
	bucketFlag   = 0x01
)

var native = binary.NativeEndian

// ErrForeign means that a file is some other program's.
var ErrForeign = errors.New("it is not a Vertigo store")

// File is a bbolt file. It is for one goroutine.
type File struct {
	// Buckets has those at the top, by name.
	Buckets map[string]Bucket

	r     io.ReaderAt
	pages uint64
	used  []uint64 // a bit for each page that has been read or is free
}

// Bucket is a tree of keys and values.
type Bucket struct {
	Sequence uint64

	root   uint64
	inline []byte // its one leaf, if root is zero
}

type meta struct{ root, freelist, pages, txID uint64 }

// Open reads the header, the free list and the names of the buckets.
func Open(r io.ReaderAt, size int64) (*File, error) {
	m, err := readMeta(r, size)
	if err != nil {
		return nil, err
	}
	f := &File{Buckets: map[string]Bucket{}, r: r, pages: m.pages, used: make([]uint64, m.pages/64+1)}
	err = f.useFreePages(m.freelist)
	if err != nil {
		return nil, err
	}
	err = f.walk(Bucket{root: m.root}, func(flags uint32, name, value []byte) error {
		if flags != bucketFlag || len(value) < bucketHeaderSize {
			return storage.Damaged("the bucket %q is malformed", name)
		}
		f.Buckets[string(name)] = Bucket{root: native.Uint64(value), Sequence: native.Uint64(value[8:]), inline: value[bucketHeaderSize:]}
		return nil
	})
	return f, err
}

// ForEach visits a bucket's keys in order, until visit fails. A bucket can be read only once.
func (f *File) ForEach(b Bucket, visit func(key, value []byte) error) error {
	return f.walk(b, func(_ uint32, key, value []byte) error { return visit(key, value) })
}

func metaSum(m []byte) uint64 {
	sum := fnv.New64a()
	_, _ = sum.Write(m[:metaSumAt])
	return sum.Sum64()
}

// readMeta returns the newer of the two meta pages. Each fits in a sector, so a crash does not tear one.
func readMeta(r io.ReaderAt, size int64) (newest meta, _ error) {
	pages := make([]byte, 2*pageSize)
	if size < int64(len(pages)) {
		return meta{}, storage.Damaged("it has only %d bytes: it is truncated, or not a Vertigo store", size)
	}
	_, err := r.ReadAt(pages, 0)
	if err != nil {
		return meta{}, err
	}
	both := [][]byte{pages[pageHeaderSize:], pages[pageSize+pageHeaderSize:]}
	if native.Uint32(both[0]) != magic && native.Uint32(both[1]) != magic {
		return meta{}, fmt.Errorf("%w, or its beginning is damaged", ErrForeign)
	}
	for i, m := range both {
		if metaSum(m) != native.Uint64(m[metaSumAt:]) {
			return meta{}, storage.Damaged("meta page %d fails its checksum", i)
		}
		if native.Uint32(m[4:]) != formatVersion || native.Uint32(m[8:]) != pageSize {
			return meta{}, ErrForeign
		}
		txID := native.Uint64(m[48:])
		if txID >= newest.txID {
			newest = meta{root: native.Uint64(m[16:]), freelist: native.Uint64(m[32:]), pages: native.Uint64(m[40:]), txID: txID}
		}
	}
	if newest.freelist >= newest.pages { // it has none, which ours always have
		return meta{}, ErrForeign
	}
	if uint64(size)/pageSize < newest.pages {
		return meta{}, storage.Damaged("it is truncated: it has %d bytes of %d", size, newest.pages*pageSize)
	}
	return newest, nil
}

// PercentRead returns how much of the file has been read, or need not be.
func (f *File) PercentRead() int {
	var used uint64
	for _, word := range f.used {
		used += uint64(bits.OnesCount64(word))
	}
	return int(100 * used / f.pages)
}
