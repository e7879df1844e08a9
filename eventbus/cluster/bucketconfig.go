package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/jetstore"
)

// JetStream's error codes that the client has no names for.
const (
	codeTooManyStreams   jetstream.ErrorCode = 10027
	codeNoStorage        jetstream.ErrorCode = 10047
	codeSubjectsOverlap  jetstream.ErrorCode = 10065
	codeNotClustered     jetstream.ErrorCode = 10074
	codeMaxBytesRequired jetstream.ErrorCode = 10113
	codeNoTier           jetstream.ErrorCode = 10120
	codeMaxBytesTooLarge jetstream.ErrorCode = 10122
)

// The sizes asked for where an account wants one. JetStream reserves them.
const (
	smallBucket = 1 << 20 // entries that expire are few
	largeBucket = 64 << 20
)

var errUnfitBucket = errors.New("it exists with settings that would lose data")

func codeOf(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// isPermanent reports whether only an operator can mend err.
func isPermanent(err error) bool {
	switch codeOf(err) {
	case codeTooManyStreams, codeNoStorage, codeSubjectsOverlap, codeNotClustered, codeNoTier, codeMaxBytesTooLarge,
		jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return true
	}
	return isDenial(err) || errors.Is(err, errUnfitBucket) || errors.Is(err, jetstore.ErrUnfit) || errors.Is(err, jetstream.ErrBadBucket)
}

// wantedReplicas returns how many servers should keep a new stream. Zero is one.
func (l *link) wantedReplicas() (int, error) {
	switch enabled, _ := l.conn.ConnectedServerJetStream(); {
	case l.conn.ConnectedClusterName() != "":
		return cmp.Or(l.replicas, 3), nil
	case !l.conn.IsConnected():
	case !enabled:
		return 0, errors.New("the NATS server needs JetStream enabled")
	case l.replicas > 1:
		return 0, fmt.Errorf("a lone server cannot keep %d replicas", l.replicas)
	}
	return l.replicas, nil
}

func (l *link) createBucket(ctx context.Context, config *jetstream.KeyValueConfig) (kv jetstream.KeyValue, err error) {
	size := int64(largeBucket)
	if config.TTL > 0 {
		size = smallBucket
	}
	err = l.create(&config.Replicas, &config.MaxBytes, size, func() (err error) {
		kv, err = l.js.CreateKeyValue(ctx, *config)
		return err
	})
	return kv, err
}

// create adapts a stream's settings to what the server will take, in all that the user has not set.
func (l *link) create(replicas *int, maxBytes *int64, size int64, try func() error) error {
	for {
		err := try()
		switch code := codeOf(err); {
		case code == codeNotClustered && l.replicas == 0 && *replicas > 1: // a lone leaf server has a cluster's name
			*replicas = 1
		case code == codeMaxBytesRequired && *maxBytes == 0:
			*maxBytes = size
		case (code == codeMaxBytesTooLarge || code == codeNoStorage) && *maxBytes > smallBucket:
			*maxBytes /= 2
		default:
			return err
		}
	}
}

// checkBucket refuses a stream that would drop entries, or keep those that should expire.
func checkBucket(got jetstream.StreamConfig, want jetstream.KeyValueConfig) error {
	var fault string
	switch {
	case got.MaxAge != want.TTL:
		fault = fmt.Sprintf("its TTL is %v, and must be %v", got.MaxAge, want.TTL)
	case got.Storage != jetstream.FileStorage && want.TTL == 0: // entries that expire are written again anyway
		fault = "its storage is memory, and must be file"
	case got.Retention != jetstream.LimitsPolicy:
		fault = fmt.Sprintf("its retention is %v, and must be %v", got.Retention, jetstream.LimitsPolicy)
	case got.Discard == jetstream.DiscardOld && (got.MaxMsgs > 0 || got.MaxBytes > 0):
		fault = "it discards old entries when it is full, and must refuse new ones"
	case got.Sealed || got.NoAck || got.DiscardNewPerSubject || !slices.Contains(got.Subjects, "$KV."+want.Bucket+".>"):
		fault = "it is a mirror, is sealed, or otherwise does not take and acknowledge each write"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", errUnfitBucket, fault)
}
