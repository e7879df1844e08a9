package entity

import (
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/shapes"
	"github.com/vertigo/vertigo/internal/storeclient"
	"github.com/vertigo/vertigo/proto/storev1"
)

// bodyShapesAge is how old the shapes may be by which a body is judged. Callers, and not the store's content, decide
// how often those are wanted, and a body that is refused for want of one is not lost.
const bodyShapesAge = time.Second

// history gives a host the shapes that its kind's types have had in every version of the program.
type history struct{ host *host }

func (h history) ofState(schema int64) codec.History { return h.of(0, stateShape(schema)) }

// ofStateAtHand is ofState, but never reads the store.
func (h history) ofStateAtHand(schema int64) codec.History {
	return func(bool) ([]*storev1.Shape, error) { return h.host.catalog.Known(stateShape(schema)), nil }
}

func (h history) ofBody(method string) codec.History {
	return h.of(bodyShapesAge, func(s *storev1.Shapes) *storev1.Shape { return s.GetBodies()[method] })
}

func (h history) of(maxAge time.Duration, pick func(*storev1.Shapes) *storev1.Shape) codec.History {
	return func(fresh bool) ([]*storev1.Shape, error) {
		if fresh {
			if err := h.host.catalog.Refresh(h.host.ctx.Public(), maxAge); err != nil {
				return nil, err
			}
		}
		return h.host.catalog.Known(pick), nil
	}
}

func stateShape(schema int64) func(*storev1.Shapes) *storev1.Shape {
	return func(s *storev1.Shapes) *storev1.Shape {
		if s.GetSchema() != schema {
			return nil
		}
		return s.GetValue()
	}
}

// declareShapes has the store keep those of a durable kind's host. It does not wait for that: until they are known
// to be stored, each commit of a turn has them too.
func (h *host) declareShapes() error {
	client, err := storeclient.Of(h.ctx.Public(), h.ctx.Runtime())
	if err != nil {
		return err
	}
	h.catalog = h.kind.catalogIn(client)
	own := &storev1.Shapes{Bodies: map[string]*storev1.Shape{}}
	own.Value, own.Schema = h.state.shape()
	for method, handler := range h.handlers {
		handler.history = history{h}.ofBody(method)
		if shape := handler.body.Shape(); shape != nil {
			own.Bodies[method] = shape
		}
	}
	if own.GetValue() == nil && len(own.GetBodies()) == 0 {
		return nil
	}
	h.shapes = h.catalog.Declare(shapes.Item(own), own)
	h.shapes.StoreSoon(client)
	return nil
}

func (k *kind) catalogIn(client *storeclient.Client) *shapes.Catalog {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.catalog == nil {
		k.catalog = shapes.NewCatalog(client, shapes.Kind, k.name)
	}
	return k.catalog
}
