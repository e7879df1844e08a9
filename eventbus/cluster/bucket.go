package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/subjects"
)

const attemptTimeout = 2 * time.Second

// attemptPauses do not grow, since what they wait out is an election of a few seconds.
var attemptPauses = backoff.Policy{First: 200 * time.Millisecond, Longest: 200 * time.Millisecond}

type bucket struct {
	jetstream.KeyValue
	stream jetstream.Stream
}

// NodeID, Conn and Bucket are what package ha needs of a cluster.
func (l *link) NodeID() string   { return l.id }
func (l *link) Conn() *nats.Conn { return l.conn }

// Bucket opens one of the namespace's buckets, creating it if need be. It retries through an election,
// and fails at once where waiting cannot help.
func (l *link) Bucket(ctx context.Context, purpose string, ttl time.Duration) (kv jetstream.KeyValue, stream jetstream.Stream, err error) {
	config := jetstream.KeyValueConfig{Bucket: "vertigo_" + purpose + "_" + l.namespace, TTL: ttl}
	config.Replicas, err = l.wantedReplicas()
	if err != nil {
		return nil, nil, err
	}
	err = l.retryUntilDenied(ctx, func(ctx context.Context) (err error) {
		kv, stream, err = l.openBucket(ctx, &config)
		return err
	})
	if err != nil {
		return nil, nil, fmt.Errorf("opening the JetStream bucket %s (Replicas %d): %w", config.Bucket, max(1, config.Replicas), err)
	}
	return kv, stream, nil
}

// openBucket is one attempt of Bucket.
func (l *link) openBucket(ctx context.Context, config *jetstream.KeyValueConfig) (jetstream.KeyValue, jetstream.Stream, error) {
	kv, err := l.js.KeyValue(ctx, config.Bucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		kv, err = l.createBucket(ctx, config)
	}
	if err != nil {
		return nil, nil, err
	}
	stream, err := l.js.Stream(ctx, "KV_"+config.Bucket)
	if err != nil {
		return nil, nil, err
	}
	err = checkBucket(stream.CachedInfo().Config, *config)
	if err != nil {
		return nil, nil, err
	}
	// The stream refuses this write, so the write only tries the permission.
	probe := &nats.Msg{Subject: subjects.OfKey(config.Bucket, l.id), Header: nats.Header{jetstream.ExpectedStreamHeader: {"none"}}}
	return kv, stream, l.permitted(ctx, func() error { return l.conn.PublishMsg(probe) })
}

// retry returns the last error if no attempt succeeds before ctx ends, or the first that is permanent.
func retry(ctx context.Context, attempt func(context.Context) error) (last error) {
	_ = attemptPauses.Retry(ctx, func(int) (done bool) { // the attempt's error says more than that of ctx
		limit, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		err := attempt(limit)
		done = err == nil || isPermanent(err)
		if done || ctx.Err() == nil || last == nil {
			last = err
		}
		return done
	})
	return last
}
