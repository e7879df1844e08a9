package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/internal/store/jetstore"
	"github.com/vertigo/vertigo/internal/store/storage"
)

// largestStore is the first size asked for where an account wants one.
const largestStore = 1 << 30

var _ peers.Link = (*link)(nil)

// OpenStore opens the namespace's stream, creating it if need be. Like Bucket it retries through an election, for
// up to the JoinTimeout, and fails at once where waiting cannot help.
func (l *link) OpenStore(ctx context.Context) (backend storage.Backend, err error) {
	config := jetstore.StreamConfig(l.namespace, 0)
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	err = l.retryUntilDenied(ctx, func(ctx context.Context) (err error) {
		backend, err = l.openStream(ctx, &config)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("opening the JetStream stream %s (Replicas %d): %w", config.Name, max(1, config.Replicas), err)
	}
	return backend, nil
}

// openStream is one attempt of OpenStore.
func (l *link) openStream(ctx context.Context, config *jetstream.StreamConfig) (storage.Backend, error) {
	backend, err := jetstore.Open(ctx, l.conn, l.namespace)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return backend, err
	}
	// Asked only now that the server has answered: a connection that is down looks like one to a lone server.
	config.Replicas, err = l.wantedReplicas()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", jetstore.ErrUnfit, err)
	}
	err = l.create(&config.Replicas, &config.MaxBytes, largestStore, func() error {
		_, err := l.js.CreateStream(ctx, *config)
		return err
	})
	if err != nil {
		return nil, err
	}
	l.usesStore.Store(true)
	return jetstore.Open(ctx, l.conn, l.namespace)
}
