package disk

import (
	"encoding/binary"
	"fmt"
	"hash/fnv"
	"os"
)

// bbolt trusts its file: it maps pages that a truncated one lacks, follows a loop of pages until the stack overflows,
// reuses whatever the free list names, and goes back one commit in silence if a meta page is damaged. So the file is
// checked here first, with plain reads. These are the numbers of its format, version 2, in the machine's byte order.
const (
	pageSize = 4096

	boltMagic   = 0xED0CDAED
	boltVersion = 2

	pageHeaderSize = 16
	elementSize    = 16
	metaSize       = pageHeaderSize + 64

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01
)

// checkedPages is how many pages of the tree are checked, from the top down. It keeps Open quick at any size.
const checkedPages = 1024

var native = binary.NativeEndian

type meta struct{ root, freelist, pages, txID uint64 }

// readMeta returns the newer of the two meta pages. Each fits in a sector, so a crash does not tear one.
func readMeta(f *os.File) (newest meta, _ error) {
	info, err := f.Stat()
	if err != nil {
		return meta{}, err
	}
	var pages [2 * pageSize]byte
	if info.Size() < int64(len(pages)) {
		return meta{}, fmt.Errorf("%s has only %d bytes: it is truncated, or not a Vertigo store", storeFile, info.Size())
	}
	if _, err := f.ReadAt(pages[:], 0); err != nil {
		return meta{}, err
	}
	first, second := pages[pageHeaderSize:metaSize], pages[pageSize:][pageHeaderSize:metaSize]
	if native.Uint32(first) != boltMagic && native.Uint32(second) != boltMagic {
		return meta{}, fmt.Errorf("%w, or its beginning is damaged", errForeign)
	}
	for i, m := range [][]byte{first, second} {
		sum := fnv.New64a()
		_, _ = sum.Write(m[:56])
		if sum.Sum64() != native.Uint64(m[56:]) {
			return meta{}, damaged("meta page %d fails its checksum", i)
		}
		if native.Uint32(m[4:]) != boltVersion || native.Uint32(m[8:]) != pageSize {
			return meta{}, errForeign
		}
		if txID := native.Uint64(m[48:]); txID >= newest.txID {
			newest = meta{root: native.Uint64(m[16:]), freelist: native.Uint64(m[32:]), pages: native.Uint64(m[40:]), txID: txID}
		}
	}
	if newest.freelist >= newest.pages { // it has none, which ours always have
		return meta{}, errForeign
	}
	if uint64(info.Size())/pageSize < newest.pages {
		return meta{}, fmt.Errorf("%s is truncated: it has %d bytes of %d", storeFile, info.Size(), newest.pages*pageSize)
	}
	return newest, nil
}

// pageChecker checks that pages are well formed, and that none is used twice.
type pageChecker struct {
	file  *os.File
	pages uint64
	used  []uint64 // a bit for each page
	queue []uint64
	page  [pageSize]byte
}

func checkPages(f *os.File) error {
	m, err := readMeta(f)
	if err != nil {
		return err
	}
	c := &pageChecker{file: f, pages: m.pages, used: make([]uint64, m.pages/64+1)}
	if err := c.checkFreelist(m.freelist); err != nil {
		return err
	}
	err = c.enqueue(m.root)
	for i := 0; err == nil && i < min(len(c.queue), checkedPages); i++ {
		err = c.checkNode(c.queue[i])
	}
	return err
}

func (c *pageChecker) use(id uint64) error {
	if id < 2 || id >= c.pages || c.used[id/64]&(1<<(id%64)) != 0 {
		return damaged("page %d is out of range, or is used twice", id)
	}
	c.used[id/64] |= 1 << (id % 64)
	return nil
}

func (c *pageChecker) enqueue(id uint64) error {
	c.queue = append(c.queue, id)
	return c.use(id)
}

func malformed(id uint64) error { return damaged("page %d is malformed", id) }

