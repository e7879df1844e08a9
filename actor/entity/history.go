package entity

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/shapes"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/store/storeclient"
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
	client, err := h.kind.openStore(h.ctx.Public())
	if err != nil {
		return err
	}
	known := registries.Of(h.ctx.Runtime()).shapesOf(h.id.name)
	h.catalog = known.catalog
	own := &storev1.Shapes{Bodies: map[string]*storev1.Shape{}}
	own.Value, own.Schema = h.state.shape()
	for method, handler := range h.handlers {
		handler.history = history{h}.ofBody(method)
		if shape := handler.body.Shape(); shape != nil {
			own.Bodies[method] = shape
			known.bodies.Store(bodyOf{method, handler.body}, new(declaredBody))
		}
	}
	if own.GetValue() == nil && len(own.GetBodies()) == 0 {
		return nil
	}
	h.shapes = h.catalog.Declare(shapes.Item(own), own)
	h.shapes.StoreSoon(client)
	return nil
}

// kindShapes is what a runtime knows of the shapes of a durable kind, which it may only call.
type kindShapes struct {
	catalog *shapes.Catalog
	bodies  sync.Map // from a bodyOf to its *declaredBody
}

type bodyOf struct {
	method string
	body   *codec.Type
}

// declaredBody is the shape of a body, which one call at a time tries to store until one has succeeded.
type declaredBody struct {
	entry   *shapes.Entry // nil if a host stores it with its own
	storing atomic.Bool
}

func (d *declaredBody) endStoring(err error) {
	if err == nil {
		d.entry.NoteStored()
	}
	d.storing.Store(false)
}

func (r *registry) shapesOf(kind string) *kindShapes {
	known, ok := r.shapes.Load(kind)
	if !ok {
		known, _ = r.shapes.LoadOrStore(kind, &kindShapes{catalog: shapes.NewCatalog(r.rt, records.KindShapes(kind))})
	}
	return known.(*kindShapes)
}

// declareBody makes the shape of a call's body known, so that a host of another version can tell which of its
// fields are zero. Unless it returns nil, the caller tries to store that, and then calls endStoring.
func (c *call) declareBody() *declaredBody {
	to := c.to
	if to.kind.volatile || to.body == nil || to.body.Shape() == nil {
		return nil
	}
	known := registries.Of(c.from.Runtime()).shapesOf(to.kind.name)
	found, ok := known.bodies.Load(bodyOf{to.method, to.body})
	if !ok {
		own := &storev1.Shapes{Bodies: map[string]*storev1.Shape{to.method: to.body.Shape()}}
		found, _ = known.bodies.LoadOrStore(bodyOf{to.method, to.body}, &declaredBody{entry: known.catalog.Declare(shapes.Item(own), own)})
	}
	d := found.(*declaredBody)
	if d.entry.IsStored() || d.storing.Swap(true) {
		return nil
	}
	return d
}

// declareSend is declareBody for a send, whose own commit comes later.
func (c *call) declareSend(client *storeclient.Client) {
	d := c.declareBody()
	if d != nil {
		client.Submit(&storeclient.Change{Writes: []storage.Write{d.entry.Write()}, Done: d.endStoring})
	}
}

// declareRequest is declareBody for a request. It does not wait for the store: until another node has the shape, it
// goes by how the fields look.
func (c *call) declareRequest(k *kind) {
	d := c.declareBody()
	if d == nil {
		return
	}
	k.registry.start(func() {
		client, err := storeclient.Of(k.registry.ctx, k.rt)
		if err == nil {
			err = client.CommitBookkeeping(k.registry.ctx, d.entry.Write())
		}
		d.endStoring(err)
	})
}
