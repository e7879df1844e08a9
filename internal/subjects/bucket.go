package subjects

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
)

// OfKey returns the subject of a key in a key-value bucket.
func OfKey(bucket, key string) string { return "$KV." + bucket + "." + key }

// Keys is List for the keys of a bucket that begin with prefix, which is empty or ends with a dot. A key that has a
// delete marker is listed, and one that was purged or has expired is not. Only ctx bounds the wait.
func Keys(ctx context.Context, conn *nats.Conn, bucket, prefix string) (keys []string, asOf uint64, err error) {
	keys, asOf, err = List(OfKey(bucket, prefix+">"), func(request Request) (*Page, error) {
		return fetch(ctx, conn, "KV_"+bucket, request)
	})
	for i, subject := range keys {
		keys[i] = strings.TrimPrefix(subject, OfKey(bucket, ""))
	}
	return keys, asOf, err
}

func fetch(ctx context.Context, conn *nats.Conn, stream string, request Request) (*Page, error) {
	data, _ := json.Marshal(request) // a string and a number cannot fail
	msg, err := conn.RequestWithContext(ctx, InfoSubject(stream), data)
	if err != nil {
		return nil, err
	}
	page := new(Page)
	if err := json.Unmarshal(msg.Data, page); err != nil {
		return nil, fmt.Errorf("JetStream's answer is malformed: %w", err)
	}
	if page.Error != nil {
		return nil, page.Error
	}
	return page, nil
}