// read reads a page into c.page. Its size includes the pages that it overflows into.
func (c *pageChecker) read(id uint64) (flags uint16, count, size uint64, err error) {
	if _, err := c.file.ReadAt(c.page[:], int64(id*pageSize)); err != nil {
		return 0, 0, 0, err
	}
	if native.Uint64(c.page[:]) != id {
		return 0, 0, 0, malformed(id)
	}
	overflow := uint64(native.Uint32(c.page[12:]))
	for i := uint64(1); err == nil && i <= overflow; i++ {
		err = c.use(id + i)
	}
	return native.Uint16(c.page[8:]), uint64(native.Uint16(c.page[10:])), (overflow + 1) * pageSize, err
}

// part returns some of the page that was read last, which the caller knows to be within its size.
func (c *pageChecker) part(id, offset, length uint64) ([]byte, error) {
	if offset+length <= pageSize {
		return c.page[offset : offset+length], nil
	}
	part := make([]byte, length)
	_, err := c.file.ReadAt(part, int64(id*pageSize+offset))
	return part, err
}

func (c *pageChecker) checkFreelist(id uint64) error {
	if err := c.use(id); err != nil {
		return err
	}
	flags, count, size, err := c.read(id)
	if err != nil {
		return err
	}
	offset := uint64(pageHeaderSize)
	if count == 0xffff { // the real count comes first
		count, offset = native.Uint64(c.page[offset:]), offset+8
	}
	if flags != freelistPage || count > (size-offset)/8 {
		return malformed(id)
	}
	ids, err := c.part(id, offset, count*8)
	for ; err == nil && len(ids) > 0; ids = ids[8:] {
		err = c.use(native.Uint64(ids))
	}
	return err
}

// checkNode checks a branch or a leaf, and queues the pages that it leads to.
func (c *pageChecker) checkNode(id uint64) error {
	flags, count, size, err := c.read(id)
	if err != nil {
		return err
	}
	end := pageHeaderSize + count*elementSize                                                     // of what is accounted for; keys and values follow with no gaps
	if flags != leafPage && flags != branchPage || end > size || count == 0 && id != c.queue[0] { // only a new file has an empty page
		return malformed(id)
	}
	elements, err := c.part(id, pageHeaderSize, count*elementSize)
	for i := uint64(0); err == nil && i < count; i++ {
		e := elements[i*elementSize:]
		field := func(n int) uint64 { return uint64(native.Uint32(e[4*n:])) }
		position, keySize, valueSize := field(0), field(1), uint64(0)
		if flags == leafPage {
			position, keySize, valueSize = field(1), field(2), field(3)
		}
		start := end
		end += keySize + valueSize
		if pageHeaderSize+i*elementSize+position != start || end > size {
			return malformed(id)
		}
		if flags == branchPage {
			err = c.enqueue(native.Uint64(e[8:]))
		} else if field(0)&bucketFlag != 0 {
			err = c.checkBucket(id, start+keySize, valueSize)
		}
	}
	return err
}

// checkBucket checks the value that describes a bucket: its root, its sequence and, if the root is zero, its one leaf.
func (c *pageChecker) checkBucket(id, offset, size uint64) error {
	const described = 16
	if size < described || size > pageSize {
		return malformed(id)
	}
	value, err := c.part(id, offset, size)
	if err != nil {
		return err
	}
	if root := native.Uint64(value); root != 0 {
		return c.enqueue(root)
	}
	leaf := value[described:]
	if len(leaf) < pageHeaderSize || native.Uint16(leaf[8:]) != leafPage {
		return malformed(id)
	}
	count := uint64(native.Uint16(leaf[10:]))
	end := pageHeaderSize + count*elementSize
	for i := uint64(0); i < count && end <= uint64(len(leaf)); i++ {
		e := leaf[pageHeaderSize+i*elementSize:]
		end += uint64(native.Uint32(e[8:])) + uint64(native.Uint32(e[12:]))
	}
	if end != uint64(len(leaf)) {
		return malformed(id)
	}
	return nil
}
