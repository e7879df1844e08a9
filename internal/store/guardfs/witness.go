package guardfs

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// The witness's file has two copies, each in a block of its own. docs/internals/store-format.md has the format.
const (
	witnessFile = "WITNESS"
	copySize    = 4096
	syncedCopy  = 0
	latestCopy  = copySize

	// maxPrefixes fit in a copy. A store has under ten, unless one opening after another has failed.
	maxPrefixes = 64
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// witness is the least that a directory must hold. It is written only after what it describes has been synced, so it
// needs no sync of its own: a power cut can leave it behind the truth, and never ahead.
type witness struct {
	commit   uint64
	prefixes []prefix // oldest first
}

// prefix describes the first bytes of a log or a MANIFEST.
type prefix struct {
	name   string
	length uint64
	sum    uint32
}

func (w *witness) index(name string) int {
	return slices.IndexFunc(w.prefixes, func(p prefix) bool { return p.name == name })
}

func (w *witness) set(p prefix) {
	i := w.index(p.name)
	if i >= 0 {
		w.prefixes[i] = p
	} else if len(w.prefixes) < maxPrefixes {
		w.prefixes = append(w.prefixes, p)
	}
}

func (w *witness) remove(name string) (found bool) {
	i := w.index(name)
	if i >= 0 {
		w.prefixes = slices.Delete(w.prefixes, i, i+1)
	}
	return i >= 0
}

func (w *witness) appendTo(empty []byte) []byte {
	b := append(empty, 0, 0, 0, 0, 0, 0)
	b = binary.BigEndian.AppendUint64(b, w.commit)
	for _, p := range w.prefixes {
		b = binary.BigEndian.AppendUint64(b, p.length)
		b = binary.BigEndian.AppendUint32(b, p.sum)
		b = append(b, byte(len(p.name)))
		b = append(b, p.name...)
	}
	binary.BigEndian.PutUint16(b[4:], uint16(len(b)))
	binary.BigEndian.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	return b
}

func decodeWitness(b []byte) (w witness, ok bool) {
	const head, prefixHead = 14, 13
	if len(b) < head {
		return w, false
	}
	size := int(binary.BigEndian.Uint16(b[4:]))
	if size < head || size > len(b) || binary.BigEndian.Uint32(b) != crc32.Checksum(b[4:size], castagnoli) {
		return w, false
	}
	w.commit = binary.BigEndian.Uint64(b[6:])
	b = b[head:size]
	for len(b) >= prefixHead && len(b) >= prefixHead+int(b[prefixHead-1]) {
		end := prefixHead + int(b[prefixHead-1])
		p := prefix{name: string(b[prefixHead:end]), length: binary.BigEndian.Uint64(b), sum: binary.BigEndian.Uint32(b[8:])}
		w.prefixes = append(w.prefixes, p)
		b = b[end:]
	}
	return w, len(b) == 0
}

// openRequired opens a file without which the store is damaged.
func openRequired(disk vfs.FS, dir, name string) (vfs.File, error) {
	f, err := disk.Open(disk.PathJoin(dir, name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, storage.Damaged("%s is missing", disk.PathJoin(dir, name))
	}
	return f, err
}

func readWitness(disk vfs.FS, dir string) (witness, error) {
	f, err := openRequired(disk, dir, witnessFile)
	if err != nil {
		return witness{}, err
	}
	defer func() { _ = f.Close() }()
	both, err := io.ReadAll(io.LimitReader(f, 2*copySize))
	if err != nil {
		return witness{}, err
	}
	for _, offset := range []int{latestCopy, syncedCopy} {
		w, ok := decodeWitness(both[min(offset, len(both)):])
		if ok {
			return w, nil
		}
	}
	return witness{}, storage.Damaged("%s is truncated, or fails its checksums", witnessFile)
}

func (p prefix) check(disk vfs.FS, dir string) error {
	f, err := openRequired(disk, dir, p.name)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	sum := crc32.New(castagnoli)
	n, err := io.CopyN(sum, f, int64(p.length))
	switch {
	case errors.Is(err, io.EOF):
		return storage.Damaged("%s is truncated: it has %d bytes of %d", p.name, n, p.length)
	case err == nil && sum.Sum32() != p.sum:
		return storage.Damaged("%s fails its checksum", p.name)
	}
	return err
}
