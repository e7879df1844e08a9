package disk

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"go.etcd.io/bbolt"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	// restoreBatch is how many bytes of records are held in memory before they are written.
	restoreBatch = 4 << 20
	// restoreFill leaves room in each page for its records to grow a little.
	restoreFill = 0.9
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
	switch found, err := dir.has(storeFile); {
	case err != nil:
		return err
	case found:
		return errors.New("the directory already has a store")
	}
	return create(dir, restoringFile, func(db *bbolt.DB) error { return load(db, bufio.NewReaderSize(r, bufferSize)) })
}

func load(db *bbolt.DB, r io.Reader) error {
	sum := sha256.New()
	summed := io.TeeReader(r, sum)
	version, err := readHead(summed)
	for more := true; more && err == nil; {
		err = db.Update(func(tx *bbolt.Tx) (err error) {
			more, err = loadBatch(tx, summed)
			return errors.Join(err, tx.Bucket(storeBucket).SetSequence(version))
		})
	}
	if err != nil {
		return err
	}
	switch rest, err := io.ReadAll(io.LimitReader(r, sha256.Size+1)); {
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
	return binary.BigEndian.Uint64(head[4:]), checkLayoutVersion(head[:4])
}

func loadBatch(tx *bbolt.Tx, r io.Reader) (more bool, _ error) {
	var expiring [][]byte
	for size := 0; size < restoreBatch; {
		table, key, record, err := readRecord(r)
		if err != nil {
			return false, err
		}
		if table == endOfBackup {
			return false, index(tx, expiring)
		}
		bucket, err := tableBucket(tx, table)
		if err != nil {
			return false, fmt.Errorf("%w: %w", errBackupDamaged, err)
		}
		bucket.FillPercent = restoreFill
		if err := bucket.Put(key, record); err != nil {
			return false, err
		}
		if record.expires() != 0 {
			expiring = append(expiring, expiryKey(record.expires(), table, key))
		}
		size += len(key) + len(record)
	}
	return true, index(tx, expiring)
}

func readRecord(r io.Reader) (table storage.Table, key []byte, record stored, _ error) {
	first, err := readBytes(r, 1)
	if err != nil || first[0] == endOfBackup {
		return endOfBackup, nil, nil, err
	}
	sizes, err := readBytes(r, 6)
	if err != nil {
		return 0, nil, nil, err
	}
	keySize, size := int(binary.BigEndian.Uint16(sizes)), binary.BigEndian.Uint32(sizes[2:])
	if size > headerSize+storage.MaxValue {
		return 0, nil, nil, fmt.Errorf("%w: a record claims %d bytes", errBackupDamaged, size)
	}
	both, err := readBytes(r, keySize+int(size))
	if err != nil {
		return 0, nil, nil, err
	}
	if key, record = both[:keySize], both[keySize:]; record.checkHeader(key) != nil || record.checkValue(key) != nil {
		return 0, nil, nil, fmt.Errorf("%w: a record fails its checksum", errBackupDamaged)
	}
	return storage.Table(first[0]), key, record, nil
}
