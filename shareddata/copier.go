package shareddata

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/store/shapes"
	"github.com/vertigo/vertigo/proto/storev1"
)

// copier turns values of one type into a map's copies and back.
type copier[V any] struct {
	codec      *codec.Codec[V] // nil if assignment copies a value
	hasStrings bool
	own        func() *ownShape // which is nil if the type has no fields
	mayKeep    func(value) bool // reports whether a value may have fields that the type lacks
}

// ownShape is a type's shape, in the forms that memory and the store want. It never changes.
type ownShape struct {
	alone  []*storev1.Shape
	record *storev1.Shapes
	item   string
}

type copierKey struct {
	reflect.Type
	local bool
}

// copiers spares each NewMap a walk of its type.
var copiers sync.Map

// copierOf encodes for any map that is not local, even in memory, so that adding a store changes no result.
func copierOf[V any](local bool) *copier[V] {
	key := copierKey{reflect.TypeFor[V](), local}
	if known, ok := copiers.Load(key); ok {
		return known.(*copier[V])
	}
	c := new(copier[V])
	if !local || !isPlain(key.Type, &c.hasStrings) {
		c.codec = codec.For[V]()
	}
	c.own = sync.OnceValue(c.findShape)
	c.mayKeep = func(v value) bool {
		own := c.own()
		return own != nil && v.shapes != &own.alone && c.codec.MayKeep(v.encoding, v.data)
	}
	known, _ := copiers.LoadOrStore(key, c)
	return known.(*copier[V])
}

func (c *copier[V]) findShape() *ownShape {
	if c.codec == nil || c.codec.Shape() == nil {
		return nil
	}
	record := &storev1.Shapes{Value: c.codec.Shape()}
	return &ownShape{alone: []*storev1.Shape{record.GetValue()}, record: record, item: shapes.Item(record)}
}

// err says why no value of the type can be copied, or is nil.
func (c *copier[V]) err() error {
	if c.codec == nil {
		return nil
	}
	return c.codec.Err()
}

// isPlain reports whether a value of the type points to nothing that can change.
func isPlain(t reflect.Type, hasStrings *bool) bool {
	switch t.Kind() {
	case reflect.String:
		*hasStrings = true
		return true
	case reflect.Array:
		return isPlain(t.Elem(), hasStrings)
	case reflect.Struct:
		for f := range t.Fields() {
			if !isPlain(f.Type, hasStrings) {
				return t == reflect.TypeFor[time.Time]()
			}
		}
		return true
	default:
		return t.Kind() >= reflect.Bool && t.Kind() <= reflect.Complex128
	}
}

// stringBytes returns the length of the strings in a plain value.
func stringBytes(v reflect.Value) (n int) {
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Array:
		for i := 0; i < v.Len() && v.Index(0).Kind() > reflect.Complex128; i++ {
			n += stringBytes(v.Index(i))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			n += stringBytes(v.Field(i))
		}
	default:
	}
	return n
}

func (c *copier[V]) pack(v V) (value, error) {
	if c.codec == nil {
		size := 0
		if c.hasStrings {
			size = stringBytes(reflect.ValueOf(&v).Elem())
		}
		return value{found: true, plain: &v}, checkSize(size)
	}
	data, err := c.codec.Encode(&v)
	if err != nil {
		return value{}, err
	}
	packed := value{found: true, encoding: c.codec.Encoding, data: data}
	if own := c.own(); own != nil {
		packed.shapes = &own.alone
	}
	return packed, checkSize(len(data))
}

func checkSize(size int) error {
	if size > maxValue {
		return fmt.Errorf("the value has %d bytes, and the limit is 512 KiB", size)
	}
	return nil
}

// unpack returns the zero V for an absent entry. The second result is for keep.
func (c *copier[V]) unpack(packed value, history codec.History) (none V, added *codec.Stored, err error) {
	if !packed.found {
		return none, added, nil
	}
	if v, ok := packed.plain.(*V); ok {
		return *v, added, nil
	}
	if c.codec == nil || packed.plain != nil {
		return none, added, fmt.Errorf("%w as %v: it was put as another type", ErrSchema, reflect.TypeFor[V]())
	}
	var v V
	added, err = c.codec.DecodeStored(packed.encoding, packed.data, &v, history)
	switch {
	case errors.Is(err, shapes.ErrUnread):
		return none, added, err
	case err != nil:
		return none, added, fmt.Errorf("%w as %v: %w", ErrSchema, reflect.TypeFor[V](), err)
	}
	return v, added, nil
}

// keep returns next with the fields of old that another version of the type added.
func (c *copier[V]) keep(old value, added *codec.Stored, next value) (value, error) {
	if added == nil {
		return next, nil
	}
	data, _, err := c.codec.Keep(added, next.data)
	if err != nil {
		return value{}, fmt.Errorf("%w as %v: %w", ErrSchema, reflect.TypeFor[V](), err)
	}
	next.data, next.shapes = data, new(old.knownShapes())
	if own := c.codec.Shape(); !slices.Contains(*next.shapes, own) {
		*next.shapes = append(slices.Clip(*next.shapes), own)
	}
	return next, checkSize(len(data))
}
