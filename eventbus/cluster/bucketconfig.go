package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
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
	return isDenial(err) || errors.Is(err, errUnfitBucket) || errors.Is(err, jetstream.ErrBadBucket)
}

// createBucket adapts config to what the server will take, in all that the user has not set.
func (l *link) createBucket(ctx context.Context, config *jetstream.KeyValueConfig) (jetstream.KeyValue, error) {
	for {
		kv, err := l.js.CreateKeyValue(ctx, *config)
		switch code := codeOf(err); {
		case code == codeNotClustered && l.replicas == 0 && config.Replicas > 1: // a lone leaf server has a cluster's name
			config.Replicas = 1
		case code == codeMaxBytesRequired && config.MaxBytes == 0:
			if config.MaxBytes = largeBucket; config.TTL > 0 {
				config.MaxBytes = smallBucket
			}
		case (code == codeMaxBytesTooLarge || code == codeNoStorage) && config.MaxBytes > smallBucket:
			config.MaxBytes /= 2
		default:
			return kv, err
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
