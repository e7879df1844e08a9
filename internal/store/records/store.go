package records

import (
	"crypto/rand"
	"fmt"
	"strconv"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/proto/storev1"
)

// The records that describe a store and its writers.

// NewestFormat is the newest format of a store that this code opens. A store has Format until something needs more.
const NewestFormat = 2

// SealedFormat is the format of a store from which its kinds' records are sealed.
const SealedFormat = 2

// SoleWriter is the ID of the one Writer record in an exclusive store.
const SoleWriter = "sole"

var (
	// MetaKey is that of the store's own record.
	MetaKey = storage.Key{Partition: storage.Partition{Table: storage.Meta}, ID: "store"}
	// CopyingKey has a record while store.Copy is filling the store.
	CopyingKey = storage.Key{Partition: storage.Partition{Table: storage.Meta}, ID: "copying"}
	// Writers is the range of all the Writer records.
	Writers = storage.Range{Partition: storage.Partition{Table: storage.Writers}}
)

// WriterKey is that of a lease's record.
func WriterKey(lease string) storage.Key { return storage.Key{Partition: Writers.Partition, ID: lease} }

// CatchUp returns writes that change nothing. After their commit, reads see what others had committed before it.
func CatchUp() []storage.Write {
	return []storage.Write{storage.Delete(storage.Key{Partition: MetaKey.Partition, ID: rand.Text()})}
}

// DecodeMeta fails for a store of a newer format.
func DecodeMeta(data []byte) (*storev1.Meta, error) { return DecodeMetaOf("store", data) }

// DecodeMetaOf is DecodeMeta with another word for the store in its errors, such as "source".
func DecodeMetaOf(store string, data []byte) (*storev1.Meta, error) {
	meta := new(storev1.Meta)
	if err := decodeOpen(data, meta, "the "+store+"'s own record"); err != nil {
		return nil, err
	}
	if meta.GetFormat() > NewestFormat {
		return nil, fmt.Errorf("the %s has format %d, and this program reads up to %d: upgrade it", store, meta.GetFormat(), NewestFormat)
	}
	return meta, nil
}

// DecodeWriter reads the record of that lease.
func DecodeWriter(lease string, data []byte) (*storev1.Writer, error) {
	writer := new(storev1.Writer)
	if err := decodeOpen(data, writer, "the record of lease "+strconv.Quote(lease)); err != nil {
		return nil, err
	}
	return writer, nil
}

// KindShapes is the range of a kind's Shapes records.
func KindShapes(kind string) storage.Range { return shapesOf(kind, "shapes") }

// MapShapes is that of a map's.
func MapShapes(name string) storage.Range { return shapesOf(name, "map shapes") }

func shapesOf(name, id string) storage.Range {
	return storage.Range{Partition: storage.Partition{Table: storage.Kinds, Name: name}, ID: id}
}

// DecodeShapes reads one of those.
func DecodeShapes(data []byte) (*storev1.Shapes, error) {
	shapes := new(storev1.Shapes)
	return shapes, decodeOpen(data, shapes, "the record of a type's fields")
}
