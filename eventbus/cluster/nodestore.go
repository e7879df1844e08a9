package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/store"
)

// OpenStore returns the store that the node's namespace keeps in JetStream, and creates it if need be. It is for
// [store.Copy]: a runtime finds this store by itself. Close the store before the node. OpenStore blocks its
// goroutine: see [JoinTimeout].
func (n *Node) OpenStore(ctx context.Context) (store.Store, error) {
	if n.link.conn.IsClosed() { // the attempts would go on until the timeout
		return nil, errors.New("cluster: the node is closed")
	}
	backend, err := n.link.OpenStore(ctx)
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	return storage.AsStore(backend), nil
}
