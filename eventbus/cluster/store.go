package cluster

import (
	"context"
	"errors"

	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/storage"
)

var _ peers.Link = (*link)(nil)

func (l *link) OpenStore(context.Context) (storage.Backend, error) {
	return nil, errors.ErrUnsupported
}
