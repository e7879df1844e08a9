package workflow

import (
	std "context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/actor/entity"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/shapes"
	"github.com/vertigo/vertigo/internal/store/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A value names the shape of the type that wrote it, which is stored no later than the value. By that a reader tells a
// field that another version added from one that was renamed.

// valueShapes is what a runtime knows of those shapes.
type valueShapes struct {
	catalog *shapes.Catalog
	byType  container.SyncMap[*codec.Type, declaredShape]
}

type declaredShape struct {
	item  []byte
	entry *shapes.Entry // nil for a type with no fields
}

var shapeService = core.NewService(func(rt *core.Runtime) *valueShapes {
	return &valueShapes{catalog: shapes.NewCatalog(rt, records.ValueShapes)}
})

func (s *valueShapes) declare(of *codec.Type) declaredShape {
	declared, known := s.byType.Load(of)
	if known {
		return declared
	}
	if of.Shape() != nil {
		own := &storev1.Shapes{Value: of.Shape()}
		item := shapes.Item(own)
		declared = declaredShape{[]byte(item), s.catalog.Declare(item, own)}
	}
	s.byType.Store(of, declared)
	return declared
}

// encoded is a value on its way to the store.
type encoded struct {
	value *storev1.Value
	shape *shapes.Entry // which may have to go with it
}

// encode is given what the value is, for its errors.
func encode[T any](rt *core.Runtime, what string, v *T) (encoded, error) {
	c := codec.For[T]()
	data, err := c.Encode(v)
	if err != nil {
		return encoded{}, fmt.Errorf("%w: the %s: %w", eventbus.ErrType, what, err)
	}
	if len(data) > maxValue {
		return encoded{}, fmt.Errorf("%w: the %s has %d bytes, and the limit is %d", eventbus.ErrTooLarge, what, len(data), maxValue)
	}
	shape := shapeService.Of(rt).declare(c.Type)
	return encoded{&storev1.Value{Encoding: storev1.Encoding(c.Encoding), Data: data, Shape: shape.item}, shape.entry}, nil
}

// copyOf returns a body that shares no memory with v.
func copyOf[T any](v *T) (none T, _ error) {
	c, copied := codec.For[T](), new(T)
	data, err := c.Encode(v)
	if err == nil {
		err = c.Copy(data, copied)
	}
	if err != nil {
		return none, fmt.Errorf("%w: the body: %w", eventbus.ErrType, err)
	}
	return *copied, nil
}

// storeShape is for a value that goes to a run in a message. It waits only the first time.
func (e encoded) storeShape(ctx std.Context, rt *core.Runtime) error {
	if e.shape.IsStored() {
		return nil
	}
	client, err := storeclient.Of(ctx, rt)
	if err != nil {
		return err
	}
	err = e.shape.Store(ctx, client)
	if err != nil {
		return fmt.Errorf("%w: %v", entity.ErrNotCommitted, err) //nolint:errorlint // whatever became of the shape, the value was not sent
	}
	return nil
}

// encodeStart returns the message that starts a run with that input.
func encodeStart[In any](rt *core.Runtime, in *In) (*storev1.RunStart, encoded, error) {
	input, err := encode(rt, "input", in)
	if err != nil {
		return nil, input, err
	}
	identity := codec.For[In]().Fingerprint(input.value.GetData())
	if identity == nil {
		sum := sha256.Sum256(input.value.GetData())
		identity = sum[:]
	}
	return &storev1.RunStart{Input: input.value, Identity: identity}, input, nil
}

// decode may wait for the store, and matches shapes.ErrUnread if that fails. It then says nothing about the value.
func decode[T any](ctx std.Context, rt *core.Runtime, what string, from *storev1.Value) (T, error) {
	history := func(fresh bool) ([]*storev1.Shape, error) {
		catalog, item := shapeService.Of(rt).catalog, string(from.GetShape())
		if fresh && item != "" && catalog.Find(item) == nil {
			err := catalog.Refresh(ctx, 0)
			if err != nil {
				return nil, err
			}
		}
		written := catalog.Find(item)
		if written == nil {
			return nil, nil
		}
		return []*storev1.Shape{written.GetValue()}, nil
	}
	v := new(T)
	_, err := codec.For[T]().DecodeStored(codec.Encoding(from.GetEncoding()), from.GetData(), v, history)
	return decoded(v, what, err)
}

// decodeReply is decode for what an entity has replied.
func decodeReply[T any](from *storev1.Value) (T, error) {
	v := new(T)
	return decoded(v, "reply", codec.For[T]().DecodeMessage(codec.Encoding(from.GetEncoding()), from.GetData(), v))
}

func decoded[T any](v *T, what string, err error) (none T, _ error) {
	switch {
	case err == nil:
		return *v, nil
	case errors.Is(err, shapes.ErrUnread):
		return none, err
	}
	return none, fmt.Errorf("%w: the %s: %w", entity.ErrSchema, what, err)
}
