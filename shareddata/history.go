package shareddata

import (
	"context"
	"fmt"
	"sync"

	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/shapes"
	"github.com/vertigo/vertigo/proto/storev1"
)

// maxCatalogs bounds the memory of a program that makes up its maps' names. To forget a catalog costs a commit or a read.
const maxCatalogs = 4096

// catalogs are what a runtime knows of the shapes of its stored maps.
type catalogs struct {
	mu     sync.Mutex
	byName map[string]*shapes.Catalog
}

func (s *stored) catalog(of id) *shapes.Catalog {
	c := &s.catalogs
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byName[of.name] == nil {
		if c.byName == nil || len(c.byName) == maxCatalogs {
			c.byName = map[string]*shapes.Catalog{}
		}
		c.byName[of.name] = shapes.NewCatalog(s.rt, records.MapShapes(of.name))
	}
	return c.byName[of.name]
}

func (s *stored) declare(ctx context.Context, of id, own *ownShape) error {
	if own == nil {
		return nil
	}
	err := s.catalog(of).Declare(own.item, own.record).Store(ctx, s.client)
	if err != nil {
		return fmt.Errorf("storing the fields of the map's type: %w", notWritten(ctx, err))
	}
	return nil
}

func (s *stored) history(ctx context.Context, of id, _ value, fresh bool) ([]*storev1.Shape, error) {
	catalog := s.catalog(of)
	if fresh {
		if err := catalog.Refresh(ctx, 0); err != nil {
			return nil, err
		}
	}
	return catalog.Known((*storev1.Shapes).GetValue), nil
}
