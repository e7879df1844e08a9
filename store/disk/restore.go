package disk

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/vertigo/vertigo/internal/store/storage"
)

var (
	errBackupTruncated = errors.New("the backup is truncated")
	errBackupDamaged   = errors.New("the backup is damaged")
)

// Restore makes a store in dir from what [Backup] wrote, and creates the directory if need be. It refuses a directory
// that has a store. It reads r to its end, and if that is not one whole and undamaged backup it leaves nothing behind.
func Restore(dir string, r io.Reader) error {
	if err := restore(dir, r); err != nil {
		return fmt.Errorf("disk: restoring into %q: %w", dir, err)
	}
	return nil
}

func restore(path string, r io.Reader) (err error) {
	if r == nil {
		return errors.New("the reader is nil")
	}
	dir, err := lockDirectory(path)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, dir.unlock()); err != nil {
			dir.removeCreated()
		}
	}()
	return restoreInto(dir, standardSizes, r)
}

func restoreInto(dir *directory, sizes sizes, r io.Reader) error {
	names, err := dir.list()
	if err != nil {
		return err
	}
	if names.has(storeFile) {
		return errors.New("the directory already has a store")
	}
	return build(dir, sizes, restoringFile, func(l *loader) error { return loadBackup(l, bufio.NewReaderSize(r, bufferSize)) })
}

func loadBackup(l *loader, r io.Reader) error {
	sum := sha256.New()
	err := loadRecords(l, io.TeeReader(r, sum))
	if err != nil {
		return err
	}
	rest, err := io.ReadAll(io.LimitReader(r, sha256.Size+1))
	switch {
	case err != nil:
		return err
	case len(rest) < sha256.Size:
		return errBackupTruncated
	case !bytes.Equal(rest, sum.Sum(nil)):
		return fmt.Errorf("%w: it fails its checksum, or goes on past that", errBackupDamaged)
	}
	return nil
}

func readBytes(r io.Reader, n int) ([]byte, error) {
	data := make([]byte, n)
	_, err := io.ReadFull(r, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errBackupTruncated
	}
	return data, err
}

func readHead(r io.Reader) (version uint64, _ error) {
	head, err := readBytes(r, len(backupMagic)+12)
	if err != nil {
		return 0, err
	}
	head, ok := bytes.CutPrefix(head, []byte(backupMagic))
	if !ok {
		return 0, errors.New("this is not a backup from disk.Backup")
	}
	_, err = decodeLayout(head[:4], backupLayout)
	return binary.BigEndian.Uint64(head[4:]), err
}

func loadRecords(l *loader, r io.Reader) (err error) {
	l.version, err = readHead(r)
	if err != nil {
		return err
	}
	for {
		key, record, err := readRecord(r)
		if err != nil || key == nil {
			return err
		}
		if record.check(key) != nil {
			return fmt.Errorf("%w: a record fails its checksum", errBackupDamaged)
		}
		err = l.add(key, record)
		if err != nil {
			return err
		}
	}
}

// readRecord returns no key at the end of the records.
func readRecord(r io.Reader) (key []byte, record stored, _ error) {
	table, err := readBytes(r, 1)
	if err != nil || table[0] == endOfBackup {
		return nil, nil, err
	}
	sizes, err := readBytes(r, 6)
	if err != nil {
		return nil, nil, err
	}
	keySize := int(binary.BigEndian.Uint16(sizes))
	size := binary.BigEndian.Uint32(sizes[2:])
	if size > headerSize+storage.MaxValue {
		return nil, nil, fmt.Errorf("%w: a record claims %d bytes", errBackupDamaged, size)
	}
	both, err := readBytes(r, keySize+int(size))
	if err != nil {
		return nil, nil, err
	}
	return append(table, both[:keySize]...), both[keySize:], nil
}
