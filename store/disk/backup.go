package disk

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// The format of a backup is in docs/internals/store-format.md.
const (
	backupMagic = "vertigo backup\n\x00"
	endOfBackup = noTable // in the place of a table
	bufferSize  = 256 << 10
)

// Backup writes to w the records of a store from [Open], as they were at one instant during the call, while commits
// go on. It fails if a record is damaged. The caller syncs and closes w.
//
// It first copies the records to a temporary file in the store's directory, or in [os.TempDir] if that is full or
// read-only. So a slow w holds up neither commits nor the store's Close. The end of ctx stops it, though not within a
// call of w.
//
// Backup blocks. In a verticle, call it through future.Blocking.
func Backup(ctx context.Context, from store.Store, w io.Writer) error {
	if err := backUp(ctx, from, w); err != nil {
		return fmt.Errorf("disk: backing up: %w", err)
	}
	return nil
}

func backUp(ctx context.Context, from store.Store, w io.Writer) error {
	if ctx == nil || from == nil || w == nil {
		return errors.New("the context, the store or the writer is nil")
	}
	b, ok := from.Backend().(*backend)
	if !ok {
		return fmt.Errorf("it is a %s store, and not one from disk.Open", from.Backend().Traits().Name)
	}
	s, err := b.spool(ctx, b.dir.path)
	if isFull(err) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS) {
		s, err = b.spool(ctx, os.TempDir())
	}
	if err != nil {
		return err
	}
	defer s.discard()
	sum := sha256.New() // here, so that the snapshot is held no longer than it must be
	if _, err := io.CopyBuffer(io.MultiWriter(sum, w), s, make([]byte, bufferSize)); err != nil {
		return err
	}
	_, err = w.Write(sum.Sum(nil))
	return err
}

// spool is a backup in a temporary file, less its checksum.
type spool struct {
	ctx      context.Context
	file     *os.File
	unlinked bool
}

func (s *spool) Read(p []byte) (int, error) {
	if s.ctx.Err() != nil {
		return 0, context.Cause(s.ctx)
	}
	return s.file.Read(p)
}

func (s *spool) discard() {
	_ = s.file.Close()
	if !s.unlinked {
		_ = os.Remove(s.file.Name())
	}
}

func (b *backend) spool(ctx context.Context, dir string) (*spool, error) {
	f, err := os.CreateTemp(dir, spoolPrefix)
	if err != nil {
		return nil, err
	}
	// Where an open file can be removed, not even a kill leaves it behind.
	s := &spool{ctx: ctx, file: f, unlinked: os.Remove(f.Name()) == nil}
	err = b.read(func(v *view) error {
		_, err := f.Seek(0, io.SeekStart) // a read may be repeated
		if err != nil {
			return err
		}
		err = writeRecords(v, bufio.NewWriterSize(f, bufferSize), func() error {
			if b.closing.Load() {
				return errClosed
			}
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		size, err := f.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		return f.Truncate(size)
	})
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		s.discard()
		return nil, err
	}
	return s, nil
}

// writeRecords looks only at some of w's errors, since a bufio.Writer repeats its first.
func writeRecords(v *view, w *bufio.Writer, stopped func() error) error {
	v.since = nil // or the keys of every commit would stay in memory until the end
	head := binary.BigEndian.AppendUint32([]byte(backupMagic), backupLayout)
	_, _ = w.Write(binary.BigEndian.AppendUint64(head, v.version))
	it, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: []byte{noTable + 1}})
	if err != nil {
		return explain(err)
	}
	defer func() { _ = it.Close() }() // its error is that of Error
	for it.First(); it.Valid(); it.Next() {
		record, err := recordAt(it)
		err = cmp.Or(err, stopped())
		if err != nil {
			return err
		}
		key := it.Key()
		head = binary.BigEndian.AppendUint16(append(head[:0], key[0]), uint16(len(key)-1))
		head = append(binary.BigEndian.AppendUint32(head, uint32(len(record))), key[1:]...)
		_, _ = w.Write(head)
		_, err = w.Write(record)
		if err != nil {
			return err
		}
	}
	if it.Error() != nil {
		return explain(it.Error())
	}
	_ = w.WriteByte(endOfBackup)
	return w.Flush()
}

// BackUp is [Backup] for the admin API, which does not link this package.
func (b *backend) BackUp(ctx context.Context, w io.Writer) error {
	return Backup(ctx, storage.AsStore(b), w)
}
